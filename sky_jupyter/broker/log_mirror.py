"""The broker's copy of each job's log, which outlives the node."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from node_runtime.errors import DISK_FULL_ERRNOS
from sky_jupyter.state.database import Database

_PIECE_BYTES = 1 << 20


def log_topic(cluster_id: str, job_number: int) -> str:
    return f"log:{cluster_id}:{job_number}"


class LogMirror:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder = folder
        self._database = database

    def size(self, cluster_id: str, job_number: int) -> int:
        try:
            return self._path(cluster_id, job_number).stat().st_size
        except FileNotFoundError:
            return 0

    def append(self, cluster_id: str, job_number: int, offset: int, data: bytes) -> None:
        """Keep whatever part of `data` is new. The file's length is the only bookkeeping."""
        path = self._path(cluster_id, job_number)
        self._database.require_free_bytes(len(data))
        try:
            if offset == 0:
                # Users may delete logs, and the folders with them.
                self._folder.mkdir(mode=0o700, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                if offset > file.tell():
                    raise OSError(f"{path} has lost its end, which will be fetched again.")
                file.write(memoryview(data)[file.tell() - offset :])
        except OSError as error:
            if error.errno in DISK_FULL_ERRNOS:
                raise self._database.disk_full() from error
            raise
        self._database.signals.send(log_topic(cluster_id, job_number))

    def read(self, cluster_id: str, job_number: int, offset: int) -> Iterator[bytes]:
        """Yield from `offset` to where the log ends now."""
        end = self.size(cluster_id, job_number)
        if offset >= end:
            return
        with self._path(cluster_id, job_number).open("rb", buffering=0) as file:
            while piece := os.pread(file.fileno(), min(_PIECE_BYTES, end - offset), offset):
                offset += len(piece)
                yield piece

    def tail_offset(self, cluster_id: str, job_number: int, lines: int) -> int:
        """Return where the last `lines` lines begin."""
        size = self.size(cluster_id, job_number)
        if not size or not lines:
            return size
        with self._path(cluster_id, job_number).open("rb", buffering=0) as file:
            # A newline at the very end begins no line.
            end = size - 1
            while end > 0:
                start = max(end - _PIECE_BYTES, 0)
                piece = os.pread(file.fileno(), end - start, start)
                if (found := piece.count(b"\n")) >= lines:
                    return start + len(piece.rsplit(b"\n", lines)[0]) + 1
                lines, end = lines - found, start
        return 0

    def _path(self, cluster_id: str, job_number: int) -> Path:
        return self._folder / cluster_id / f"{job_number:d}.log"
