"""The kept connection to one host, opened again whenever it is needed and gone."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import asyncssh

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.ssh.channels import LOGIN_COMMAND, Command, Stream
from sky_jupyter.providers.tasks import joined, shared

_START_SECONDS = 60
_CHANNEL: dict[str, Any] = {"encoding": None, "window": 4 << 20, "max_pktsize": 128 << 10}


class _Connected(Protocol):
    @property
    def ssh(self) -> asyncssh.SSHClientConnection: ...


Connection = TypeVar("Connection", bound=_Connected)


class Transport(Generic[Connection]):
    def __init__(self, name: str, connect: Callable[[bool], Awaitable[Connection]]) -> None:
        """`connect` is told whether it may pin a host key that it does not know."""
        self._name, self._connect = name, connect
        # More than one only when sshd's MaxSessions has been reached.
        self._connections: list[Connection] = []
        self._dialing: asyncio.Task[Connection] | None = None
        self._forwards = True

    async def connection(self, *, may_pin: bool = False) -> Connection:
        return next(iter(self._live()), None) or await self._dial(may_pin)

    async def start(
        self,
        argv: Sequence[str],
        folder: str | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Command:
        if any("\0" in word for word in argv):
            raise ProviderError(ErrorKind.INVALID, "An argument cannot hold a NUL character.")
        with self._explained(), contextlib.ExitStack() as on_failure:
            async with asyncio.timeout(_START_SECONDS):
                command = await self._session()
                on_failure.callback(command.kill)
                await command.begin(argv, folder, variables or {})
            on_failure.pop_all()
        return command

    async def forward(self, port: int) -> Stream | None:
        """Return None if this sshd will not. Raises `ConnectionRefusedError` if nothing listens."""
        if not self._forwards:
            return None
        ssh, stream = (await self.connection()).ssh, Stream(self._name)
        with self._explained():
            try:
                await ssh.create_connection(lambda: stream, "127.0.0.1", port, **_CHANNEL)
                return stream
            except asyncssh.ChannelOpenError as error:
                if ssh.is_closed():
                    raise
                self._forwards = error.code != asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED
                if "refused" not in error.reason.lower():
                    return None
        raise ConnectionRefusedError("Connection refused")

    def close(self) -> None:
        if self._dialing:
            self._dialing.cancel()
        for connection in self._connections:
            connection.ssh.abort()

    async def _session(self) -> Command:
        full: list[Connection] = []
        while True:
            untried = [each for each in self._live() if each not in full]
            connection = untried[0] if untried else await self._dial(may_pin=False)
            try:
                _, command = await connection.ssh.create_session(
                    lambda: Command(self._name), LOGIN_COMMAND, request_pty=False, **_CHANNEL
                )
            except asyncssh.ChannelOpenError:
                full.append(connection)
                # sshd allows 10 sessions unless told otherwise, and may be told to allow none.
                if len(full) > 32:
                    raise
            else:
                assert isinstance(command, Command)
                return command

    async def _dial(self, may_pin: bool) -> Connection:
        """Callers share one attempt, so that a dead host costs each of them one wait."""
        if self._dialing is None or self._dialing.done():
            self._dialing = shared(self._open(may_pin))
        return await joined(self._dialing, self._name)

    async def _open(self, may_pin: bool) -> Connection:
        connection = await self._connect(may_pin)
        self._connections = [*self._live(), connection]
        return connection

    def _live(self) -> list[Connection]:
        return [each for each in self._connections if not each.ssh.is_closed()]

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise ProviderError(
                ErrorKind.UNKNOWN_OUTCOME,
                f"The login shell on {self._name} started nothing in {_START_SECONDS} s.",
                fix="Check that its rc files wait for nothing, and that its home is mounted.",
            ) from None
        except (asyncssh.Error, OSError) as error:
            message = f"The connection to {self._name} failed: {str(error).rstrip('.')}."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from error
