"""Adding our context to the user's kubeconfig, and taking it out, with all else left as it is."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from sky_jupyter.errors import InvalidConfig, UsageError
from sky_jupyter.home import write_private_file
from sky_jupyter.spec.other_yaml import load_yaml
from sky_jupyter.spec.text_files import read_capped

Document = dict[str, Any]

_SECTIONS = ("clusters", "users", "contexts")
# The extension of a context that says what we made it for.
_MARK = "sky-jupyter"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


class Context:
    """One name, for the context, its cluster and its user. `made_for` tells ours from others'."""

    def __init__(self, name: str, made_for: str) -> None:
        if not _NAME.fullmatch(name):
            raise UsageError(
                f"{name[:80]!r} cannot be a context's name here.",
                fix="Use up to 63 letters, digits, '.', '_' and '-'.",
            )
        self.name = name
        self._mark = {"name": _MARK, "extension": {"made-for": made_for}}
        listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
        # A file that is a link stays one.
        self._paths = [Path(each).expanduser().resolve() for each in listed] or [
            Path("~/.kube/config").expanduser().resolve()
        ]

    def is_ours(self) -> bool:
        """False if the name is free. Raises if it is another's."""
        return self._find() is not None

    def is_current(self) -> bool:
        return self._current() == self.name

    def add(self, issued: str, server: str | None = None) -> Path:
        """Take the credentials of a cluster's own kubeconfig. Return the file that has them now."""
        source = _parse(issued.encode(), "The new cluster's kubeconfig")
        if not (source["clusters"] and source["users"]):
            raise InvalidConfig("The new cluster's kubeconfig has no cluster or no user.")
        cluster = source["clusters"][0]["cluster"] | ({"server": server} if server else {})
        context = {"cluster": self.name, "user": self.name, "extensions": [self._mark]}
        path = self._find() or next(filter(Path.exists, self._paths), self._paths[-1])
        with _editing(path) as document:
            # The user may have given it a namespace since.
            earlier = _named(document, "contexts", self.name) or {}
            self._drop(document)
            document["clusters"].append({"name": self.name, "cluster": cluster})
            document["users"].append({"name": self.name, "user": source["users"][0]["user"]})
            context = earlier.get("context", {}) | context
            document["contexts"].append({"name": self.name, "context": context})
            if not self._current():
                document["current-context"] = self.name
        return path

    def remove(self) -> None:
        if path := self._find():
            with _editing(path) as document:
                self._drop(document)
                if document.get("current-context") == self.name:
                    document["current-context"] = ""

    def _drop(self, document: Document) -> None:
        for section in _SECTIONS:
            document[section] = [it for it in document[section] if it.get("name") != self.name]

    def _current(self) -> str | None:
        return next(filter(None, (_read(it).get("current-context") for it in self._paths)), None)

    def _find(self) -> Path | None:
        for path in self._paths:
            document = _read(path)
            context = (_named(document, "contexts", self.name) or {}).get("context") or {}
            if self._mark in (context.get("extensions") or ()):
                return path
            if any(_named(document, section, self.name) for section in _SECTIONS):
                raise UsageError(
                    f"{path} already has {self.name!r}, for another cluster.",
                    fix="Choose another name with --context-name.",
                )
        return None


def _named(document: Document, section: str, name: str) -> Document | None:
    return next((each for each in document[section] if each.get("name") == name), None)


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[Document]:
    # kubectl takes the same lock.
    lock = path.with_name(f"{path.name}.lock")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.touch(exist_ok=False)
        try:
            document = _read(path)
            yield document
            write_private_file(path, yaml.safe_dump(document, sort_keys=False).encode())
        finally:
            lock.unlink()
    except FileExistsError:
        message = f"Another program is changing {path}."
        raise InvalidConfig(message, fix=f"Try again. If none is, delete {lock}.") from None
    except OSError as error:
        raise InvalidConfig(f"{path} cannot be written: {error.strerror}.") from None


def _read(path: Path) -> Document:
    try:
        return _parse(read_capped(path), str(path))
    except FileNotFoundError:
        return _parse(b"", str(path))
    except OSError as error:
        raise InvalidConfig(f"{path} cannot be read: {error.strerror}.") from None


def _parse(data: bytes, source: str) -> Document:
    fix = "Correct it, or point KUBECONFIG at another file."
    try:
        document = load_yaml(data) or {"apiVersion": "v1", "kind": "Config"}
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise InvalidConfig(f"{source} is not YAML{place}.", fix=fix) from None
    if not isinstance(document, dict):
        raise InvalidConfig(f"{source} is not a kubeconfig.", fix=fix)
    for section in _SECTIONS:
        entries = document[section] = document.get(section) or []
        if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
            raise InvalidConfig(f"In {source}, {section} is not a list of maps.", fix=fix)
    return document
