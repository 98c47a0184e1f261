"""A listening port that can move, and stays where it was if it cannot."""

from __future__ import annotations

import asyncio
import errno
import os
from collections.abc import Callable

Address = tuple[str, int]


class ListenFailed(Exception):
    """The port is taken or forbidden, or the certificate is unusable."""


class Listener:
    def __init__(self, accept: Callable[[], asyncio.Protocol]) -> None:
        self._accept = accept
        self._server: asyncio.Server | None = None
        self.address: Address | None = None

    async def move(self, address: Address | None) -> None:
        """Connections that were accepted stay open."""
        old = self.address
        if address == old:
            return
        if address is None or (old is not None and old[1] == address[1]):
            # One port cannot be bound on all addresses and on one of them.
            self.close()
        try:
            if address is not None:
                await self._open(address)
        except ListenFailed:
            await self.move(old)
            raise

    async def _open(self, address: Address) -> None:
        host, port = address
        loop = asyncio.get_running_loop()
        try:
            server = await loop.create_server(self._accept, host, port, backlog=4096)
        except OSError as error:
            raise ListenFailed(f"Cannot listen on {host}:{port}: {_why(error)}.") from None
        self.close()
        self._server, self.address = server, address

    def close(self) -> None:
        if self._server is not None:
            self._server.close()
        self._server = self.address = None


def _why(error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return "the port is taken (already in use)"
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
