"""One open shell or connection: its bytes in both directions, each delivered once."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Callable

from node_runtime.frames import frame_head
from node_runtime.reach.endpoints import Endpoint, set_size
from node_runtime.reach.messages import POLL_SECONDS, Size

# Past this much in either direction, the faster side waits.
_BUFFER_BYTES = 2 << 20
_READ_BYTES = 1 << 18
_HANG_UP_GRACE_SECONDS = 5


class Session:
    def __init__(self, endpoint: Endpoint) -> None:
        self._loop = asyncio.get_running_loop()
        self._endpoint = endpoint
        self._waiters: set[asyncio.Future[None]] = set()
        self._input: int | None = endpoint.input
        self._unwritten = bytearray()
        self._input_number = -1
        self._input_has_ended = False
        self._unsent = bytearray()
        self._batch, self._batch_number = b"", -1
        self._exit_code: int | None = None if endpoint.process else 0
        for descriptor in (endpoint.input, *endpoint.outputs):
            os.set_blocking(descriptor, False)
        self._watch_outputs()
        if endpoint.process:
            self._exit = asyncio.ensure_future(self._await_exit(endpoint.process))

    async def take_input(self, number: int, data: bytes) -> bool:
        """Return False if there is no room yet. No data is the end of the input."""
        if not await self._until(lambda: len(self._unwritten) < _BUFFER_BYTES):
            return False
        if number > self._input_number:
            self._input_number = number
            self._input_has_ended = not data
            self._unwritten += data
            self._write()
        return True

    async def output(self, number: int) -> bytes:
        """Return that batch of frames, or nothing yet. Asking for one lets go of the last."""
        await self._until(lambda: bool(number <= self._batch_number or self._unsent or self._over))
        if number > self._batch_number and (self._unsent or self._over):
            ending = frame_head({"exit": self._exit_code}) if self._over else b""
            self._batch, self._batch_number = bytes(self._unsent) + ending, number
            self._unsent.clear()
            self._watch_outputs()
        return self._batch if number == self._batch_number else b""

    def resize(self, size: Size) -> None:
        if self._endpoint.is_terminal and self._input is not None:
            set_size(self._input, size)

    def close(self) -> None:
        """Hang up. What a finished shell left in the background goes on."""
        self._signal(signal.SIGHUP)
        self._signal(signal.SIGCONT)
        self._loop.call_later(_HANG_UP_GRACE_SECONDS, self._signal, signal.SIGKILL)
        self._close_input()
        for descriptor in list(self._endpoint.outputs):
            self._close_output(descriptor)

    @property
    def _over(self) -> bool:
        return self._exit_code is not None and not self._endpoint.outputs

    def _signal(self, number: int) -> None:
        if (process := self._endpoint.process) and process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, number)

    async def _await_exit(self, process: asyncio.subprocess.Process) -> None:
        code = await process.wait()
        self._exit_code = code if code >= 0 else 128 - code
        if self._endpoint.is_terminal:
            # A background process may hold the terminal open for ever.
            for descriptor in list(self._endpoint.outputs):
                while len(self._unsent) < 2 * _BUFFER_BYTES and self._read(descriptor):
                    pass
                self._close_output(descriptor)
        self._notify()

    def _watch_outputs(self) -> None:
        for descriptor in self._endpoint.outputs:
            self._loop.add_reader(descriptor, self._read, descriptor)

    def _read(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._close_output(descriptor)
            return False
        self._unsent += frame_head({"fd": self._endpoint.outputs[descriptor]}, len(data)) + data
        if len(self._unsent) >= _BUFFER_BYTES:
            self._loop.remove_reader(descriptor)
        self._notify()
        return True

    def _write(self) -> None:
        if self._input is None:
            self._unwritten.clear()
            return
        try:
            if self._unwritten:
                del self._unwritten[: os.write(self._input, self._unwritten)]
        except BlockingIOError:
            pass
        except OSError:
            self._close_input()
            return
        if self._unwritten:
            self._loop.add_writer(self._input, self._write)
        elif self._input_has_ended and not self._endpoint.is_terminal:
            self._close_input()
        else:
            self._loop.remove_writer(self._input)
        self._notify()

    def _close_input(self) -> None:
        descriptor, self._input = self._input, None
        self._unwritten.clear()
        self._notify()
        if descriptor is None:
            return
        self._loop.remove_writer(descriptor)
        if self._endpoint.process:
            os.close(descriptor)
        else:
            with contextlib.suppress(OSError), socket.socket(fileno=descriptor) as connection:
                connection.shutdown(socket.SHUT_WR)

    def _close_output(self, descriptor: int) -> None:
        if self._endpoint.outputs.pop(descriptor, None):
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
            self._notify()

    async def _until(self, condition: Callable[[], bool]) -> bool:
        deadline = self._loop.time() + POLL_SECONDS
        while not condition() and (left := deadline - self._loop.time()) > 0:
            waiter = self._loop.create_future()
            self._waiters.add(waiter)
            await asyncio.wait([waiter], timeout=left)
            self._waiters.discard(waiter)
        return condition()

    def _notify(self) -> None:
        while self._waiters:
            self._waiters.pop().set_result(None)
