"""A growing log as widgets.

Setting a widget's value replaces all of its text in the page, with the reader's selection. So
the log is a column of blocks, and only a block whose lines changed is sent again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import ipywidgets

from .markup import lines_to_html
from .scrollback import Line, count_fitting
from .terminal import Terminal

_BLOCK_LINES, _BLOCK_SIZE = 50, 20_000
# Once a log is too long to keep whole, a paint that is further behind skips to the end.
_BURST_LINES, _BURST_SIZE = 1_000, 60_000
# Removing a child redraws all those after it, so emptied blocks go only this many at a time.
_MAX_EMPTIED = 100


@dataclass
class _Block:
    widget: ipywidgets.HTML
    # The number of its first line. It ends where the next block starts.
    start: int


class LogView:
    def __init__(
        self,
        terminal: Terminal,
        new_html: Callable[[], ipywidgets.HTML],
        describe_gap: Callable[[int], str],
    ) -> None:
        self._terminal = terminal
        self._new_html = new_html
        self._describe_gap = describe_gap
        self._gap = new_html()
        self._blocks = [_Block(new_html(), 0)]
        # Already in the page when it is needed, so that starting a block does not flicker.
        self._spare = new_html()
        self._emptied: list[ipywidgets.HTML] = []
        self._settled = 0
        self.widget = ipywidgets.Box(self._children(), layout=self._gap.layout)

    def paint(self) -> int:
        """Bring the page up to date, and return how many characters that took."""
        lines = self._skip_ahead() or self._unsettled_lines()
        self._split(lines)
        sent = self._fill(lines)
        self._forget_old_blocks()
        if hidden := self._blocks[0].start:
            self._gap.value = self._describe_gap(hidden)
        self.widget.children = self._children()
        self._settled = len(self._terminal.scrollback)
        return sent

    def _first_unsettled(self) -> int:
        """The index of the first block that may have changed since the last paint."""
        return max(0, sum(block.start <= self._settled for block in self._blocks) - 1)

    def _unsettled_lines(self) -> list[Line]:
        return self._terminal.lines_from(self._blocks[self._first_unsettled()].start)

    def _skip_ahead(self) -> list[Line]:
        """If the page is too far behind, start it again with the last lines, and return them."""
        scrollback = self._terminal.scrollback
        if not scrollback.omitted:
            return []
        if self._blocks[self._first_unsettled()].start >= scrollback.tail_start:
            new = scrollback.tail[self._settled - scrollback.tail_start :]
            if count_fitting(new, _BURST_LINES, _BURST_SIZE) == len(new):
                return []
        lines = self._terminal.lines_from(scrollback.tail_start)
        count = max(1, count_fitting(reversed(lines), _BLOCK_LINES, _BLOCK_SIZE))
        self._empty(len(self._blocks) - 1)
        self._settled = self._blocks[0].start = scrollback.tail_start + max(0, len(lines) - count)
        return lines[-count:]

    def _split(self, lines: list[Line]) -> None:
        """Start a new block when the last is full. A burst stays together in the old one."""
        last = self._blocks[-1]
        own = lines[last.start - self._blocks[self._first_unsettled()].start :]
        if len(own) > max(1, count_fitting(own, _BLOCK_LINES, _BLOCK_SIZE)):
            self._blocks.append(_Block(self._spare, last.start + len(own) - 1))
            self._spare = self._new_html()

    def _fill(self, lines: list[Line]) -> int:
        blocks, sent = self._blocks[self._first_unsettled() :], 0
        starts = [block.start - blocks[0].start for block in blocks]
        for block, start, end in zip(blocks, starts, [*starts[1:], None], strict=True):
            value = lines_to_html(lines[start:end])
            if value != block.widget.value:
                block.widget.value = value
                sent += len(value)
        return sent

    def _forget_old_blocks(self) -> None:
        kept_from = self._terminal.scrollback.tail_start
        self._empty(sum(block.start <= kept_from for block in self._blocks[1:]))
        if len(self._emptied) > _MAX_EMPTIED:
            for widget in self._emptied:
                widget.close()
            self._emptied = []

    def _empty(self, count: int) -> None:
        for block in self._blocks[:count]:
            block.widget.value = ""
            self._emptied.append(block.widget)
        del self._blocks[:count]

    def _children(self) -> list[ipywidgets.HTML]:
        return [self._gap, *self._emptied, *(block.widget for block in self._blocks), self._spare]
