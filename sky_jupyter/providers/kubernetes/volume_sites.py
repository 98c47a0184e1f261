"""The namespaces in which to look for an owner's volumes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from sky_jupyter.home import write_private_file
from sky_jupyter.providers.contract import ErrorKind, ProviderError


class Site(NamedTuple):
    context: str
    namespace: str

    def __str__(self) -> str:
        return f"namespace {self.namespace!r} of context {self.context!r}"


class KnownSites:
    """Where volumes were applied, since few users may search every namespace.

    The claims' labels are the record: this only says where to look.
    """

    def __init__(self, folder: Path) -> None:
        self._file = folder / "volume-namespaces.json"

    def of(self, label: str) -> list[Site]:
        return [Site(*each) for each in self._read().get(label, [])]

    def add(self, label: str, site: Site) -> None:
        if site not in (sites := self.of(label)):
            self._write(label, [*sites, site])

    def remove(self, label: str, site: Site) -> None:
        self._write(label, [each for each in self.of(label) if each != site])

    def _read(self) -> dict[str, list[list[str]]]:
        try:
            return dict(json.loads(self._file.read_text()))
        except (FileNotFoundError, ValueError):
            return {}

    def _write(self, label: str, sites: list[Site]) -> None:
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private_file(self._file, json.dumps({**self._read(), label: sites}).encode())
        except OSError as error:
            message = f"Cannot write {self._file}: {error.strerror}."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from error
