"""Turn a log's bytes into the lines that a terminal would show."""

from __future__ import annotations

import codecs
import itertools
import re

from .scrollback import Line, Scrollback
from .styles import PLAIN, Style, apply_sgr

# How far back the cursor can go. Older lines are settled.
ROWS = 50
# A longer line continues on the next, so that one without an end takes no more memory.
COLUMNS = 10_000

_TOKEN = re.compile(
    r"""(?P<text>[^\x00-\x08\x0b-\x1f\x7f-\x9f]+)
    | \x1b\[ (?P<parameters>[0-9;:]{0,64}) (?P<command>[@-~])
    | \x1b\[ [0-?]{0,64} [ -/]{0,4} [@-~]
    | \x1b[]PX^_] [^\x07\x1b\n]*  # A title or the like. A newline ends one that was left open.
    | \x1b [ -/]{0,4} [0-~]
    | (?P<control>.)""",
    re.VERBOSE,
)
_UNFINISHED = re.compile(r"(\x1b[]PX^_])[^\x07\x1b\n]*|(\x1b(?:\[[0-?]{0,64})?[ -/]{0,4})")


class _Row:
    """A line that can still be written over."""

    __slots__ = ("styles", "text")

    def __init__(self) -> None:
        self.text = ""
        # One for each character, or none while all are plain.
        self.styles: list[Style] = []

    def write(self, column: int, text: str, style: Style) -> None:
        before, end = self.text.ljust(column), column + len(text)
        if self.styles or style is not PLAIN:
            self.styles += [PLAIN] * (len(before) - len(self.styles))
            self.styles[column:end] = [style] * len(text)
        self.text = before[:column] + text + before[end:]

    def cut(self, column: int) -> None:
        self.text = self.text[:column]
        del self.styles[column:]

    def freeze(self) -> Line:
        runs, end = [], 0
        for style, same in itertools.groupby(self.styles):
            end += len(list(same))
            runs.append((end, style))
        return Line(self.text, tuple(runs))


class Terminal:
    """Takes bytes split anywhere. Lines are numbered from 0 at the start of the log."""

    def __init__(self) -> None:
        self.scrollback = Scrollback()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._rows = [_Row()]
        self._row = self._column = 0
        self._style = PLAIN
        self._settled: list[Line] = []

    def feed(self, data: bytes) -> None:
        # In slices, so that one huge chunk is never held as lines all at once.
        for start in range(0, len(data), 65536):
            self._interpret(self._decoder.decode(data[start : start + 65536]))

    def close(self) -> None:
        """End the log: every line settles."""
        self._interpret(self._decoder.decode(b"", final=True))
        self.scrollback.extend(self._screen())
        self._rows, self._row, self._column = [_Row()], 0, 0

    def lines_from(self, start: int) -> list[Line]:
        """Every line from number `start`, which is no less than the scrollback's `tail_start`."""
        settled = self.scrollback.tail[start - self.scrollback.tail_start :]
        return settled + self._screen()[max(0, start - len(self.scrollback)) :]

    def _screen(self) -> list[Line]:
        lines = [row.freeze() for row in self._rows]
        return lines if lines[-1].text else lines[:-1]

    def _interpret(self, text: str) -> None:
        text = self._hold_unfinished(self._unfinished + text).replace("\r\n", "\n")
        for printed, parameters, command, control in _TOKEN.findall(text):
            if printed:
                self._print(printed)
            elif command == "m":
                self._style = apply_sgr(self._style, parameters)
            elif command:
                self._command(command, int(re.split("[;:]", parameters)[0] or 0))
            elif control == "\r":
                self._column = 0
            elif control == "\b":
                self._column = max(0, self._column - 1)
        self.scrollback.extend(self._settled)
        self._settled = []

    def _hold_unfinished(self, text: str) -> str:
        start = text.rfind("\x1b")
        match = _UNFINISHED.fullmatch(text, start) if start >= 0 else None
        self._unfinished = (match[1] or match[2]) if match else ""
        # The escape stays behind, since it also ends any sequence before it.
        return text[: start + 1] if match else text

    def _print(self, text: str) -> None:
        first, *others = text.split("\n")
        self._write(first)
        if len(others) > 2 * ROWS and self._settle_directly(others[:-ROWS]):
            others = others[-ROWS:]
            self._write(others.pop(0))
        for line in others:
            self._newline()
            self._write(line)

    def _settle_directly(self, lines: list[str]) -> bool:
        """A flood of plain lines would only scroll off the screen, so it need not pass over it."""
        at_end = self._row == len(self._rows) - 1
        if not at_end or self._style is not PLAIN or max(map(len, lines)) > COLUMNS:
            return False
        self._settled += [row.freeze() for row in self._rows]
        self._settled += map(Line, lines)
        self._rows, self._row, self._column = [_Row()], 0, 0
        return True

    def _write(self, text: str) -> None:
        while text:
            if self._column == COLUMNS:
                self._newline()
            room = COLUMNS - self._column
            part, text = text[:room], text[room:]
            self._rows[self._row].write(self._column, part, self._style)
            self._column += len(part)

    def _newline(self) -> None:
        self._column = 0
        self._row += 1
        if self._row == len(self._rows):
            self._rows.append(_Row())
        if self._row == ROWS:
            self._settled.append(self._rows.pop(0).freeze())
            self._row -= 1

    def _command(self, command: str, number: int) -> None:
        steps = number or 1
        if command in "AF":
            self._row = max(0, self._row - steps)
        elif command in "BE":
            self._row = min(len(self._rows) - 1, self._row + steps)
        elif command in "CDG":
            columns = {"C": self._column + steps, "D": self._column - steps, "G": steps - 1}
            self._column = max(0, min(COLUMNS - 1, columns[command]))
        elif command == "K":
            self._erase_line(number)
        elif command == "J" and number == 0:
            # Only downwards: a job that clears the screen does not get to erase its log.
            self._erase_line(0)
            del self._rows[self._row + 1 :]
        if command in "EF":
            self._column = 0

    def _erase_line(self, mode: int) -> None:
        row = self._rows[self._row]
        if mode == 1:
            row.write(0, " " * min(self._column + 1, len(row.text)), PLAIN)
        elif mode in (0, 2):
            row.cut(self._column if mode == 0 else 0)
