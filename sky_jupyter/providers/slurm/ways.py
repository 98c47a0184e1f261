"""The way into one allocated node: a tunnel through the login node to its keeper."""

from __future__ import annotations

import asyncio
import contextlib
import signal
from collections.abc import Callable, Sequence

from node_runtime.slurm.messages import Seat
from node_runtime.slurm.tunnel import GREETING, Channel, Tunnel
from sky_jupyter.providers.contract import ErrorKind, ProviderError, RemoteProcess
from sky_jupyter.providers.slurm.site import Site
from sky_jupyter.providers.tasks import joined, shared

_OPEN_SECONDS = 60
_LEAVE_SECONDS = 5
_KILLED = {"code": 128 + signal.SIGKILL, "errors": ""}


class Way:
    def __init__(self, site: Site, job_id: str, seat: Seat, on_loss: Callable[[], None]) -> None:
        self._site, self._job_id, self._seat, self._on_loss = site, job_id, seat, on_loss
        self._where = f"{seat.host} in Slurm job {job_id}"
        self._opening: asyncio.Task[Tunnel] | None = None
        self._carrying: asyncio.Task[None] | None = None
        self._tunnel: Tunnel | None = None

    async def run(self, argv: Sequence[str]) -> RemoteProcess:
        doing = f"start {argv[0]} on"
        return _Process(await self._channel(ErrorKind.INVALID, doing, argv=list(argv)), self._where)

    async def connect(self, port: int) -> Channel:
        return await self._channel(ErrorKind.UNKNOWN_OUTCOME, f"reach port {port} of", port=port)

    def close(self, *, is_killed: bool = False) -> None:
        if self._tunnel and is_killed:
            for channel in list(self._tunnel.channels.values()):
                channel.facts = _KILLED | channel.facts
                channel.close()
        for task in filter(None, (self._opening, self._carrying)):
            task.cancel()

    async def _channel(self, kind: ErrorKind, doing: str, **request: object) -> Channel:
        if self._tunnel is None or not self._tunnel.is_open:
            if self._opening is None or self._opening.done():
                self._opening = shared(self._open())
            self._tunnel = await joined(self._opening, self._where)
        channel = self._tunnel.open(**request)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(channel.close)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_OPEN_SECONDS):
                    await channel.until(lambda: "refusal" in channel.facts)
            if "refusal" not in channel.facts:
                raise _lost(self._where)
            if refusal := channel.facts["refusal"]:
                raise ProviderError(kind, f"Could not {doing} {self._where}: {refusal}.")
            on_failure.pop_all()
        return channel

    async def _open(self) -> Tunnel:
        bridge = *self._seat.program, "bridge", self._seat.socket
        step = await self._site.start(["enter", self._job_id, self._seat.host, *bridge])
        try:
            await self._await_greeting(step)
        except BaseException:
            step.kill()
            self._on_loss()
            raise
        tunnel = Tunnel(step.read, step.write)
        self._carrying = shared(self._carry(tunnel, step))
        return tunnel

    async def _carry(self, tunnel: Tunnel, step: RemoteProcess) -> None:
        try:
            await tunnel.carry()
        finally:
            self._on_loss()
            try:
                # The job cannot end for seconds while a step looks for an srun that was killed.
                await step.close_input()
                await asyncio.wait_for(step.wait(), _LEAVE_SECONDS)
            finally:
                step.kill()

    async def _await_greeting(self, step: RemoteProcess) -> None:
        """A site's prolog may print before it, and nothing comes after it until we ask."""
        output, cause = b"", f"no answer in {_OPEN_SECONDS} s"
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_OPEN_SECONDS):
                while piece := await step.read():
                    output = output[-1000:] + piece
                    if output.endswith(GREETING):
                        return
                code, errors = await step.wait()
                cause = " ".join(errors.split())[-400:] or f"srun exited with {code}"
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"Could not enter {self._where}: {cause}.")


class _Process:
    def __init__(self, channel: Channel, where: str) -> None:
        self._channel, self._where = channel, where

    async def read(self) -> bytes:
        try:
            data = await self._channel.read()
        except OSError:
            raise _lost(self._where) from None
        self._close_if_done()
        return data

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            await self._channel.write(data)

    async def close_input(self) -> None:
        self._channel.end_output()

    async def wait(self) -> tuple[int, str]:
        channel = self._channel
        await channel.until(lambda: "code" in channel.facts)
        if "code" not in channel.facts:
            raise _lost(self._where)
        self._close_if_done()
        return channel.facts["code"], channel.facts["errors"]

    def kill(self) -> None:
        self._channel.facts = _KILLED | self._channel.facts
        self._channel.close()

    def _close_if_done(self) -> None:
        if self._channel.at_end and "code" in self._channel.facts:
            self._channel.close()


def _lost(where: str) -> ProviderError:
    return ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"The way to {where} was lost.")
