"""The local source of a storage object, as the one folder that its bucket is to hold."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from stat import S_IFDIR

from node_runtime.files.tree import ROOT, Entry, Tree
from sky_jupyter.client import uploads
from sky_jupyter.errors import InvalidTask
from sky_jupyter.spec.storage import Storage
from sky_jupyter.spec.storage_rules import check_storage


class StorageSource:
    """A folder's content, or each path of a list under its own name."""

    def __init__(self, parts: dict[str, uploads.Source]) -> None:
        self._parts = parts
        self._join()

    @property
    def fingerprint(self) -> str:
        names = {name: Entry(0, 0, each.fingerprint.encode()) for name, each in self._parts.items()}
        return Tree(names).id

    def upload(
        self,
        call: uploads.Call,
        progress: uploads.Progress | None = None,
        *,
        is_local: bool = False,
    ) -> None:
        """Make the broker hold `tree`, which changes if a file has since the scan."""
        for source in self._parts.values():
            uploads.upload(source, call, progress=progress, is_local=is_local)
        self._join()
        if ROOT not in self._parts:
            call("POST", f"/trees/{self.tree.id}", self.tree.encode())

    def _join(self) -> None:
        if ROOT in self._parts:
            self.tree = self._parts[ROOT].tree
            return
        entries = {
            f"{name}/{path}" if path else name: entry
            for name, source in self._parts.items()
            for path, entry in source.tree.entries.items()
        }
        self.tree = Tree({ROOT: Entry(S_IFDIR | 0o755, 0, b""), **entries})


def scan_storage(storage: Storage, scan: Callable[..., uploads.Source], key: str) -> StorageSource:
    """`scan` is `uploads.scan_source`, lacking only the path and `what`."""
    check_storage(storage, key)
    what = f"source of storage {storage.name!r}"
    if isinstance(storage.source, list):
        paths = [resolve(each, key) for each in storage.source]
        if len({path.name for path in paths} - {ROOT}) < len(paths):
            raise InvalidTask(f"{key} needs sources whose names differ.", key=key)
        return StorageSource({path.name: scan(path, what=what) for path in paths})
    path = resolve(str(storage.source), key)
    if not path.is_dir():
        raise InvalidTask(
            f"{key} has a file as its source, not a folder.",
            fix=f"Put it in a list: `source: [{storage.source}]`.",
            key=key,
        )
    return StorageSource({ROOT: scan(path, what=what)})


def resolve(written: str, key: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(written)))
    if not os.path.exists(path):
        raise InvalidTask(
            f"{key} names {written!r}, but there is nothing at {path}.",
            fix="A relative path starts from the folder where the command runs.",
            key=key,
        )
    return path
