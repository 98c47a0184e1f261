"""The task flags, which win over the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .environment import Secrets, read_envs, read_secrets
from .infra import LOCATION_KEYS
from .places import Origin, Place
from .plain import to_plain
from .resources import OLDER_SPELLINGS, RESOURCE_READERS, to_attributes
from .text_files import StrPath


@dataclass
class Overrides:
    """Flag values as they were typed. The word `none` undoes the file's value."""

    name: str | None = None
    workdir: StrPath | None = None
    infra: str | None = None
    cloud: str | None = None
    region: str | None = None
    zone: str | None = None
    num_nodes: int | str | None = None
    cpus: float | str | None = None
    memory: float | str | None = None
    gpus: str | None = None
    instance_type: str | None = None
    disk_size: int | str | None = None
    disk_tier: str | None = None
    network_tier: str | None = None
    local_disk: str | None = None
    use_spot: bool | None = None
    image_id: str | None = None
    ports: Sequence[int | str] | None = None
    priority: int | str | None = None
    git_url: str | None = None
    git_ref: str | None = None
    envs: Mapping[str, str] | None = field(default_factory=dict, repr=False)
    secrets: Mapping[str, str | None] | None = field(default_factory=dict, repr=False)

    def given(self) -> dict[str, Any]:
        """Return the flags that were passed, by attribute name."""
        return {k: v for k, v in vars(self).items() if v is not None and v not in ((), [], {})}


def flag_of(attribute: str) -> str:
    return "--" + {"envs": "env", "secrets": "secret"}.get(attribute, attribute).replace("_", "-")


def _flag_place(attribute: str) -> Place:
    origin = Origin()
    origin.flags[()] = flag_of(attribute)
    return Place(origin)


def _undoes(value: Any) -> bool:
    words = value if isinstance(value, list) else [value]
    return [str(word).lower() for word in words] == ["none"]


def read_variable_flags(given: Mapping[str, Any]) -> tuple[dict[str, str | None], Secrets]:
    envs_at, secrets_at = _flag_place("envs"), _flag_place("secrets")
    return (
        read_envs(to_plain(given.get("envs", {}), envs_at), envs_at),
        read_secrets(to_plain(given.get("secrets", {}), secrets_at), secrets_at),
    )


def read_resource_flags(given: Mapping[str, Any], origin: Origin) -> dict[str, Any]:
    """Return the attributes of Resources that flags set, with None for those they undo."""
    written = {}
    for key in (key for key in given if key in RESOURCE_READERS):
        at = _flag_place(key)
        if key in LOCATION_KEYS and "infra" in given:
            raise at.error("cannot be combined with --infra.", "Use --infra CLOUD/REGION/ZONE.")
        value = to_plain(given[key], at)
        if _undoes(value):
            written[key] = dict.fromkeys(LOCATION_KEYS) if key == "infra" else None
        else:
            written[key] = RESOURCE_READERS[key](value, at)
        names = (
            ("infra", *LOCATION_KEYS) if key == "infra" else (key, OLDER_SPELLINGS.get(key, key))
        )
        flag = "--no-use-spot" if value is False else flag_of(key)
        origin.flags.update({("resources", name): flag for name in names})
    return to_attributes(written, Place()) if written else {}


def apply_task_flags(given: Mapping[str, Any], document: dict[str, Any], origin: Origin) -> None:
    """Write the flags for top-level keys into a document that is not read yet."""

    def note(attribute: str, *path: str) -> Any:
        origin.flags[path] = flag_of(attribute)
        origin.spellings.pop(path, None)
        return to_plain(given[attribute], _flag_place(attribute))

    for key in ("name", "num_nodes", "workdir"):
        if key in given:
            value = note(key, key)
            document[key] = None if key != "name" and _undoes(value) else value
    git = {
        key: note(f"git_{key}", "workdir", key) for key in ("url", "ref") if f"git_{key}" in given
    }
    if not git:
        return
    at = _flag_place(f"git_{next(iter(git))}")
    if "workdir" in given:
        raise at.error("cannot be combined with --workdir.", "Keep one of the two.")
    written = document.get("workdir")
    repository = {**(written if isinstance(written, dict) else {}), **git}
    if "url" not in repository:
        raise at.error("needs a repository.", "Pass --git-url too.")
    if "url" in git:
        origin.flags["workdir",] = flag_of("git_url")
    undone = [key for key, value in git.items() if _undoes(value)]
    kept = {key: value for key, value in repository.items() if key not in undone}
    document["workdir"] = None if "url" in undone else kept
