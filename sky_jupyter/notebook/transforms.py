"""Keeps IPython's input transformers from changing what was typed after `%sky` or `%%sky`."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.inputtransformer2 import EscapedCommand

_CELL = re.compile(
    r"""
    (?P<above>(?:[ \t]*(?:\#.*)?\r?\n)*)
    (?P<indent>[ \t]*)%%sky(?=\s)
    (?P<line>(?:.*\\\r?\n)*.*)\n?
    """,
    re.VERBOSE,
)


def keep_cell_as_typed(lines: list[str]) -> list[str]:
    """Turn a `%%sky` cell into its call before IPython strips prompts and spaces from the body.

    This also allows comments above the magic, a line continued by a backslash, and an empty body.
    """
    source = "".join(lines)
    if "%%sky" not in source or not (cell := _CELL.match(source)):
        return lines
    # The line keeps a newline for each one before the body, so errors can number the body's lines.
    line = "\n" * cell["above"].count("\n") + cell["line"]
    body = re.sub(f"(?m)^{cell['indent']}", "", source[cell.end() :]) or "\n"
    return [f"get_ipython().run_cell_magic('sky', {line!r}, {body!r})\n"]


# IPython skips such transformers when a console asks whether the cell is complete yet.
keep_cell_as_typed.has_side_effects = True  # type: ignore[attr-defined]


class SkyLine(EscapedCommand):
    """A `%sky` line that ends in `?`, as a glob or `echo $?` does, is not a request for help."""

    priority = 1

    @classmethod
    def find(cls, tokens_by_line: list[list[Any]]) -> SkyLine | None:
        for line in tokens_by_line:
            tokens = [token for token in line if token.string.strip()]
            strings = [token.string for token in tokens]
            if strings[:2] == ["%", "sky"] and strings[-1] == "?" and strings[2] != "?":
                return cls(tokens[0].start)
        return None
