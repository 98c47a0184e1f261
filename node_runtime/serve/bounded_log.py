"""The balancer's log: a few files, each named for the offset of its first byte."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from node_runtime.files.disk import list_names
from node_runtime.log_reading import read_from

SEGMENT_BYTES = 8 << 20
KEPT_SEGMENTS = 4
_READ_BYTES = 1 << 20


class BoundedLog:
    """One process appends, and any may read."""

    def __init__(self, folder: Path, segment_bytes: int = SEGMENT_BYTES) -> None:
        self._folder = folder
        self._segment_bytes = segment_bytes
        # The segment that is being written. The folder is listed again only once that has no room,
        # since the writer's thread takes its time from the requests'.
        self._last, self._room_bytes = "", 0

    def append(self, lines: bytes) -> None:
        """Lines that the disk has no room for are dropped whole."""
        room_bytes, self._room_bytes = self._room_bytes, 0
        with contextlib.suppress(OSError):
            if room_bytes <= 0:
                self._last, room_bytes = self._segment_with_room()
            descriptor = os.open(self._last, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                if (written := os.write(descriptor, lines)) < len(lines):
                    os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
                else:
                    self._room_bytes = room_bytes - written
            finally:
                os.close(descriptor)

    def read(self, offset: int) -> tuple[int, bytes]:
        """Return what is kept from that offset on, up to a limit, and the offset of that."""
        segments = self._segments() or [(0, 0)]
        for start, end in segments:
            if offset < end:
                offset = max(offset, start)
                return offset, read_from(self._path(start), offset - start, _READ_BYTES)
        return segments[-1][1], b""

    def offset_of_last(self, lines: int) -> int:
        # The newline that ends the line before them is the one to find.
        unseen = lines + 1
        for start, end in reversed(self._segments()):
            data = read_from(self._path(start), 0, end - start)
            if (count := data.count(b"\n")) >= unseen:
                return start + len(data.rsplit(b"\n", unseen)[0]) + 1
            unseen -= count
        return 0

    def _segment_with_room(self) -> tuple[str, int]:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        start, end = (segments := self._segments() or [(0, 0)])[-1]
        if end - start >= self._segment_bytes:
            for old, _ in segments[: 1 - KEPT_SEGMENTS]:
                self._path(old).unlink()
            start = end
        return str(self._path(start)), start + self._segment_bytes - end

    def _segments(self) -> list[tuple[int, int]]:
        found = []
        for start in (int(name) for name in list_names(self._folder) if name.isdecimal()):
            with contextlib.suppress(FileNotFoundError):
                found.append((start, start + self._path(start).stat().st_size))
        return sorted(found)

    def _path(self, start: int) -> Path:
        return self._folder / str(start)
