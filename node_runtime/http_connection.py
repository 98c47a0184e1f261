"""As much HTTP/1.1 as talking to an agent takes. Ready-made clients want a socket of their own."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator

from node_runtime.tls_stream import TlsStream

_REQUEST_LINE = re.compile(r"[A-Z]+ /[!-~]*")
_MAX_HEAD_BYTES = 1 << 16


def encode_request(method: str, path: str, host: str, body: bytes) -> bytes:
    if not _REQUEST_LINE.fullmatch(f"{method} {path}"):
        raise ValueError(f"{method!r} {path!r} is not an HTTP method and a quoted path.")
    head = f"{method} {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


class HttpConnection:
    """One exchange at a time. A broken or malformed answer raises `OSError`."""

    def __init__(self, stream: TlsStream) -> None:
        self.stream = stream
        self._buffer = b""
        self._position = 0
        self._headers: dict[bytes, bytes] = {}

    @property
    def is_reusable(self) -> bool:
        return self._headers.get(b"connection") != b"close"

    async def exchange(self, request: bytes) -> int:
        """Send a request and return the status. The answer's body is still to be read."""
        await self.stream.write(request)
        status_line, *lines = (await self._read_until(b"\r\n\r\n")).lower().split(b"\r\n")
        fields = (line.partition(b":") for line in lines)
        self._headers = {name: value.strip() for name, _, value in fields}
        return _number(status_line[len(b"http/1.1 ") :][:3], 10)

    async def read_body(self) -> bytes:
        return b"".join([piece async for piece in self.stream_body()])

    async def stream_body(self) -> AsyncGenerator[bytes, None]:
        if self._headers.get(b"transfer-encoding") != b"chunked":
            remaining = _number(self._headers.get(b"content-length", b"0"), 10)
            while remaining:
                piece = await self._read_up_to(remaining)
                remaining -= len(piece)
                yield piece
            return
        while remaining := _number(await self._read_until(b"\r\n"), 16):
            while remaining:
                piece = await self._read_up_to(remaining)
                remaining -= len(piece)
                yield piece
            await self._read_until(b"\r\n")
        await self._read_until(b"\r\n")

    async def _read_until(self, delimiter: bytes) -> bytes:
        while (end := self._buffer.find(delimiter, self._position)) < 0:
            if len(self._buffer) - self._position > _MAX_HEAD_BYTES:
                raise ConnectionError("the answer is not HTTP")
            await self._fill()
        text = self._buffer[self._position : end]
        self._position = end + len(delimiter)
        return text

    async def _read_up_to(self, size: int) -> bytes:
        if self._position == len(self._buffer):
            await self._fill()
        piece = self._buffer[self._position : self._position + size]
        self._position += len(piece)
        return piece

    async def _fill(self) -> None:
        if not (data := await self.stream.read()):
            raise ConnectionResetError("the connection closed")
        self._buffer, self._position = self._buffer[self._position :] + data, 0


def _number(digits: bytes, base: int) -> int:
    try:
        return int(digits, base)
    except ValueError:
        raise ConnectionError("the answer is not HTTP") from None
