"""A stream of JSON headers, each followed by raw bytes, so that logs travel unencoded."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from typing import Any

CONTENT_TYPE = "application/vnd.sky-jupyter.frames"

_LENGTHS = struct.Struct("!II")


def keep_buffers_mapped() -> None:
    """Call before moving frames in bulk: it makes that about three times as fast on Linux.

    glibc hands freed memory back at once, so every buffer is paged in afresh, until it has seen
    a larger block freed. From then on it keeps up to twice that much. This one is never touched.
    """
    bytes(2 << 20)


def frame_head(header: Mapping[str, Any], payload_size: int = 0) -> bytes:
    """Return what goes before a payload, which the caller sends without copying it."""
    text = json.dumps(header, separators=(",", ":")).encode()
    return _LENGTHS.pack(len(text), payload_size) + text


class FrameReader:
    """Parses a stream that arrives in pieces of any size.

    A payload is passed on as it comes, so one frame may yield several parts. A header with an
    `offset` has it moved forward for each part.
    """

    def __init__(self) -> None:
        self._partial_head = b""
        self._header: dict[str, Any] = {}
        self._remaining = 0

    def feed(self, data: bytes) -> list[tuple[dict[str, Any], bytes]]:
        data, self._partial_head = self._partial_head + data, b""
        parts = []
        position = 0
        while position < len(data):
            if not self._remaining:
                payload_start = self._read_head(data, position)
                if payload_start is None:
                    self._partial_head = data[position:]
                    break
                position = payload_start
                if self._remaining and position == len(data):
                    break
            payload = data[position : position + self._remaining]
            position += len(payload)
            self._remaining -= len(payload)
            parts.append((self._header, payload))
            if self._remaining and "offset" in self._header:
                self._header = {**self._header, "offset": self._header["offset"] + len(payload)}
        return parts

    def _read_head(self, data: bytes, position: int) -> int | None:
        start = position + _LENGTHS.size
        if len(data) < start:
            return None
        header_size, payload_size = _LENGTHS.unpack_from(data, position)
        end: int = start + header_size
        if len(data) < end:
            return None
        self._header, self._remaining = json.loads(data[start:end]), payload_size
        return end
