"""Building whole files in staging, from received chunks and from files on the node."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from stat import S_ISLNK

from node_runtime.files.disk import make_private_folder
from node_runtime.files.packs import PackFolder
from node_runtime.files.scanner import find_chunks, read_chunk
from node_runtime.files.survey import Changes
from node_runtime.files.tree import CHUNK_BYTES, PERMISSIONS, Entry, Tree

_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Assembly:
    def __init__(self, root: str, tree: Tree, changes: Changes, received: PackFolder) -> None:
        self._entries = [tree.entries[path] for path in changes.writes]
        self._received = received
        self._chunks = [digest for entry in self._entries for digest, _, _ in entry.chunks()]
        # The chunks that must still be sent.
        self.missing = set(self._chunks).difference(received.index)
        self._local = find_chunks(root, changes.present, self.missing) if self.missing else {}
        self.missing.difference_update(self._local)

    def build(self, folder: Path, modified_ns: int) -> list[str]:
        """Make a file or symlink in `folder` for each write, and return their locations.

        Raises ChunkUnavailable if a chunk has changed since the survey.
        """
        shutil.rmtree(folder, ignore_errors=True)
        make_private_folder(folder)
        chunks = self._read_in_order()
        locations = [f"{folder}/{number}" for number in range(len(self._entries))]
        for location, entry in zip(locations, self._entries, strict=True):
            if S_ISLNK(entry.mode):
                os.symlink(entry.content, location)
            else:
                _write_file(location, entry, chunks, modified_ns)
        return locations

    def _read_in_order(self) -> Iterator[bytes]:
        for batch in self._batches():
            received = self._received.read(each for each in batch if each not in self._local)
            for digest in batch:
                yield received.get(digest) or read_chunk(*self._local[digest])

    def _batches(self) -> Iterable[list[bytes]]:
        batch: list[bytes] = []
        size = 0
        for digest in self._chunks:
            batch.append(digest)
            size += (self._local.get(digest) or self._received.index[digest])[-1]
            if size >= CHUNK_BYTES:
                yield batch
                batch, size = [], 0
        yield batch


def unrepeatable_time_ns() -> int:
    """Return the present as a file time that no later write gets, even in the same tick."""
    # The kernel stamps writes with whole ticks, or at any rate later than this.
    return time.time_ns() - 1 | 1


def _write_file(location: str, entry: Entry, chunks: Iterator[bytes], modified_ns: int) -> None:
    descriptor = os.open(location, _CREATE_FLAGS, 0o600)
    try:
        for _ in range(0, entry.size, CHUNK_BYTES):
            data = next(chunks)
            while (written := os.write(descriptor, data)) < len(data):
                data = data[written:]
        os.fchmod(descriptor, entry.mode & PERMISSIONS)
        os.utime(descriptor, ns=(modified_ns, modified_ns))
    finally:
        os.close(descriptor)
