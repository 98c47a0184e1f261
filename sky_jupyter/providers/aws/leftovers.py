"""Whatever carries our tags, in every enabled region."""

from __future__ import annotations

import asyncio
import contextlib

from sky_jupyter.providers.catalog import Catalog
from sky_jupyter.providers.contract import Caller, ErrorKind, Leftover, Offer, ProviderError
from sky_jupyter.providers.tasks import on_all
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.spec import Resources

from . import check, instances, offers
from .api import Api, Record, Region

INSTANCE, GROUP = "instance", "security group"


async def find(api: Api, login: Login, caller: Caller, catalog: Catalog | None) -> list[Leftover]:
    # Regions may have been enabled since `check`.
    names = await check.enabled_regions(Region(api, login, login.facts["home"]))
    found = await on_all(_in(Region(api, login, name), caller, catalog) for name in names)
    return [each for here in found for each in here]


async def _in(region: Region, caller: Caller, catalog: Catalog | None) -> list[Leftover]:
    try:
        records = await instances.list_ours(region)
        groups = await region.find("SecurityGroups", {"group-name": "sky-jupyter-*"})
    except ProviderError as error:
        # A policy may shut a region, in which nothing can then have been made.
        if error.kind is ErrorKind.AUTH and region.name not in region.login.facts["zones"]:
            return []
        raise
    found = await asyncio.to_thread(
        lambda: [_instance(region, each, caller, catalog) for each in records]
    )
    return found + [
        Leftover(each["GroupId"], GROUP, region.name, tags, "available")
        for each in groups
        if (tags := instances.our_tags(each))
    ]


def _instance(region: Region, record: Record, caller: Caller, catalog: Catalog | None) -> Leftover:
    return Leftover(
        record["InstanceId"],
        INSTANCE,
        region.name,
        instances.our_tags(record),
        record["State"]["Name"],
        _offer(region, record, caller, catalog) if catalog else None,
        created_at=record["LaunchTime"].timestamp(),
    )


def _offer(region: Region, record: Record, caller: Caller, catalog: Catalog) -> Offer | None:
    """Return None for one that the catalog has no price for."""
    wanted = Resources(
        cloud="aws",
        region=region.name,
        zone=record["Placement"]["AvailabilityZone"],
        instance_type=record["InstanceType"],
        use_spot=instances.is_spot_instance(record),
        image_id=record["ImageId"],
    )
    with contextlib.suppress(ProviderError):
        return offers.find_offers(catalog, region.login, wanted, caller)[0]
    return None
