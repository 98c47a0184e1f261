"""What has become of a launch's instances, by its record and by the cloud's word."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from sky_jupyter.providers.contract import (
    ErrorKind,
    Node,
    NodeState,
    ProviderError,
    Tags,
    Trouble,
    TroubleKind,
)
from sky_jupyter.providers.tasks import combined, on_all, outcome
from sky_jupyter.providers.vm import guest
from sky_jupyter.providers.vm.cloud import Cloud, Instance
from sky_jupyter.providers.vm.keys import Keys
from sky_jupyter.providers.vm.listings import Listings
from sky_jupyter.providers.vm.machine import Machine
from sky_jupyter.providers.vm.records import Record, Records, Slot, identify

# How long an instance may stay unlisted: one that the cloud accepted, and one that it may have.
LAG_SECONDS = 600
DOUBT_SECONDS = 180
# Before a launch that may have worked is repeated, where the cloud takes no token.
RELAUNCH_SECONDS = 30
_UNLISTED = Trouble(TroubleKind.STARTING, "The cloud does not list the instance yet.")
_BOOTING = Trouble(TroubleKind.STARTING, "The instance is booting.")
_PROVISIONING = Trouble(TroubleKind.STARTING, "The cloud is starting the instance.")
STILLBORN = Trouble(
    TroubleKind.NO_ROOM, "The cloud accepted the instance, and ended it before it ran."
)
_RECLAIMED = Trouble(
    TroubleKind.TAKEN_AWAY,
    "The spot instance was reclaimed.",
    "Launch again, without `use_spot` if it must not be interrupted.",
)


class Tracker:
    def __init__(
        self, cloud: Cloud, records: Records, keys: Keys, on_change: Callable[[Tags], None] | None
    ) -> None:
        self._cloud, self._records, self._keys, self._on_change = cloud, records, keys, on_change
        self._listings = Listings(cloud)
        self._machines: dict[str, Machine] = {}
        # By launch. Whoever asks the cloud about one, or changes it, holds its lock.
        self.locks: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    def machine(self, record: Record, slot: Slot) -> Machine:
        if (node_id := record.node_id(slot)) not in self._machines:
            self._machines[node_id] = Machine(record, slot, self._keys, self._changed)
        return self._machines[node_id]

    def let_go(self, record: Record, slot: Slot) -> None:
        slot.is_ready = False
        if machine := self._machines.pop(record.node_id(slot), None):
            machine.end_commands()
            machine.close()

    async def nodes(self, record: Record) -> list[Node]:
        """Return none only when the cluster's other resources are gone too."""
        if record.finished_at:
            return []
        nodes = self.describe(record, await self.look(record))
        if nodes or await self.finish(record):
            return nodes
        return [replace(_node(record, record.slots[0], NodeState.TERMINATING), is_remnant=True)]

    async def glance(self, records: Sequence[Record]) -> dict[str, NodeState]:
        """One listing of each place. It changes no record, so it waits for no launch's lock."""
        places: dict[str, list[Record]] = collections.defaultdict(list)
        for record in records:
            if any(slot.is_ready for slot in record.slots):
                places[self._cloud.place(record.offer)].append(record)
        asking = (outcome(self._listings.of(there[0].offer)) for there in places.values())
        answers = await asyncio.gather(*asking)
        failures = [each for each in answers if isinstance(each, ProviderError)]
        if failures and len(failures) == len(answers):
            raise combined(failures)
        states: dict[str, NodeState] = {}
        for there, answer in zip(places.values(), answers, strict=True):
            states |= _states(there, None if isinstance(answer, ProviderError) else answer)
        return states

    async def look(self, record: Record) -> dict[int, Instance]:
        """Bring the record up to date, and return its listed instances by rank."""
        if not (slots := [slot for slot in record.slots if slot.may_exist]):
            return {}
        listed = await self._one_for_each_rank(record)
        try:
            await on_all(self._update(record, slot, listed) for slot in slots)
        finally:
            self._records.save_if_possible(record)
        return listed

    def describe(self, record: Record, listed: dict[int, Instance]) -> list[Node]:
        nodes = (self._describe(record, slot, listed.get(slot.rank)) for slot in record.slots)
        return [node for node in nodes if node]

    async def terminate(self, record: Record, slots: Sequence[Slot]) -> None:
        for slot in slots:
            slot.is_doomed = True
            self.let_go(record, slot)
        self._records.save_if_possible(record)
        ids = [slot.instance_id for slot in slots if slot.instance_id and slot.may_exist]
        await on_all(self._cloud.terminate(record.offer, each) for each in ids)

    async def finish(self, record: Record) -> bool:
        """Delete what was made for a launch that has no instances. Return whether it is gone."""
        # After a crash here its token may be repeated, and must not name what was deleted.
        record.prepared = None
        self._records.save_if_possible(record)
        try:
            if not (
                self._has_heir(record) or await self._cloud.clean_up(record.offer, record.tags)
            ):
                return False
        except ProviderError as error:
            # A place that would not let us begin will not let us look, and nothing bills there.
            is_shut = error.kind in (ErrorKind.AUTH, ErrorKind.INVALID)
            if not is_shut or any(slot.instance_id for slot in record.slots):
                raise
        record.finished_at = time.time()
        self._records.save_if_possible(record)
        return True

    def close(self) -> None:
        self._listings.close()
        while self._machines:
            self._machines.popitem()[1].close()

    async def _one_for_each_rank(self, record: Record) -> dict[int, Instance]:
        """Terminate twins. One stands in for its rank until it is gone, so none is forgotten."""
        ours = [
            (found[2], instance)
            for instance in await self._listings.of(record.offer)
            if (found := identify(instance.tags)) and found[1] == record.id
        ]
        known = {slot.instance_id for slot in record.slots}
        listed: dict[int, Instance] = {}
        for rank, instance in sorted(ours, key=lambda each: each[1].id not in known):
            is_twin = listed.setdefault(rank, instance) is not instance
            if is_twin and instance.state is not NodeState.TERMINATING:
                await self._cloud.terminate(record.offer, instance.id)
        return listed

    def _has_heir(self, record: Record) -> bool:
        place = self._cloud.place(record.offer)
        return any(
            other is not record
            and not other.finished_at
            and self._cloud.place(other.offer) == place
            for other in self._records.matching(record.tags)
        )

    async def _update(self, record: Record, slot: Slot, listed: dict[int, Instance]) -> None:
        if (instance := listed.get(slot.rank)) is None:
            if left_out := await self._ask_by_id(record, slot):
                listed[slot.rank] = left_out
            if not (left_out and left_out.state is NodeState.UNREACHABLE):
                self.let_go(record, slot)
            return
        has_appeared = not slot.was_listed or slot.instance_id != instance.id
        slot.instance_id, slot.was_listed = instance.id, True
        slot.has_run |= instance.state in (NodeState.RUNNING, NodeState.STOPPING, NodeState.STOPPED)
        slot.private_ip = instance.private_ip or slot.private_ip
        if instance.endpoints is not None:
            slot.endpoints = {str(port): each for port, each in instance.endpoints.items()}
        is_internal = record.offer.details.get("use_internal_ips")
        address = instance.private_ip if is_internal else instance.ssh_host, instance.ssh_port
        has_moved = address[0] and address != (slot.ssh_host, slot.ssh_port)
        if has_moved or instance.state is not NodeState.RUNNING:
            self.let_go(record, slot)
            slot.ssh_host, slot.ssh_port = address
        if instance.bills_while_off and not slot.is_doomed:
            with contextlib.suppress(ProviderError):
                await self._cloud.stop(record.offer, instance.id)
        if slot.is_doomed and has_appeared:
            with contextlib.suppress(ProviderError):
                await self._cloud.terminate(record.offer, instance.id)

    async def _ask_by_id(self, record: Record, slot: Slot) -> Instance | None:
        """Settle whether an unlisted one is gone. Return it if it was listed once, and still is.

        It may have been moved or have lost its tags, and `stop` and `down` must still end it.
        """
        waited = time.time() - (slot.asked_at or 0)
        if slot.instance_id is None:
            slot.is_gone = waited > DOUBT_SECONDS
            return None
        state = await self._cloud.state_of(record.offer, slot.instance_id)
        is_given_up = state is None and (slot.was_listed or waited > LAG_SECONDS)
        awaits_twin = slot.is_doomed and time.time() - (slot.twin_asked_at or 0) < DOUBT_SECONDS
        slot.is_gone = (state is NodeState.ENDED or is_given_up) and not awaits_twin
        if state is None or state is NodeState.ENDED or not slot.was_listed:
            return None
        shown = NodeState.UNREACHABLE if state is NodeState.RUNNING else state
        return Instance(slot.instance_id, shown, record.tags_of(slot))

    def _describe(self, record: Record, slot: Slot, instance: Instance | None) -> Node | None:
        if not slot.may_exist:
            trouble = _why_ended(record, slot) if slot.instance_id else None
            return _node(record, slot, NodeState.ENDED, trouble) if trouble else None
        if slot.is_doomed or (instance and instance.state is NodeState.TERMINATING):
            said = instance.trouble if instance and not slot.is_doomed else None
            return _node(record, slot, NodeState.TERMINATING, said or _why_ended(record, slot))
        if instance is None or instance.state is NodeState.PENDING:
            why = (instance.trouble or _PROVISIONING) if instance else _UNLISTED
            return _node(record, slot, NodeState.PENDING, why)
        if instance.state is not NodeState.RUNNING or slot.is_ready:
            return _node(record, slot, instance.state, instance.trouble, instance)
        machine = self.machine(record, slot)
        # Its firewall is opened to the others by their addresses.
        if slot.ssh_host and all(each.private_ip for each in record.slots if not each.is_gone):
            machine.watch_boot()
        return _node(record, slot, NodeState.PENDING, machine.trouble or _BOOTING)

    def _changed(self, record: Record) -> None:
        self._records.save_if_possible(record)
        if self._on_change:
            self._on_change(record.tags)


def may_yet_appear(slot: Slot) -> bool:
    waited = time.time() - (slot.asked_at or 0)
    return slot.may_exist and waited < min(RELAUNCH_SECONDS, DOUBT_SECONDS)


def _states(records: Sequence[Record], listing: Sequence[Instance] | None) -> dict[str, NodeState]:
    """A place that does not answer is no news, and must not hide the news of the others."""
    listed = {it[1:]: each.state for each in listing or () if (it := identify(each.tags))}
    unlisted = NodeState.RUNNING if listing is None else NodeState.ENDED
    return {
        record.node_id(slot): listed.get((record.id, slot.rank), unlisted)
        for record in records
        for slot in record.slots
        if slot.is_ready
    }


def _why_ended(record: Record, slot: Slot) -> Trouble | None:
    """With none, it is simply gone, and the broker knows best whether it ended itself."""
    if slot.is_doomed:
        return None
    if not slot.has_run:
        return STILLBORN
    may_be_own_doing = record.offer.details.get("can_delete_itself", record.offer.ends_itself)
    return _RECLAIMED if record.offer.spot and not may_be_own_doing else None


def _node(
    record: Record,
    slot: Slot,
    state: NodeState,
    trouble: Trouble | None = None,
    instance: Instance | None = None,
) -> Node:
    runs = state is NodeState.RUNNING
    details = {"launch": record.id, "instance": slot.instance_id}
    if state is NodeState.UNREACHABLE and trouble:
        details["reason"] = trouble.message
    elif state is NodeState.UNREACHABLE:
        details["reason"] = (
            f"The cloud's listing leaves out {slot.instance_id}, which is running. "
            "It may have been moved, or have lost its tags."
        )
    return Node(
        record.node_id(slot),
        slot.rank,
        state,
        dict(record.tags),
        slot.private_ip or "",
        guest.guest_of(record.offer).home,
        gpus=list(range(record.offer.accelerator_count)) if runs else [],
        task_port=guest.TASK_PORT if runs else None,
        details=details,
        trouble=trouble,
        self_end=instance.self_end if instance else None,
        notice_source=instance.notice_source if instance else None,
    )
