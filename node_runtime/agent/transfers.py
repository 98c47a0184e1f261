"""Runs the file receiver's blocking operations, one at a time."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import typing
from pathlib import Path

from node_runtime.errors import AgentRefused

if typing.TYPE_CHECKING:
    from node_runtime.files.receiver import Receiver


class Transfers:
    def __init__(self, home: Path, *, shared_host: bool) -> None:
        self._home = home
        self._shared_host = shared_host
        self._worker = concurrent.futures.ThreadPoolExecutor(1, "transfers")

    async def perform(self, operation: str, body: bytes) -> bytes:
        return await asyncio.wrap_future(self._worker.submit(self._perform, operation, body))

    @functools.cached_property
    def _receiver(self) -> Receiver:
        from node_runtime.files.receiver import Receiver

        return Receiver(self._home, self._shared_host)

    def _perform(self, operation: str, body: bytes) -> bytes:
        from node_runtime.files.errors import TransferError

        try:
            answer: bytes = getattr(self._receiver, operation)(body)
        except TransferError as error:
            raise AgentRefused(400, str(error)) from error
        return answer
