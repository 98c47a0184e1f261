"""What is put on a node's disk: `workdir`, `file_mounts` and `volumes`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import readers
from .amounts import read_whole_gb
from .places import Place
from .plain import without_none
from .storage import Storage, read_source, read_storage_fields, url_scheme
from .variables import Variables

REMOTE_WORKDIR = "~/sky_workdir"


@dataclass(frozen=True)
class GitWorkdir:
    """A repository to clone as the workdir. With no `ref`, its default branch."""

    url: str
    ref: str | None = None

    def to_yaml_config(self) -> dict[str, str]:
        return without_none(url=self.url, ref=self.ref)


_read_repository = readers.fields({"url": readers.word, "ref": readers.word}, required=["url"])


def read_workdir(value: Any, at: Place) -> str | dict[str, str]:
    if isinstance(value, dict):
        return _read_repository(value, at)
    path = readers.word(value, at)
    if url_scheme(path):
        raise at.error(
            "must be a local folder, not a URL.",
            "Write a repository as 'workdir: {url: URL}', and a bucket under file_mounts.",
        )
    return path


def read_mount(value: Any, at: Place) -> str | dict[str, Any]:
    return read_storage_fields(value, at) if isinstance(value, dict) else read_source(value, at)


_read_volume_fields = readers.fields(
    {
        "name": readers.word,
        "sub_path": readers.word,
        "size": lambda value, at: f"{read_whole_gb(value, at)}Gi",
        "type": readers.choice("k8s-pvc", "k8s-hostpath", "runpod-network-volume"),
        "labels": readers.map_of(readers.text),
        "config": readers.mapping,
        "host_path": readers.word,
    }
)


def read_volume(value: Any, at: Place) -> str | dict[str, Any]:
    if not isinstance(value, dict):
        return readers.word(value, at)
    volume = _read_volume_fields(value, at)
    if len(volume.keys() & {"name", "size", "host_path"}) != 1:
        raise at.error("needs exactly one of name, size and host_path.")
    return volume


def fill_mounts(
    templates: dict[str, Any], at: Place, variables: Variables, *, has_workdir: bool
) -> dict[str, str | Storage]:
    mounts: dict[str, str | Storage] = {}
    for destination, value, place in _fill_entries(templates, at, variables):
        if has_workdir and posixpath.normpath(destination) == REMOTE_WORKDIR:
            raise place.error("is where the workdir goes.", "Mount it at a path inside or beside.")
        if isinstance(value, dict):
            mounts[destination] = Storage._read(value, place)
            continue
        mounts[destination] = source = read_source(value, place)
        if destination.endswith("/") or source.endswith("/"):
            side = "destination" if destination.endswith("/") else "source"
            raise place.error(f"has a {side} that ends in '/'.", "Remove the last '/'.")
    return mounts


def fill_volumes(templates: dict[str, Any], at: Place, variables: Variables) -> dict[str, Any]:
    entries = _fill_entries(templates, at, variables)
    return {destination: read_volume(value, place) for destination, value, place in entries}


def _fill_entries(
    templates: dict[str, Any], at: Place, variables: Variables
) -> Iterator[tuple[str, Any, Place]]:
    seen = set()
    for key, template in templates.items():
        place = at / key
        destination = readers.text(variables.fill(key, place), place)
        _check_destination(destination, place)
        if posixpath.normpath(destination) in seen:
            raise place.error("has the same destination as an earlier entry.")
        seen.add(posixpath.normpath(destination))
        yield destination, variables.fill(template, place), place


def _check_destination(destination: str, at: Place) -> None:
    if url_scheme(destination):
        raise at.error(
            "has a URL as its destination.", "The key is the path on the node; swap the two sides."
        )
    if not destination.startswith(("/", "~/")):
        fix = f"Start it with '/' or '~/'. Jobs run in {REMOTE_WORKDIR}."
        if destination.startswith("$"):
            fix = "Only the task's envs and secrets are filled in. Write '~/' for the home folder."
        raise at.error("has a relative destination.", fix)
    if ".." in destination.split("/"):
        raise at.error("has '..' in its destination.", "Write the path without it.")
