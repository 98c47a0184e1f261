"""EC2, as a cloud of virtual machines."""

from __future__ import annotations

import asyncio
import collections
from collections.abc import Sequence
from typing import Any

from sky_jupyter.providers.contract import (
    Account,
    Caller,
    ErrorKind,
    Leftover,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Tags,
)
from sky_jupyter.providers.vm.cloud import Cloud, Instance, Launch
from sky_jupyter.providers.vm.logins import Logins
from sky_jupyter.spec import Resources

from . import check, groups, images, instances, leftovers, networks, offers
from .api import Api, Region
from .provider import AwsProvider


class AwsCloud(Cloud):
    name = "aws"
    capabilities = AwsProvider.capabilities

    def __init__(self, context: ProviderContext) -> None:
        self._api = api = Api()
        self._logins = Logins(
            context,
            self.name,
            lambda login, _: check.examine(api, login),
            variables=("AWS_",),
            settings=("profile", "auth"),
        )
        self._making: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    async def check(self, caller: Caller) -> Account:
        return await self._logins.check(caller)

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        self._api.sdk.require()
        login, catalog = await self._logins.for_offers(caller), await self._logins.catalog()
        return await asyncio.to_thread(offers.find_offers, catalog, login, wanted, caller)

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        region = self._region(offer)
        groups.refuse_ports(ports, offer.details["security_group"])
        image = await images.find(region, offer)
        async with self._making[region.name]:
            subnet = await networks.find_subnet(region, offer)
        return image | {
            "subnet": subnet["SubnetId"],
            "group": await groups.prepare(region, offer, subnet["VpcId"], tags, ports),
            "first_boot": offer.details["first_boot"],
        }

    async def launch(self, launch: Launch) -> Instance:
        return await instances.launch(self._region(launch.offer), launch)

    async def list_instances(self, offer: Offer) -> list[Instance]:
        region = self._region(offer)
        return [instances.describe(region, offer, it) for it in await instances.list_ours(region)]

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        return await instances.state_of(self._region(offer), instance_id)

    def place(self, offer: Offer) -> str:
        # The last two shape what the listing says of each instance.
        keys = ("account", "ssh_port", "use_internal_ips")
        return " ".join(map(str, (offer.region, *map(offer.details.get, keys))))

    async def stop(self, offer: Offer, instance_id: str) -> None:
        await instances.stop(self._region(offer), instance_id)

    async def start(self, offer: Offer, instance_id: str) -> None:
        await instances.start(self._region(offer), instance_id)

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        await instances.terminate(self._region(offer), instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        await groups.open_ports(self._region(offer), offer, tags, ports)

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        return await groups.clean_up(self._region(offer), tags)

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        login, catalog = await self._logins.current(caller), await self._logins.catalog_if_any()
        return await leftovers.find(self._api, login, caller, catalog)

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        region = Region(self._api, await self._logins.current(caller), str(leftover.region))
        if leftover.kind == leftovers.INSTANCE:
            await instances.terminate(region, leftover.id)
        elif not await groups.delete(region, leftover.id):
            raise ProviderError(ErrorKind.THROTTLED, f"{leftover.id} is still in use.")

    async def close(self) -> None:
        self._api.close()

    def _region(self, offer: Offer) -> Region:
        return Region(self._api, self._logins.of(offer), str(offer.region))
