"""Making a page that expects to be at `/` work below a prefix. Safety never rests on this."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator

_MAX_HELD_BYTES = 1 << 16
_TAG_OR_CSS_URL = re.compile(rb"""<(/?[a-z][a-z0-9-]*)[^<>]*>|url\(["']?(?=/[^/])""", re.I)
_UNFINISHED_CSS_URL = re.compile(rb"""u(r(l(\(["']?/?)?)?)?\Z""", re.I)
_ROOTED = re.compile(rb"""(\s(?:src|href|action|formaction|poster)\s*=\s*["']?)(?=/(?!/))""", re.I)
# What is inside these is text, and a policy may name a script by its hash.
_RAW_TEXT = (b"script", b"style", b"textarea", b"title")


class _Rewriter:
    def __init__(self, prefix: str, script_tag: str, *, is_css: bool) -> None:
        self._prefix = prefix.encode()
        self._script_tag = script_tag.encode()
        self._awaited_tag = b"/style" if is_css else None

    async def rewrite(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        held = b""
        async for piece in body:
            text = held + piece
            cut = _finished_length(text)
            held = text[cut:]
            yield _TAG_OR_CSS_URL.sub(self._replacement, text[:cut])
        yield _TAG_OR_CSS_URL.sub(self._replacement, held)

    def _replacement(self, match: re.Match[bytes]) -> bytes:
        if match[1] is None:
            return match[0] + self._prefix if self._awaited_tag == b"/style" else match[0]
        name = match[1].lower()
        if self._awaited_tag:
            self._awaited_tag = None if name == self._awaited_tag else self._awaited_tag
            return match[0]
        if name in _RAW_TEXT:
            self._awaited_tag = b"/" + name
        tag = _ROOTED.sub(lambda start: start[1] + self._prefix, match[0])
        if name in (b"html", b"head"):
            return tag
        script_tag, self._script_tag = self._script_tag, b""
        return script_tag + tag


def _finished_length(text: bytes) -> int:
    """Return how much can go now: the rest may be the start of something to rewrite."""
    start = text.rfind(b"<")
    if start >= 0 and b">" not in text[start:] and len(text) - start <= _MAX_HELD_BYTES:
        return start
    url = _UNFINISHED_CSS_URL.search(text, max(len(text) - 8, 0))
    return url.start() if url else len(text)


def rewrite_html(body: AsyncIterator[bytes], prefix: str, script_tag: str) -> AsyncIterator[bytes]:
    """Put `prefix` before rooted paths in tags and styles, and `script_tag` before other tags."""
    return _Rewriter(prefix, script_tag, is_css=False).rewrite(body)


def rewrite_css(body: AsyncIterator[bytes], prefix: str) -> AsyncIterator[bytes]:
    return _Rewriter(prefix, "", is_css=True).rewrite(body)
