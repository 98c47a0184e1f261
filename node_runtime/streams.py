"""A two-way stream of bytes, whatever carries it."""

from __future__ import annotations

import asyncio
import socket
from typing import Protocol

_READ_BYTES = 1 << 20


class ByteStream(Protocol):
    """A broken stream raises `OSError`."""

    async def read(self) -> bytes:
        """Return the next bytes, or none at the end."""

    async def write(self, data: bytes) -> None:
        """Send all of `data`, waiting while the other side is behind."""

    def close(self) -> None: ...


class SocketStream:
    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._loop = asyncio.get_running_loop()

    @classmethod
    async def open(cls, host: str, port: int) -> SocketStream:
        opened = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            opened.setblocking(False)
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(opened, (host, port))
        except BaseException:
            opened.close()
            raise
        return cls(opened)

    async def read(self) -> bytes:
        return await self._loop.sock_recv(self._socket, _READ_BYTES)

    async def write(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._socket, data)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            # A cancelled read leaves the loop watching, and the number is about to be reused.
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket.close()
