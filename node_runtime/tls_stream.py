"""The client's side of TLS over any byte stream, with a deadline on every wait."""

from __future__ import annotations

import asyncio
import contextlib
import ssl
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

from node_runtime.streams import ByteStream

T = TypeVar("T")

_RECORD_BYTES = 1 << 14
# The deadline applies to each slice, so a large upload on a slow link is not taken for a stall.
_SLICE_BYTES = 1 << 18


class TlsStream:
    """Used by one task at a time. Failures are `OSError`, and a stall is `TimeoutError`."""

    def __init__(self, context: ssl.SSLContext, server_name: str, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=server_name)
        self._stream: ByteStream | None = None
        self._waiter: asyncio.Task[object] | None = None
        self._failure: OSError | None = None

    async def open(self, connect: Callable[[], Awaitable[ByteStream]]) -> None:
        self._stream = await self._wait(connect)
        while True:
            try:
                # Our last handshake message stays buffered, and leaves with the first request.
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._flush()
            if not await self._fill():
                raise ConnectionResetError("the connection closed during the TLS handshake")

    async def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[self._tls.write(view[:_SLICE_BYTES]) :]
            if not view or self._outgoing.pending >= _SLICE_BYTES:
                await self._flush()

    async def read(self) -> bytes:
        """Return all that can be decrypted now, or nothing at the end of the stream."""
        records = []
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                while record := self._tls.read(_RECORD_BYTES):
                    records.append(record)
                break
            if records or not await self._fill():
                break
        return b"".join(records)

    def close(self) -> None:
        """Close the stream, and fail the call that waits on it."""
        self._fail(ConnectionAbortedError("the connection was closed on this side"))
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    async def _fill(self) -> bool:
        data = await self._wait(self._open_stream().read)
        self._incoming.write(data)
        return bool(data)

    async def _flush(self) -> None:
        if data := self._outgoing.read():
            await self._wait(lambda: self._open_stream().write(data))

    def _open_stream(self) -> ByteStream:
        if self._stream is None:
            raise ConnectionAbortedError("the connection was closed on this side")
        return self._stream

    async def _wait(self, operation: Callable[[], Awaitable[T]]) -> T:
        # Before Python 3.12, `asyncio.wait_for` can swallow the caller's own cancellation.
        task = self._waiter = asyncio.current_task()
        timer = asyncio.get_running_loop().call_later(self.timeout_seconds, self._time_out)
        try:
            return await operation()
        except asyncio.CancelledError:
            if self._failure is None or _is_cancelled_by_another(task):
                raise
            raise self._failure from None
        finally:
            timer.cancel()
            self._waiter = None

    def _time_out(self) -> None:
        self._fail(TimeoutError(f"nothing arrived for {self.timeout_seconds:g} s"))

    def _fail(self, failure: OSError) -> None:
        if self._waiter is not None and self._failure is None:
            self._failure = failure
            self._waiter.cancel()


def _is_cancelled_by_another(task: asyncio.Task[object] | None) -> bool:
    if sys.version_info >= (3, 11):
        return task is not None and task.uncancel() > 0
    return False
