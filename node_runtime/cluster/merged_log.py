"""A job's one log, written on the head from what each of its nodes prints."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from node_runtime.supervisor.slots import SLOT_BYTES

# In the journal, the last batch lies past the room for the state.
_BATCH_AT = 16 * SLOT_BYTES
_LINE_START = re.compile(rb"(?<=\n)(?=[^\r])|(?<=\r)(?=[^\r\n])|(?<=\n)(?=\r\n)")


class MergedLog:
    """Holds each byte once, whenever the agent is killed.

    Readers may already have any byte of the log, so it is never rewritten. A batch goes to the
    journal first, then the state that counts it as taken, and only then to the log.
    """

    def __init__(self, log: Path, journal: Path, on_growth: Callable[[], None]) -> None:
        self._on_growth = on_growth
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT, 0o600)
        self._journal = os.open(journal, os.O_RDWR | os.O_CREAT, 0o600)
        self._offsets: dict[str, int] = {}
        self._size = 0
        # The node whose line is unfinished, and whether a carriage return began that line.
        self._open_line: tuple[int, bool] | None = None
        self._recover()

    def offset(self, node: int) -> int:
        """How much of a node's own log has been taken."""
        return self._offsets.get(str(node), 0)

    def append(self, node: int, prefix: bytes, data: bytes) -> None:
        if not data:
            return
        batch, open_line = self._label(node, prefix, data) if prefix else (data, None)
        self._commit(batch, {**self._offsets, str(node): self.offset(node) + len(data)}, open_line)

    def end_line(self) -> None:
        if self._open_line:
            self._commit(b"\n", self._offsets, None)

    def close(self) -> None:
        os.close(self._log)
        os.close(self._journal)

    def _label(
        self, node: int, prefix: bytes, data: bytes
    ) -> tuple[bytes, tuple[int, bool] | None]:
        if b"\r" in data:
            text = _LINE_START.sub(prefix, data)
        else:
            text = data[:-1].replace(b"\n", b"\n" + prefix) + data[-1:]
        owner, was_redrawn = self._open_line or (None, False)
        redraws = data.startswith(b"\r") and not data.startswith(b"\r\n")
        if owner != node:
            # Progress bars take turns on one line. Any other unfinished line is cut short.
            cut = b"" if owner is None or (redraws and was_redrawn) else b"\n"
            text = cut + (b"" if redraws else prefix) + text
        if data.endswith(b"\n"):
            return text, None
        _, newline, last_line = data.rpartition(b"\n")
        return text, (node, b"\r" in last_line or (was_redrawn and owner == node and not newline))

    def _commit(
        self, batch: bytes, offsets: dict[str, int], open_line: tuple[int, bool] | None
    ) -> None:
        state = json.dumps([self._size, len(batch), offsets, open_line]).encode()
        _write_at(self._journal, batch, _BATCH_AT)
        _write_at(self._journal, state.ljust(SLOT_BYTES), 0)
        _write_at(self._log, batch, self._size)
        self._size, self._offsets, self._open_line = self._size + len(batch), offsets, open_line
        self._on_growth()

    def _recover(self) -> None:
        text = os.pread(self._journal, _BATCH_AT, 0).decode(errors="replace")
        try:
            start, length, self._offsets, open_line = json.JSONDecoder().raw_decode(text)[0]
        except ValueError:
            self._size = os.fstat(self._log).st_size
            return
        self._size, self._open_line = start + length, open_line and tuple(open_line)
        if os.fstat(self._log).st_size < self._size:
            _write_at(self._log, os.pread(self._journal, length, _BATCH_AT), start)
            self._on_growth()


def _write_at(descriptor: int, data: bytes, position: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, position)
        data, position = data[written:], position + written
