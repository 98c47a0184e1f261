"""An SSH server whose channels are shells and connections on one node."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any

import asyncssh

from node_runtime.reach.messages import STDERR, Opening, Size
from sky_jupyter.client.shell import INPUT_BYTES, Shell
from sky_jupyter.errors import SkyError

# What ssh itself exits with when the fault is not the command's.
_EXIT_FAILED = 255


class Bridge(asyncssh.SSHServer):
    def __init__(self, make_shell: Callable[[Opening], Shell]) -> None:
        self.make_shell = make_shell
        self._threads: list[threading.Thread] = []

    def start_thread(self, work: Callable[[], None]) -> None:
        # One each, as a pool would limit how many channels can be open.
        self._threads = [each for each in self._threads if each.is_alive()]
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    async def finished(self) -> None:
        """Wait until every shell of a closed connection is hung up."""
        while self._threads:
            await asyncio.to_thread(self._threads.pop().join)

    def begin_auth(self, username: str) -> bool:
        # It listens nowhere. The ssh that started it has the user's rights, and so has it.
        return False

    def session_requested(self) -> Any:
        return _ShellChannel(self)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Any:
        return self._connect(Opening(host=dest_host, port=dest_port))

    def unix_connection_requested(self, dest_path: str) -> Any:
        return self._connect(Opening(socket_path=dest_path))

    async def _connect(self, opening: Opening) -> _SocketChannel:
        shell = self.make_shell(opening)
        try:
            await asyncio.to_thread(shell.open)
        except SkyError as error:
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, error.message) from None
        return _SocketChannel(self, shell)


class _Channel(abc.ABC):
    """Joins asyncssh's callbacks to a Shell's threads. Each waits while the other is behind."""

    def __init__(self, bridge: Bridge, shell: Shell | None = None) -> None:
        self._bridge = bridge
        self._shell = shell
        self._loop = asyncio.get_running_loop()
        self._channel: Any = None
        self._received = bytearray()
        self._input_has_ended = False
        self._has_input = asyncio.Event()
        self._has_room = asyncio.Event()
        self._has_room.set()

    def connection_made(self, chan: Any) -> None:
        self._channel = chan

    def session_started(self) -> None:
        self._bridge.start_thread(self._serve)

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._received += data
        self._has_input.set()
        if len(self._received) >= INPUT_BYTES:
            self._channel.pause_reading()

    def eof_received(self) -> bool:
        self._input_has_ended = True
        self._has_input.set()
        return True

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.eof_received()
        self.resume_writing()
        if self._shell:
            self._bridge.start_thread(self._shell.close)

    @abc.abstractmethod
    def _serve(self) -> None:
        """Run the shell to its end, on a thread of its own."""

    def _read(self) -> bytes:
        return asyncio.run_coroutine_threadsafe(self._take(), self._loop).result()

    def _write(self, stream: int, data: bytes) -> None:
        asyncio.run_coroutine_threadsafe(self._give(stream, data), self._loop).result()

    async def _take(self) -> bytes:
        while not self._received and not self._input_has_ended:
            self._has_input.clear()
            await self._has_input.wait()
        data = bytes(self._received)
        self._received.clear()
        self._channel.resume_reading()
        return data

    async def _give(self, stream: int, data: bytes) -> None:
        await self._has_room.wait()
        with contextlib.suppress(BrokenPipeError):
            self._channel.write(data, asyncssh.EXTENDED_DATA_STDERR if stream == STDERR else None)


class _SocketChannel(_Channel, asyncssh.SSHTCPSession[bytes], asyncssh.SSHUNIXSession[bytes]):
    def _serve(self) -> None:
        assert self._shell
        with contextlib.suppress(SkyError):
            self._shell.run(self._read, self._write)
        self._loop.call_soon_threadsafe(self._channel.close)


class _ShellChannel(_Channel, asyncssh.SSHServerSession[bytes]):
    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self._shell:
            self._shell.resize(Size(width, height))

    def session_started(self) -> None:
        channel = self._channel
        variables, size = dict(channel.get_environment()), None
        if (terminal := channel.get_terminal_type()) is not None:
            variables["TERM"], size = terminal, Size(*channel.get_terminal_size()[:2])
        is_sftp = channel.get_subsystem() is not None
        opening = Opening(channel.get_command(), size, variables, sftp=is_sftp)
        self._shell = self._bridge.make_shell(opening)
        super().session_started()

    def _serve(self) -> None:
        assert self._shell
        try:
            self._shell.open()
            code = self._shell.run(self._read, self._write)
        except SkyError as error:
            self._write(STDERR, f"{error}\n".encode(errors="replace"))
            code = _EXIT_FAILED
        self._loop.call_soon_threadsafe(self._channel.exit, code)
