"""A whole provider, for any `Cloud`."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence

from node_runtime.streams import ByteStream
from sky_jupyter.providers.contract import (
    Account,
    Caller,
    Capability,
    Endpoint,
    ErrorKind,
    Leftover,
    Node,
    NodeRequest,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    RemoteProcess,
    Tags,
)
from sky_jupyter.providers.limits import refuse_beyond
from sky_jupyter.providers.tasks import on_all
from sky_jupyter.providers.vm.cloud import Cloud
from sky_jupyter.providers.vm.keys import Keys
from sky_jupyter.providers.vm.leftovers import Leftovers
from sky_jupyter.providers.vm.machine import Machine
from sky_jupyter.providers.vm.making import Maker
from sky_jupyter.providers.vm.records import Record, Records, Slot, identify
from sky_jupyter.providers.vm.tracking import Tracker
from sky_jupyter.spec import Resources

_UNMAPPED = "The cloud has not mapped this port."


class VmProvider:
    def __init__(self, context: ProviderContext, cloud: Cloud) -> None:
        self.name, self.capabilities, self._cloud = cloud.name, cloud.capabilities, cloud
        keys, records = Keys(context.folder / "ssh-secret"), Records(context.folder / "launches")
        self._records = records
        self._tracker = Tracker(cloud, records, keys, context.on_change)
        self._maker = Maker(cloud, records, keys, self._tracker)
        self._leftovers = Leftovers(cloud, records, keys, context.folder / "settings.json")

    async def check(self, caller: Caller) -> Account:
        account = await self._cloud.check(caller)
        self._leftovers.remember(caller)
        return account

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        refuse_beyond(self, wanted, count)
        offers = await self._cloud.offers(wanted, count, caller)
        self._leftovers.remember(caller)
        return offers

    async def create(self, request: NodeRequest, token: str) -> list[Node]:
        return await self._maker.create(request, token)

    async def list_nodes(self, tags: Tags) -> list[Node]:
        found = await on_all(map(self._nodes_of, await self._matching(tags)))
        return sorted((node for nodes in found for node in nodes), key=lambda node: node.rank)

    async def glance(self, tags: Tags) -> dict[str, NodeState]:
        return await self._tracker.glance(self._records.matching(tags))

    async def stop(self, nodes: Sequence[Node]) -> None:
        await self._for_each_launch(nodes, self._stop)

    async def start(self, nodes: Sequence[Node]) -> None:
        try:
            await self._for_each_launch(nodes, self._start)
        except ProviderError as error:
            # Half a cluster would bill, and could do no work.
            if error.kind not in (ErrorKind.UNKNOWN_OUTCOME, ErrorKind.THROTTLED):
                with contextlib.suppress(ProviderError):
                    await self.stop([node for node in nodes if node.state is NodeState.STOPPED])
            raise

    async def terminate(self, nodes: Sequence[Node]) -> None:
        await self._for_each_launch(nodes, self._tracker.terminate)

    async def open_ports(self, nodes: Sequence[Node], ports: Sequence[int]) -> None:
        async def open_them(record: Record, slots: list[Slot]) -> None:
            if Capability.PORTS_AT_LAUNCH in self.capabilities:
                # The cloud refuses a new one, which must then not be recorded as open.
                if new := sorted(set(ports) - set(record.ports)):
                    await self._cloud.open_ports(record.offer, record.tags, new)
                return
            record.ports = sorted({*record.ports, *ports})
            self._records.save(record)
            await self._cloud.open_ports(record.offer, record.tags, record.ports)
            # The others open theirs when they have booted.
            ready = (self._tracker.machine(record, slot) for slot in slots if slot.is_ready)
            await on_all(machine.open_firewall() for machine in ready)

        await self._for_each_launch(nodes, open_them)

    async def endpoints(self, head: Node, ports: Sequence[int]) -> dict[int, Endpoint]:
        slot = (await self._require(head))[1]
        if slot.endpoints is not None:
            mapped = ((port, slot.endpoints.get(str(port))) for port in ports)
            return {port: Endpoint(at, note=None if at else _UNMAPPED) for port, at in mapped}
        if not (host := slot.ssh_host):
            return {port: Endpoint(None, note="The instance has no address.") for port in ports}
        shown = f"[{host}]" if ":" in host else host
        return {port: Endpoint(f"{shown}:{port}", host == slot.private_ip) for port in ports}

    async def run(self, node: Node, argv: Sequence[str]) -> RemoteProcess:
        return await (await self._running(node)).run(argv)

    async def connect(self, node: Node, port: int) -> ByteStream:
        return await (await self._running(node)).connect(port)

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        self._leftovers.remember(caller)
        return await self._leftovers.listing(caller)

    async def remove_leftovers(self, leftovers: Sequence[Leftover], caller: Caller) -> None:
        # Instances go first: they are what bills, and the rest may be in use until they are gone.
        instances = [each for each in leftovers if identify(each.tags)]
        await on_all(self._cloud.remove_leftover(each, caller) for each in instances or leftovers)

    async def close(self) -> None:
        self._tracker.close()
        await self._cloud.close()

    async def _matching(self, tags: Tags) -> list[Record]:
        if not self._records.matching(tags):
            await self._leftovers.recover(tags)
        return self._records.matching(tags)

    async def _nodes_of(self, record: Record) -> list[Node]:
        async with self._tracker.locks[record.id]:
            return await self._tracker.nodes(self._records.by_id[record.id])

    async def _stop(self, record: Record, slots: list[Slot]) -> None:
        for slot in slots:
            self._tracker.let_go(record, slot)
        self._records.save_if_possible(record)
        ids = [slot.instance_id for slot in slots if slot.instance_id and slot.may_exist]
        await on_all(self._cloud.stop(record.offer, each) for each in ids)

    async def _start(self, record: Record, slots: list[Slot]) -> None:
        if lost := [slot for slot in slots if slot.is_doomed or not slot.may_exist]:
            message = f"{record.node_id(lost[0])} was terminated, so it cannot start."
            raise ProviderError(ErrorKind.INVALID, message)
        ids = [slot.instance_id for slot in slots if slot.instance_id]
        await on_all(self._cloud.start(record.offer, each) for each in ids)

    async def _for_each_launch(
        self, nodes: Sequence[Node], act: Callable[[Record, list[Slot]], Awaitable[None]]
    ) -> None:
        async def locked(name: str, slots: list[Slot]) -> None:
            async with self._tracker.locks[name]:
                await act(self._records.by_id[name], slots)

        launches: dict[str, list[Slot]] = {}
        for node in nodes:
            if found := await self._locate(node):
                launches.setdefault(found[0].id, []).append(found[1])
        await on_all(locked(*each) for each in launches.items())

    async def _locate(self, node: Node) -> tuple[Record, Slot] | None:
        if node.details["launch"] not in self._records.by_id:
            await self._leftovers.recover({})
        record = self._records.by_id.get(node.details["launch"])
        return (
            (record, record.slots[node.rank]) if record and node.rank < len(record.slots) else None
        )

    async def _require(self, node: Node) -> tuple[Record, Slot]:
        found = await self._locate(node)
        if found is None or found[1].is_doomed or found[1].is_gone:
            raise ProviderError(ErrorKind.INVALID, f"The node {node.id} is gone.")
        return found

    async def _running(self, node: Node) -> Machine:
        record, slot = await self._require(node)
        if not slot.is_ready:
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"The node {node.id} is not running.")
        return self._tracker.machine(record, slot)
