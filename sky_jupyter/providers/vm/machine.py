"""The way into one instance, and the wait for it to boot."""

from __future__ import annotations

import asyncio
import importlib
import time
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from node_runtime.streams import ByteStream
from sky_jupyter.providers.contract import (
    ErrorKind,
    ProviderError,
    RemoteProcess,
    Trouble,
    TroubleKind,
)
from sky_jupyter.providers.tasks import shared
from sky_jupyter.providers.vm import guest
from sky_jupyter.providers.vm.keys import Keys, KeysRefused
from sky_jupyter.providers.vm.records import Record, Slot

if TYPE_CHECKING:
    from sky_jupyter.providers.vm.dialing import Connection, Transport

_KNOCK_SECONDS = 0.05
# A boot that takes longer is probably stuck, and gets a knock only now and then.
_EAGER_SECONDS = 600
_RETRY_SECONDS = 2
# OpenSSH 9.8 adds 5 s to a source's penalty for each failed login, and bars one that piles them up.
_AFTER_REFUSAL_SECONDS = 6
# A booting host drops packets, and the kernel would wait ever longer between its own tries.
_BOOTING_SILENCE_SECONDS = 1.5
_SILENCE_SECONDS = 10
_COMMAND_SECONDS = 120
_INSTALL_SECONDS = 480


class Machine:
    def __init__(
        self, record: Record, slot: Slot, keys: Keys, on_change: Callable[[Record], None]
    ) -> None:
        self._record, self._slot, self._keys, self._on_change = record, slot, keys, on_change
        self._id = record.node_id(slot)
        # Why it is not ready.
        self.trouble: Trouble | None = None
        self._was_refused = False
        self._transport: Transport[Connection] | None = None
        self._booting: asyncio.Task[None] | None = None
        self._processes: weakref.WeakSet[RemoteProcess] = weakref.WeakSet()

    def watch_boot(self) -> None:
        if self._booting is None or self._booting.done():
            self._booting = shared(self._until_ready())

    async def run(self, argv: Sequence[str]) -> RemoteProcess:
        transport = await self._way()
        from sky_jupyter.providers.vm.dialing import Process

        process = Process(await transport.start(argv))
        self._processes.add(process)
        return process

    async def connect(self, port: int) -> ByteStream:
        try:
            if stream := await (await self._way()).forward(port):
                return stream
            cause = "its sshd does not forward to it (see AllowTcpForwarding)"
        except OSError as error:
            cause = str(error).rstrip(".")
        message = f"Could not reach port {port} of {self._id}: {cause}."
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)

    async def open_firewall(self) -> None:
        others = (each for each in self._record.slots if each is not self._slot)
        peers = [each.private_ip for each in others if each.private_ip]
        if (peers or self._record.ports) and guest.guest_of(self._record.offer).has_firewall:
            code, said = await self._output(guest.open_firewall(peers, self._record.ports))
            if code:
                raise ProviderError(
                    ErrorKind.INVALID,
                    f"The instance's own firewall could not be opened: {said[-300:]}",
                    fix="Use an image with `sudo`, and with iptables, firewalld or no firewall.",
                )

    def end_commands(self) -> None:
        """They then have an exit code, where losing the power would only cut them off."""
        for process in self._processes:
            process.kill()

    def close(self) -> None:
        if self._booting:
            self._booting.cancel()
        if self._transport:
            self._transport.close()
        self._booting = self._transport = self.trouble = None

    async def _until_ready(self) -> None:
        eager_until = time.monotonic() + _EAGER_SECONDS
        while trouble := await self._try_setting_up():
            is_starting = trouble.kind is TroubleKind.STARTING
            is_news = not is_starting and trouble != self.trouble
            self.trouble = trouble
            if is_news:
                self._on_change(self._record)
            is_eager = is_starting and time.monotonic() < eager_until
            # A knock through a proxy costs a process, and a login at a jump host.
            is_eager &= not self._record.offer.details.get("ssh_proxy_command")
            pause = _KNOCK_SECONDS if is_eager else _RETRY_SECONDS
            await asyncio.sleep(_AFTER_REFUSAL_SECONDS if self._was_refused else pause)
        self.trouble, self._slot.is_ready = None, True
        self._on_change(self._record)

    async def _try_setting_up(self) -> Trouble | None:
        offer, ports = self._record.offer, self._record.ports
        try:
            await (await self._way()).connection()
            await self.open_firewall()
            if guest.has_nvidia(offer) and (
                trouble := guest.driver_trouble(offer, *await self._output(guest.LIST_GPUS))
            ):
                return trouble
            if guest.has_nvidia(offer) and offer.details.get("disable_ecc"):
                await self._disable_ecc()
            if offer.container_image:
                await self._ensure_engine()
        except ProviderError as error:
            self._was_refused = isinstance(error, KeysRefused)
            if error.kind is ErrorKind.UNKNOWN_OUTCOME:
                return Trouble(TroubleKind.STARTING, f"The instance is booting. {error}")
            return Trouble(TroubleKind.INVALID, str(error), error.fix, may_pass=True)
        return None if ports == self._record.ports else await self._try_setting_up()

    async def _disable_ecc(self) -> None:
        code, said = await self._output(guest.DISABLE_ECC)
        if code == guest.REBOOTING:
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, "It reboots to turn ECC off.")
        if code:
            message = f"ECC could not be turned off: {said[-300:]}"
            raise ProviderError(ErrorKind.INVALID, message, fix="Remove nvidia_gpus.disable_ecc.")

    async def _ensure_engine(self) -> None:
        code, said = await self._output(guest.ENSURE_ENGINE, _INSTALL_SECONDS)
        if code:
            raise ProviderError(
                ErrorKind.INVALID,
                f"Its image has no container engine, and none could be installed: {said[-300:]}",
                fix="Boot an image with Docker or Podman, or take `docker:` out of image_id.",
            )
        if not guest.has_nvidia(self._record.offer):
            return
        code, said = await self._output(guest.ENSURE_TOOLKIT, _INSTALL_SECONDS)
        if code:
            raise ProviderError(
                ErrorKind.INVALID,
                "A container needs the NVIDIA Container Toolkit to have GPUs, and that could not "
                f"be set up: {said[-300:]}",
                fix="Boot an image that has it, or take `docker:` out of image_id.",
            )

    async def _output(
        self, argv: Sequence[str], seconds: float = _COMMAND_SECONDS
    ) -> tuple[int, str]:
        process, output = await self.run(argv), b""
        try:
            async with asyncio.timeout(seconds):
                await process.close_input()
                while chunk := await process.read():
                    output += chunk
                code, errors = await process.wait()
        except TimeoutError:
            message = f"A command that sets it up did not end in {seconds} s."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from None
        finally:
            process.kill()
        return code, (output.decode(errors="replace") + errors).strip()

    async def _way(self) -> Transport[Connection]:
        if self._transport is None:
            dialing = await asyncio.to_thread(importlib.import_module, f"{__package__}.dialing")
            self._transport = self._transport or dialing.Transport(self._id, self._dial)
        return self._transport

    async def _dial(self, _may_pin: bool) -> Connection:
        from sky_jupyter.providers.vm.dialing import dial

        slot, keys = self._slot, self._keys
        if not keys.has(self._record.key_id):
            raise ProviderError(
                ErrorKind.INVALID,
                f"The SSH keys of {self._id} came from a {keys.path} that is lost or damaged.",
                fix="Restore that file and restart the broker, or take the cluster down.",
            )
        seconds = _SILENCE_SECONDS if slot.is_ready else _BOOTING_SILENCE_SECONDS
        host_key = keys.host(self._record.host_key_name(slot)).public
        place = str(slot.ssh_host), slot.ssh_port
        return await dial(self._record.offer, *place, keys.login(), host_key, seconds)
