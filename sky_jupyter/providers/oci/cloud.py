"""OCI, as a cloud of virtual machines."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sky_jupyter.providers.catalog import Catalog, Catalogs
from sky_jupyter.providers.contract import (
    Account,
    Caller,
    ErrorKind,
    Leftover,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Scope,
    Tags,
)
from sky_jupyter.providers.vm.cloud import Cloud, Instance, Launch
from sky_jupyter.spec import Resources

from . import (
    check,
    ending,
    groups,
    instances,
    launching,
    leftovers,
    networks,
    offers,
    signers,
)
from .accounts import Accounts, Tenancy
from .api import Record, Region, require_tenancy, together
from .errors import Refusal
from .profiles import CHECK_AGAIN, read_profile
from .provider import OciProvider


class OciCloud(Cloud):
    name = "oci"
    capabilities = OciProvider.capabilities

    def __init__(self, context: ProviderContext) -> None:
        self._accounts = Accounts(context.folder)
        self._catalogs = Catalogs.at(context.catalog_folder or context.folder / "catalogs")
        self._addresses = instances.Addresses()
        self._making: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    async def check(self, caller: Caller) -> Account:
        login, known = self._accounts.login_of(caller), self._accounts.recorded()
        if caller.only_reports and known:
            tenancy, lines = await check.examine(known.login, caller, known.id)
            warnings = await asyncio.to_thread(list, check.differences(known, login))
            await asyncio.to_thread(self._catalogs.get, self.name)
            lines[0] = " ".join([lines[0], *(f"Warning: {each}" for each in warnings)])
        else:
            tenancy, lines = await check.examine(login, caller, None)
            await asyncio.to_thread(self._catalogs.ensure, self.name, caller.config)
            if not caller.only_reports:
                await self._accounts.record(tenancy)
        return Account(tenancy.id, "\n".join(lines))

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        offers.refuse_fields(wanted, caller.config)
        tenancy = await self._tenancy(caller)
        return await asyncio.to_thread(self._offers, tenancy, wanted, caller)

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        region = self._accounts.region_of(offer)
        found = await launching.find_place(region, offer)
        await self._accounts.note_use(region.name, offer.details["compartment"])
        async with self._making[region.name]:
            subnet = await launching.find_subnet(region, offer, found["domain"])
        group = await launching.make_group(region, offer, subnet["vcnId"], tags, ports)
        return found | {
            "subnet": subnet["id"],
            "is_public": not subnet.get("prohibitPublicIpOnVnic"),
            "group": group,
            "first_boot": [launching.GROW_DISK],
        }

    async def launch(self, launch: Launch) -> Instance:
        region = self._accounts.region_of(launch.offer)
        details = launching.launch_details(launch)
        record = await region.one("launch_instance", details, opc_retry_token=launch.token)
        if record["lifecycleState"] in ("TERMINATING", "TERMINATED"):
            message = "OCI accepted the instance, and then terminated it."
            raise ProviderError(ErrorKind.CAPACITY, message, scope=Scope.OFFER)
        return Instance(record["id"], instances.state_of(record), launch.tags)

    async def list_instances(self, offer: Offer) -> list[Instance]:
        region = self._accounts.region_of(offer)
        records = await self._records(region, offer)
        return await together(*(self._describe(region, offer, each) for each in records))

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        return await instances.ask_state(self._accounts.region_of(offer), instance_id)

    def place(self, offer: Offer) -> str:
        # The last two shape what the listing says of each instance.
        keys = ("compartment", "ssh_port", "remote_identity")
        return " ".join(map(str, (offer.region, *map(offer.details.get, keys))))

    async def stop(self, offer: Offer, instance_id: str) -> None:
        region = self._accounts.region_of(offer)
        await instances.stop(region, offer.details["compartment"], instance_id)

    async def start(self, offer: Offer, instance_id: str) -> None:
        self._addresses.forget(instance_id)
        await instances.start(self._accounts.region_of(offer), instance_id)

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        region = self._accounts.region_of(offer)
        await instances.terminate(region, offer.details["compartment"], instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        region = self._accounts.region_of(offer)
        members = networks.tagged(await self._records(region, offer), groups.identifying(tags))
        vnics = await together(*(instances.primary_vnic(region, each) for each in members))
        if not (vnics and all(vnics)):
            message = "OCI does not list the cluster's network interfaces yet."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)
        vcn = (await region.one("get_subnet", vnics[0]["subnetId"]))["vcnId"]
        group = await launching.make_group(region, offer, vcn, tags, ports)
        await together(*(groups.join(region, group, each) for each in vnics))

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        region, tags = self._accounts.region_of(offer), groups.identifying(tags)

        async def remaining() -> list[Record]:
            listed = await groups.list_groups(region, offer.details["compartment"])
            return [each for each in listed if networks.has_tags(each, tags)]

        if not (found := await remaining()):
            return True
        records = networks.tagged(await self._records(region, offer), tags)
        for group in networks.tagged(found, tags):
            with groups.unless_going():
                await groups.delete(region, group["id"], {each["id"] for each in records})
        return not await remaining()

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        known = await self._tenancy(caller)
        # Regions may have been subscribed to since `check`.
        regions = await check.subscribed(self._accounts.api(known), caller)
        tenancy, catalog = replace(known, regions=known.regions | regions), await self._catalog()
        return await leftovers.find(self._accounts.api(known), tenancy, caller.config, catalog)

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        region = self._accounts.api(await self._tenancy(caller)).region(str(leftover.region))
        try:
            if leftover.kind == leftovers.INSTANCE:
                await region.send("terminate_instance", leftover.id, preserve_boot_volume=False)
            else:
                await groups.delete(region, leftover.id)
        except Refusal as refusal:
            listed = await self.list_leftovers(caller) if refusal.status in (404, 409) else None
            if listed is None or any(
                each.id == leftover.id and each.state != "TERMINATING" for each in listed
            ):
                raise

    async def close(self) -> None:
        self._accounts.close()

    async def _tenancy(self, caller: Caller) -> Tenancy:
        # The broker's own variables could name any account.
        if self._accounts.recorded() is None and caller.environment:
            await self.check(caller)
        return self._accounts.require()

    async def _catalog(self) -> Catalog | None:
        with contextlib.suppress(ProviderError):
            return await asyncio.to_thread(self._catalogs.get, self.name)
        return None

    def _offers(self, tenancy: Tenancy, wanted: Resources, caller: Caller) -> list[Offer]:
        if importlib.util.find_spec("oci") is None:
            raise signers.no_sdk()
        ours, theirs = tenancy.login, self._accounts.login_of(caller)
        chosen = caller.config.get("oci.profile") or ours.profile
        if (chosen, theirs.is_instance, theirs.endpoint) != (
            ours.profile,
            ours.is_instance,
            ours.endpoint,
        ):
            message = "oci.profile, oci.auth or oci.endpoint is not what the broker logged in with."
            raise ProviderError(ErrorKind.INVALID, message, fix=f"Run {CHECK_AGAIN}.")
        if not ours.is_instance:
            require_tenancy(ours, read_profile(ours).tenancy, tenancy.id)
        found = offers.find_offers(self._catalogs.get(self.name), tenancy, wanted, caller.config)
        found = ending.plan(found, ours, caller.config)
        warnings = list(check.differences(tenancy, theirs))
        return [replace(each, notes=each.notes + warnings) for each in found] if warnings else found

    async def _records(self, region: Region, offer: Offer) -> list[Record]:
        return await instances.list_ours(region, offer.details["compartment"])

    async def _describe(self, region: Region, offer: Offer, record: Record) -> Instance:
        vnic = await self._addresses.of(region, record)
        tags, self_end = instances.our_tags(record), None
        if offer.ends_itself:
            login = self._accounts.require().login
            self_end = await asyncio.to_thread(ending.describe, offer, login, record["id"], tags)
        return Instance(
            record["id"],
            instances.state_of(record),
            tags,
            vnic.get("privateIp"),
            # In a private subnet, the broker must be on that network too.
            vnic.get("publicIp") or vnic.get("privateIp"),
            offer.details["ssh_port"],
            self_end,
        )
