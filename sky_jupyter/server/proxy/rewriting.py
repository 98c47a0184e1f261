"""Making a page that expects to be at `/` work below a prefix. Safety never rests on this."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator

_MAX_HELD_BYTES = 1 << 16
_TAG = re.compile(rb"<(/?[a-z][a-z0-9-]*)[^<>]*>", re.I)
_ROOTED = re.compile(rb"""(\s(?:src|href|action|formaction|poster)\s*=\s*["']?)(?=/(?!/))""", re.I)
# What is inside these is text, and a policy may name a script by its hash.
_RAW_TEXT = (b"script", b"style", b"textarea", b"title")


class _Rewriter:
    def __init__(self, prefix: bytes, script_tag: bytes) -> None:
        self._prefix = prefix
        self._script_tag = script_tag
        self._awaited_tag: bytes | None = None

    def tag(self, match: re.Match[bytes]) -> bytes:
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


async def rewrite_html(
    body: AsyncIterator[bytes], prefix: str, script_tag: str
) -> AsyncIterator[bytes]:
    """Put `prefix` before rooted paths in tags, and `script_tag` before the page's own tags."""
    rewriter = _Rewriter(prefix.encode(), script_tag.encode())
    held = b""
    async for piece in body:
        text = held + piece
        cut = text.rfind(b"<")
        if cut < 0 or b">" in text[cut:] or len(text) - cut > _MAX_HELD_BYTES:
            cut = len(text)
        held = text[cut:]
        yield _TAG.sub(rewriter.tag, text[:cut])
    yield held
