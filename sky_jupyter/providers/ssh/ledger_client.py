"""The broker's end of `node_runtime.host.service`."""

from __future__ import annotations

import asyncio
import itertools
import json
from collections.abc import AsyncIterator
from typing import Any

from node_runtime.host.identity import HostIdentity
from node_runtime.wire import from_json, to_json
from sky_jupyter.providers.contract import ErrorKind, ProviderError, RemoteProcess
from sky_jupyter.providers.tasks import shared

_GREETING_SECONDS = 60
# A dead link is found sooner, by keepalives. This is for a host whose disk hangs.
_CALL_SECONDS = 180


class LedgerClient:
    identity: HostIdentity

    def __init__(self, host: str, process: RemoteProcess, runtime: list[str]) -> None:
        self.runtime = runtime
        self._host, self._process = host, process
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    async def greet(self) -> None:
        messages = self._messages()
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                self.identity = from_json(HostIdentity, await anext(messages))
        except BaseException as error:
            self._process.kill()
            if isinstance(error, TimeoutError):
                raise self._silent(_GREETING_SECONDS) from None
            raise
        self._listening = shared(self._listen(messages))

    @property
    def is_open(self) -> bool:
        return not self._listening.done()

    async def call(self, name: str, folder: str, *args: object) -> Any:
        number = next(self._ids)
        request = {"id": number, "call": name, "folder": folder, "args": args}
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            await self._process.write(json.dumps(request, default=to_json).encode() + b"\n")
            await asyncio.wait(
                [answer, self._listening], timeout=_CALL_SECONDS, return_when="FIRST_COMPLETED"
            )
        finally:
            del self._waiting[number]
        if not answer.done():
            raise self._silent(_CALL_SECONDS) if self.is_open else self._listening.result()
        if error := answer.result().get("error"):
            message = f"On {self._host}: {error['message']}"
            raise ProviderError(ErrorKind(error["fault"]), message, fix=error["fix"])
        return answer.result()["result"]

    async def _listen(self, messages: AsyncIterator[Any]) -> ProviderError:
        try:
            while True:
                message = await anext(messages)
                if answer := self._waiting.get(message["id"]):
                    answer.set_result(message)
        except ProviderError as error:
            return error
        finally:
            self._process.kill()

    async def _messages(self) -> AsyncIterator[Any]:
        rest = b""
        while piece := await self._process.read():
            *lines, rest = (rest + piece).split(b"\n")
            for line in lines:
                # A site's customisation of Python may print too.
                if line.startswith(b'{"'):
                    yield json.loads(line)
        code, errors = await self._process.wait()
        cause = errors.strip().rpartition("\n")[2] or f"it exited with {code}"
        raise ProviderError(
            ErrorKind.UNKNOWN_OUTCOME, f"The runtime on {self._host} ended: {cause}"
        )

    def _silent(self, seconds: int) -> ProviderError:
        return ProviderError(
            ErrorKind.UNKNOWN_OUTCOME,
            f"The runtime on {self._host} did not answer in {seconds} s.",
            fix="Check the host's load, and the disk that its home is on.",
        )
