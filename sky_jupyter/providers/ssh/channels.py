"""SSH channels as a `ByteStream` and a `RemoteProcess`, whatever the account's login shell."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import shlex
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import asyncssh

from sky_jupyter.providers.contract import ErrorKind, ProviderError

# All that the login shell sees, and the same to sh, csh and fish. The rest comes as input.
LOGIN_COMMAND = """exec /bin/sh -c 'read -r line && eval "$line"'"""
_NEWLINE = "'\"${IFS#??}\"'"
_BUFFER_BYTES = 1 << 20
_ERROR_TAIL_BYTES = 8192
# How long after its exit to wait for the end of standard error, which a daemon may keep open.
_ERROR_LINGER_SECONDS = 0.25
_KILLED = 128 + signal.SIGKILL


class Stream(asyncssh.SSHTCPSession[bytes]):
    def __init__(self, host: str) -> None:
        self._host = host
        self._received = bytearray()
        self._changed = asyncio.Event()
        self._may_write = True
        self._at_end = self._is_closed = False
        self._loss: str | None = None

    def connection_made(self, chan: Any) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._received += data
        if len(self._received) > _BUFFER_BYTES:
            self._channel.pause_reading()
        self._changed.set()

    def eof_received(self) -> bool:
        self._at_end = True
        self._changed.set()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if not (self._at_end or self._is_closed):
            self._loss = f"The connection to {self._host} was lost."
        self._at_end = self._is_closed = True
        self._changed.set()

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._changed.set()

    async def read(self) -> bytes:
        await self._until(lambda: self._received or self._at_end)
        data, self._received = bytes(self._received), bytearray()
        if not data and self._loss:
            raise ConnectionResetError(self._loss)
        if not self._is_closed:
            self._channel.resume_reading()
        return data

    async def write(self, data: bytes) -> None:
        if self._is_closed:
            raise BrokenPipeError(f"The connection to {self._host} is closed.")
        self._channel.write(data)
        await self._until(lambda: self._may_write or self._is_closed)
        if self._loss:
            raise ConnectionResetError(self._loss)

    def close(self) -> None:
        if not self._is_closed:
            self._at_end = self._is_closed = True
            self._channel.close()
            self._changed.set()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()


class Command(Stream, asyncssh.SSHClientSession[bytes]):
    """A session. As a stream it raises `OSError`; `Process` is its face to the contract."""

    def __init__(self, host: str) -> None:
        super().__init__(host)
        self._errors = b""
        self._exit_code: int | None = None
        # What comes before this on either output is the login's noise.
        self._mark = f"sky-jupyter-{secrets.token_hex(8)}"

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if datatype is None:
            super().data_received(data, datatype)
        else:
            errors = (self._errors + data).rpartition(self._mark.encode())[2]
            self._errors = errors[-_ERROR_TAIL_BYTES:]

    def exit_status_received(self, status: int) -> None:
        self._exit_code = status
        self._changed.set()

    def exit_signal_received(self, signal: str, core_dumped: bool, msg: str, lang: str) -> None:
        self.exit_status_received(128 + _signal_number(signal))

    async def begin(
        self, argv: Sequence[str], folder: str | None, variables: Mapping[str, str]
    ) -> None:
        """Return once the command has started, or raise with what the host said instead."""
        with contextlib.suppress(OSError):
            await self.write(_script(argv, folder, variables, self._mark))
        if not await self.skip(self._mark.encode()):
            code, errors = await self.wait()
            said = " ".join((self._received.decode(errors="replace") + errors).split())[-400:]
            cause = said or f"its shell exited with {code}"
            raise ProviderError(
                ErrorKind.INVALID,
                f"{self._host} did not start the command: {cause}",
                fix="Check that the account has a shell, and that its rc files read no input.",
            )

    async def skip(self, mark: bytes) -> bool:
        """Drop the output up to and including `mark`. Return False if it ends without."""
        await self._until(lambda: self._skip_noise(mark) or self._at_end)
        if found := mark in self._received:
            del self._received[: self._received.index(mark) + len(mark)]
        return found

    def close_input(self) -> None:
        with contextlib.suppress(OSError):
            self._channel.write_eof()

    async def wait(self) -> tuple[int, str]:
        await self._until(lambda: self._exit_code is not None or self._is_closed)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._until(lambda: self._at_end), _ERROR_LINGER_SECONDS)
        if self._exit_code is None:
            raise ConnectionResetError(f"The connection to {self._host} was lost.")
        return self._exit_code, self._errors.decode(errors="replace")

    def kill(self) -> None:
        if self._exit_code is None and not self._is_closed:
            with contextlib.suppress(OSError):
                self._channel.kill()
            self._exit_code = _KILLED
        self.close()

    def _skip_noise(self, mark: bytes) -> bool:
        if mark in self._received:
            return True
        if len(self._received) > _BUFFER_BYTES:
            del self._received[:-_ERROR_TAIL_BYTES]
            self._channel.resume_reading()
        return False


class Process:
    def __init__(self, command: Command) -> None:
        self._command = command

    async def read(self) -> bytes:
        try:
            return await self._command.read()
        except OSError as error:
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, str(error)) from error

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            await self._command.write(data)

    async def close_input(self) -> None:
        self._command.close_input()

    async def wait(self) -> tuple[int, str]:
        try:
            return await self._command.wait()
        except OSError as error:
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, str(error)) from error

    def kill(self) -> None:
        self._command.kill()


def _script(
    argv: Sequence[str], folder: str | None, variables: Mapping[str, str], mark: str
) -> bytes:
    """One line of sh. The mark comes from a new process, which already shows the variables."""
    announce = f'printf {mark}; printf {mark} >&2; exec "$@"'
    steps = [
        f"cd {shlex.quote(folder)}" if folder else "cd",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        shlex.join(["exec", "/bin/sh", "-c", announce, "sh", *argv]),
    ]
    return (" && ".join(steps).replace("\n", _NEWLINE) + "\n").encode(errors="surrogateescape")


def _signal_number(name: str) -> int:
    return getattr(signal, f"SIG{name}", 0)
