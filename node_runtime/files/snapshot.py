"""A tree with the `stat` of its files when last seen, so that only changed ones are read."""

from __future__ import annotations

import os
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

from node_runtime.files.disk import write_atomically
from node_runtime.files.errors import TransferError
from node_runtime.files.tree import Tree

# Equals no file's stamp, so the file is read again.
UNTRUSTED = 0

_SECOND_NS = 1_000_000_000
# How long a file system's clock may stand still: a kernel tick, or two seconds on FAT.
_FINE_TICK_NS = _SECOND_NS // 20
_COARSE_TICK_NS = 2 * _SECOND_NS + _FINE_TICK_NS
# A checksum of the rest, and the number of stamps.
_HEAD = struct.Struct("!II")
_REMEMBERED_SNAPSHOTS = 8
# About 15 MB, in a process that is mostly idle.
_REMEMBERED_ENTRIES = 32_000


def stamp_of(status: os.stat_result) -> int:
    # Numbers hash alike in every process. Another Python's hash only costs a second reading.
    times = (status.st_mtime_ns, status.st_ctime_ns)
    return hash((status.st_ino, status.st_size, status.st_mode, times))


def settled_stamp(status: os.stat_result, now_ns: int) -> int:
    """Return the stamp, unless the file is so new that another edit could keep the same one."""
    for changed_ns in (status.st_mtime_ns, status.st_ctime_ns):
        tick_ns = _FINE_TICK_NS if changed_ns % (_SECOND_NS // 100) else _COARSE_TICK_NS
        if abs(now_ns - changed_ns) < tick_ns:
            return UNTRUSTED
    return stamp_of(status)


@dataclass(frozen=True)
class Snapshot:
    tree: Tree
    # For regular files, by path.
    stamps: dict[str, int]

    def save(self, path: Path) -> None:
        stamps = [self.stamps.get(name, UNTRUSTED) for name in self.tree.entries]
        body = struct.pack(f"!{len(stamps)}q", *stamps) + self.tree.encode()
        data = _HEAD.pack(zlib.crc32(body), len(stamps)) + body
        write_atomically(path, [data])
        _remember(data, self)

    @classmethod
    def load(cls, path: Path) -> Snapshot | None:
        """Return None for a file that is absent or damaged."""
        try:
            data = path.read_bytes()
            snapshot = next((each for raw, each in _recent if raw == data), None) or _parse(data)
        except (OSError, struct.error, TransferError):
            return None
        _remember(data, snapshot)
        return snapshot


# The latest snapshots with their bytes, since parsing one takes as long as checking its files.
_recent: list[tuple[bytes, Snapshot]] = []


def _remember(data: bytes, snapshot: Snapshot) -> None:
    older = [pair for pair in _recent if pair[1] is not snapshot]
    recent = [(data, snapshot), *older][:_REMEMBERED_SNAPSHOTS]
    while sum(len(each.tree.entries) for _, each in recent) > _REMEMBERED_ENTRIES:
        recent.pop()
    _recent[:] = recent


def _parse(data: bytes) -> Snapshot:
    checksum, count = _HEAD.unpack_from(data)
    if zlib.crc32(memoryview(data)[_HEAD.size :]) != checksum:
        raise TransferError("A record of files is damaged.")
    stamps = struct.unpack_from(f"!{count}q", data, _HEAD.size)
    tree = Tree.decode(data[_HEAD.size + 8 * count :])
    pairs = zip(tree.entries, stamps, strict=False)
    return Snapshot(tree, {name: stamp for name, stamp in pairs if stamp != UNTRUSTED})
