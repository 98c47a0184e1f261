"""One machine of a pool: its runtime, its ledger, and the two ways into its nodes."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from node_runtime.host.relay import CONNECTED
from node_runtime.streams import ByteStream
from sky_jupyter.providers.contract import ErrorKind, InstallRuntime, ProviderError, RemoteProcess
from sky_jupyter.providers.ssh.ledger_client import LedgerClient
from sky_jupyter.providers.ssh.login import Desk, Login, Settings
from sky_jupyter.providers.tasks import joined, shared

if TYPE_CHECKING:
    from sky_jupyter.providers.ssh.dialer import Connection, Dialer
    from sky_jupyter.providers.ssh.transport import Transport


class Hosts:
    """The hosts in use. asyncssh is slow to import, so it waits until one is."""

    def __init__(self, pins: Path, install_runtime: InstallRuntime | None) -> None:
        self._pins, self._install_runtime = pins, install_runtime
        self._hosts: dict[tuple[Login, str], Host] = {}
        self._dialer: Dialer | None = None

    def get(self, login: Login, desk: Desk) -> Host:
        key = login, desk.home
        if key not in self._hosts:
            self._hosts[key] = Host(login, desk, self._transport, self._install_runtime)
        self._hosts[key].desk = desk
        return self._hosts[key]

    def keep_only(self, wanted: Callable[[Login], bool]) -> None:
        for key in [key for key in self._hosts if not wanted(key[0])]:
            self._hosts.pop(key).close()
        if self._dialer and not self._hosts:
            self._dialer.close()

    def _transport(self, host: Host) -> Transport[Connection]:
        from sky_jupyter.providers.ssh.dialer import Dialer
        from sky_jupyter.providers.ssh.transport import Transport

        dialer = self._dialer = self._dialer or Dialer(self._pins)
        return Transport(host.name, lambda may_pin: dialer.open(host.login, host.desk, may_pin))


class Host:
    def __init__(
        self,
        login: Login,
        desk: Desk,
        make_transport: Callable[[Host], Transport[Connection]],
        install_runtime: InstallRuntime | None,
    ) -> None:
        self.login, self.desk, self.name = login, desk, login.name
        # It was slow to answer or silent last time, so launches do not wait long for it.
        self.is_suspect = False
        self._make_transport, self._install_runtime = make_transport, install_runtime
        self._transport: Transport[Connection] | None = None
        self._opening: asyncio.Task[LedgerClient] | None = None

    async def introduce(self, *, may_pin: bool) -> list[str]:
        """Connect, and describe the keys on the way that only our own pins vouch for."""
        return (await (await self._way()).connection(may_pin=may_pin)).pinned_keys

    async def settings(self) -> Settings:
        """Those that the open connection was made with."""
        return (await (await self._way()).connection()).settings

    async def ledger(self) -> LedgerClient:
        if self._opening is None or _is_spent(self._opening):
            self._opening = shared(self._open_ledger())
        return await joined(self._opening, self.name)

    async def call(self, name: str, folder: str, *args: object) -> Any:
        ledger = await self.ledger()
        try:
            return await ledger.call(name, folder, *args)
        except ProviderError:
            if ledger.is_open:
                raise
        # The link may have died long before, unnoticed. Every call can be repeated.
        return await (await self.ledger()).call(name, folder, *args)

    async def run(
        self,
        argv: Sequence[str],
        folder: str | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> RemoteProcess:
        transport = await self._way()
        from sky_jupyter.providers.ssh.channels import Process

        return Process(await transport.start(argv, folder, variables))

    async def connect(self, port: int) -> ByteStream:
        transport = await self._way()
        try:
            return await transport.forward(port) or await self._relay(transport, port)
        except OSError as error:
            message = f"Could not reach port {port} of {self.name}: {str(error).rstrip('.')}."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from error

    def close(self) -> None:
        if self._opening:
            self._opening.cancel()
        if self._transport:
            self._transport.close()

    async def _relay(self, transport: Transport[Connection], port: int) -> ByteStream:
        service = _service((await self.ledger()).runtime)
        command = await transport.start([*service, "relay", str(port)])
        try:
            if not await command.skip(CONNECTED):
                raise ConnectionRefusedError((await command.wait())[1].strip())
        except BaseException:
            command.kill()
            raise
        return command

    async def _open_ledger(self) -> LedgerClient:
        if self._install_runtime is None:
            message = "The ssh provider needs `install_runtime` in its context."
            raise ProviderError(ErrorKind.INVALID, message)
        runtime = await self._install_runtime(self.run, self.name)
        ledger = LedgerClient(self.name, await self.run(_service(runtime)), runtime)
        await ledger.greet()
        return ledger

    async def _way(self) -> Transport[Connection]:
        if self._transport is None:
            await asyncio.to_thread(importlib.import_module, "sky_jupyter.providers.ssh.transport")
            self._transport = self._transport or self._make_transport(self)
        return self._transport


def _is_spent(opening: asyncio.Task[LedgerClient]) -> bool:
    if not opening.done():
        return False
    return opening.cancelled() or bool(opening.exception()) or not opening.result().is_open


def _service(runtime: list[str]) -> list[str]:
    return [*runtime[:-1], "node_runtime.host"]
