"""The lines of a log that we keep: all of a short one, the start and end of a long one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .styles import Style

MAX_LINES = 12_000
MAX_SIZE = 1_000_000
HEAD_LINES = 2_000
HEAD_SIZE = 200_000
# About what a change of colour adds to a page, so that a rainbow cannot outgrow the limit.
_RUN_SIZE = 20


class Line(NamedTuple):
    text: str
    # Each style, with the column where it ends. Empty when the whole line is plain.
    runs: tuple[tuple[int, Style], ...] = ()


def size_of(lines: Iterable[Line]) -> int:
    return sum([len(text) + _RUN_SIZE * len(runs) for text, runs in lines])


def count_fitting(lines: Iterable[Line], max_lines: int, max_size: int) -> int:
    """How many of the first `lines` stay within both limits."""
    count = 0
    for text, runs in lines:
        max_size -= len(text) + _RUN_SIZE * len(runs)
        if max_size < 0 or count >= max_lines:
            break
        count += 1
    return count


class Scrollback:
    """`head`, then `omitted` lines, then `tail`. While the log is whole it is all in `tail`."""

    def __init__(self) -> None:
        self.head: list[Line] = []
        self.omitted = 0
        self.tail: list[Line] = []
        self._size = 0

    @property
    def tail_start(self) -> int:
        return len(self.head) + self.omitted

    def __len__(self) -> int:
        return self.tail_start + len(self.tail)

    def extend(self, lines: Sequence[Line]) -> None:
        self.tail += lines
        self._size += size_of(lines)
        if len(self.head) + len(self.tail) > MAX_LINES or self._size > MAX_SIZE:
            self._trim()

    def _trim(self) -> None:
        if not self.omitted:
            self.head = self.tail[: count_fitting(self.tail, HEAD_LINES, HEAD_SIZE)]
            del self.tail[: len(self.head)]
        count = max(0, len(self.head) + len(self.tail) - MAX_LINES)
        self._size -= size_of(self.tail[:count])
        while self._size > MAX_SIZE:
            self._size -= size_of([self.tail[count]])
            count += 1
        del self.tail[:count]
        self.omitted += count
