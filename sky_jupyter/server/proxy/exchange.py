"""One HTTP request to an application, and its answer, over a stream of their own."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

import h11

from node_runtime.streams import ByteStream
from sky_jupyter.errors import UsageError
from sky_jupyter.server.proxy.headers import Headers

_MAX_HEAD_BYTES = 1 << 18


class Exchange:
    """A broken stream, or an answer that is not HTTP, raises `OSError`."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_MAX_HEAD_BYTES)

    async def send_head(self, method: str, target: str, headers: Headers) -> None:
        encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        try:
            request = h11.Request(method=method, target=target.encode("latin-1"), headers=encoded)
        except h11.LocalProtocolError:
            raise UsageError("The request is not valid HTTP.") from None
        await self._send(request)

    async def send_body(self, data: bytes) -> None:
        await self._send(h11.Data(data))

    async def receive_head(self) -> tuple[int, Headers]:
        await self._send(h11.EndOfMessage())
        while isinstance(event := await self._next(), h11.Response | h11.InformationalResponse):
            if event.status_code == 101 or event.status_code >= 200:
                pairs = event.headers.raw_items()
                return event.status_code, [(n.decode(), v.decode("latin-1")) for n, v in pairs]
        raise ConnectionResetError("it closed the connection")

    async def receive_body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next(), h11.Data):
            yield bytes(event.data)

    @property
    def early_bytes(self) -> bytes:
        """What came right behind an answer of 101."""
        return self._http.trailing_data[0]

    async def _send(self, event: h11.Event) -> None:
        # An application may answer and hang up before it has read the whole request.
        with contextlib.suppress(OSError):
            if data := self._http.send(event):
                await self._stream.write(data)

    async def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._stream.read())
        except h11.RemoteProtocolError as error:
            raise ConnectionError("it hung up, or does not speak plain HTTP") from error
        return event
