"""All of a launch's instances or none, and never more than one for a rank."""

from __future__ import annotations

import contextlib
import time

from sky_jupyter.providers.contract import (
    CLUSTER_NAME_TAG,
    ErrorKind,
    Node,
    NodeRequest,
    ProviderError,
    Scope,
)
from sky_jupyter.providers.vm import guest, tracking
from sky_jupyter.providers.vm.cloud import Cloud, Launch
from sky_jupyter.providers.vm.keys import Keys
from sky_jupyter.providers.vm.records import Record, Records, Slot, launch_id
from sky_jupyter.providers.vm.tracking import STILLBORN, Tracker

# After these the token is used again, so nothing is undone.
_PASSING = (ErrorKind.UNKNOWN_OUTCOME, ErrorKind.THROTTLED)
# Had an earlier try made the instance, a cloud with tokens would have answered with it instead.
_CONCLUSIVE = (ErrorKind.CAPACITY, ErrorKind.QUOTA)


class Maker:
    def __init__(self, cloud: Cloud, records: Records, keys: Keys, tracker: Tracker) -> None:
        self._cloud, self._records, self._keys, self._tracker = cloud, records, keys, tracker

    async def create(self, request: NodeRequest, token: str) -> list[Node]:
        async with self._tracker.locks[launch_id(token)]:
            record = self._record(request, launch_id(token))
            # A token may have expired at the cloud, whereas a tag does not.
            listed = await self._tracker.look(record)
            if all(slot.instance_id for slot in record.slots):
                return self._tracker.describe(record, listed)
            try:
                await self._complete(record)
            except ProviderError as error:
                if error.kind not in _PASSING:
                    await self._undo(record)
                raise
            with contextlib.suppress(ProviderError):
                listed = await self._tracker.look(record)
            return self._tracker.describe(record, listed)

    def _record(self, request: NodeRequest, name: str) -> Record:
        known = self._records.by_id.get(name)
        if known and (not known.finished_at or any(slot.instance_id for slot in known.slots)):
            return known
        slots = [Slot(rank) for rank in range(request.count)]
        tags, ports = dict(request.tags), sorted(request.ports)
        return Record(name, self._keys.ensure(), tags, request.offer, slots, ports)

    async def _complete(self, record: Record) -> None:
        if any(slot.is_doomed or (slot.instance_id and slot.is_gone) for slot in record.slots):
            is_undone = any(slot.is_doomed for slot in record.slots)
            message = (
                "The launch was refused in part, and undone." if is_undone else STILLBORN.message
            )
            raise ProviderError(ErrorKind.CAPACITY, message, scope=Scope.OFFER)
        self._records.save(record)
        if record.prepared is None:
            record.prepared = await self._cloud.prepare(record.offer, record.tags, record.ports)
        for slot in record.slots:
            if slot.instance_id is None:
                await self._launch(record, slot)

    async def _launch(self, record: Record, slot: Slot) -> None:
        # A cloud of another package need not derive from `Cloud`, and so may lack the default.
        has_tokens = getattr(self._cloud, "has_tokens", Cloud.has_tokens)
        launch = self._describe(record, slot)
        if not has_tokens and tracking.may_yet_appear(slot):
            message = "An earlier try may have made the instance, which is not listed yet."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)
        before = slot.asked_at, slot.twin_asked_at
        slot.twin_asked_at = None if has_tokens else slot.asked_at
        slot.asked_at, slot.is_gone = time.time(), False
        try:
            self._records.save(record)
        except ProviderError:
            slot.asked_at, slot.twin_asked_at = before
            raise
        try:
            slot.instance_id = (await self._cloud.launch(launch)).id
        except ProviderError as error:
            if error.kind is ErrorKind.UNKNOWN_OUTCOME:
                # A call that timed out has used up the wait for its instance.
                slot.asked_at = time.time()
            elif has_tokens and error.kind in _CONCLUSIVE:
                slot.asked_at = None
            else:
                slot.asked_at, slot.twin_asked_at = before
            raise
        finally:
            self._records.save_if_possible(record)

    def _describe(self, record: Record, slot: Slot) -> Launch:
        node_id, login, prepared = record.node_id(slot), self._keys.login(), record.prepared or {}
        host_key = self._keys.host(record.host_key_name(slot))
        first_boot = prepared.get("first_boot", ())
        return Launch(
            record.offer,
            f"{record.tags.get(CLUSTER_NAME_TAG, 'sky-jupyter')}-{slot.rank}",
            node_id,
            record.tags_of(slot),
            guest.user_data(login.public, host_key, first_boot),
            login.public,
            prepared,
            host_key,
            record.ports,
        )

    async def _undo(self, record: Record) -> None:
        """Whatever this leaves is still listed, so the caller terminates it."""
        with contextlib.suppress(ProviderError):
            made = [slot for slot in record.slots if slot.asked_at is not None]
            await self._tracker.terminate(record, made)
            await self._tracker.nodes(record)
