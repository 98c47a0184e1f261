"""The digests of a source's files from its last scan. Losing them only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from pathlib import Path

from node_runtime.files.snapshot import Snapshot

_KEEP_SECONDS = 90 * 24 * 3600


class ScanCache:
    def __init__(self, home: Path, root: str) -> None:
        self._path = home / "cache" / "scans" / hashlib.sha256(os.fsencode(root)).hexdigest()[:32]

    def load(self) -> Snapshot | None:
        return Snapshot.load(self._path)

    def save(self, snapshot: Snapshot) -> None:
        with contextlib.suppress(OSError):
            is_new = not self._path.exists()
            snapshot.save(self._path)
            if is_new:
                self._remove_unused()

    def _remove_unused(self) -> None:
        for path in self._path.parent.iterdir():
            status = path.stat()
            if max(status.st_atime, status.st_mtime) < time.time() - _KEEP_SECONDS:
                path.unlink()
