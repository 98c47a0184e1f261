"""A subprocess as a `RemoteProcess`."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence

_READ_BYTES = 1 << 20
_ERROR_TAIL_BYTES = 8192
# How long after its exit to wait for the end of standard error, which a daemon may keep open.
_ERROR_LINGER_SECONDS = 0.25
_STANDARD_ERROR = 2


class _Pipes(asyncio.subprocess.SubprocessStreamProtocol):
    """Unlike `Process.wait`, tells of the exit while the pipes are still open."""

    def __init__(self) -> None:
        super().__init__(_READ_BYTES, asyncio.get_running_loop())
        self.exited = asyncio.Event()
        self.errors_ended = asyncio.Event()
        self.error_tail = b""

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == _STANDARD_ERROR:
            self.error_tail = (self.error_tail + os.fsencode(data))[-_ERROR_TAIL_BYTES:]
        else:
            super().pipe_data_received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd == _STANDARD_ERROR:
            self.errors_ended.set()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


class LocalProcess:
    def __init__(self, transport: asyncio.SubprocessTransport, pipes: _Pipes) -> None:
        assert pipes.stdin is not None
        assert pipes.stdout is not None
        self._transport, self._pipes = transport, pipes
        self._input, self._output = pipes.stdin, pipes.stdout

    @classmethod
    async def start(
        cls, argv: Sequence[str], folder: str, environment: Mapping[str, str]
    ) -> LocalProcess:
        # In a session of its own, so that a signal to the broker's group does not reach it.
        transport, pipes = await asyncio.get_running_loop().subprocess_exec(
            _Pipes, *argv, cwd=folder, env=environment, start_new_session=True
        )
        return cls(transport, pipes)

    async def read(self) -> bytes:
        return await self._output.read(_READ_BYTES)

    async def write(self, data: bytes) -> None:
        # If it has stopped reading, its exit code and its errors say why.
        if not self._input.is_closing():
            with contextlib.suppress(ConnectionError):
                self._input.write(data)
                await self._input.drain()

    async def close_input(self) -> None:
        self._input.close()

    async def wait(self) -> tuple[int, str]:
        await self._pipes.exited.wait()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._pipes.errors_ended.wait(), _ERROR_LINGER_SECONDS)
        code = self._transport.get_returncode()
        assert code is not None
        # As a shell reports a signal, so that all providers agree.
        return 128 - code if code < 0 else code, self._pipes.error_tail.decode(errors="replace")

    def kill(self) -> None:
        if self._transport.get_returncode() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), signal.SIGKILL)
        # Not `transport.close`, which may reap the process before the loop learns its exit code.
        for fd in range(_STANDARD_ERROR + 1):
            if pipe := self._transport.get_pipe_transport(fd):
                pipe.close()
