"""Lines as HTML. Whatever a log holds stays text, apart from its colours and web links."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable

from .scrollback import Line
from .styles import to_css

_LINK = re.compile(r"""\bhttps?://[\w\[][^\s<>"'`]*""")


def lines_to_html(lines: Iterable[Line]) -> str:
    body = "".join([_line_to_html(line) + "\n" for line in lines])
    # A browser drops the first newline after <pre>, which must not be the log's own.
    return f"<pre>\n{body}</pre>" if body else ""


def _line_to_html(line: Line) -> str:
    parts, position = [], 0
    for match in _LINK.finditer(line.text):
        address = _without_punctuation(match[0])
        start, end = match.start(), match.start() + len(address)
        parts += [
            _styled(line, position, start),
            f'<a href="{html.escape(address)}" target="_blank" rel="noopener noreferrer">',
            _styled(line, start, end),
            "</a>",
        ]
        position = end
    return "".join(parts) + _styled(line, position, len(line.text))


def _without_punctuation(address: str) -> str:
    """Leave out what belongs to the sentence around a link."""
    address = address.rstrip(".,;:!?")
    for opening, closing in ("()", "[]", "{}"):
        if address.endswith(closing) and address.count(closing) > address.count(opening):
            address = address[:-1].rstrip(".,;:!?")
    return address


def _styled(line: Line, start: int, end: int) -> str:
    if not line.runs:
        return html.escape(line.text[start:end], quote=False)
    parts = []
    for run_end, style in line.runs:
        if start < (stop := min(run_end, end)):
            text, css = html.escape(line.text[start:stop], quote=False), to_css(style)
            parts.append(f'<span style="{css}">{text}</span>' if css else text)
            start = stop
    return "".join(parts)
