"""Finding and deleting what was made for clusters."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from datetime import datetime

from sky_jupyter.providers.catalog import Catalog
from sky_jupyter.providers.contract import Caller, Leftover, Offer
from sky_jupyter.providers.tasks import on_all
from sky_jupyter.providers.vm.offering import leftover_offer
from sky_jupyter.spec import Resources

from . import identities, machines, offers
from .api import Api, Record
from .errors import Refusal
from .names import (
    IDENTITY,
    KINDS,
    OF_ONE_NODE,
    VM,
    Site,
    group_of,
    is_made_group,
    name_of,
    our_tags,
)

_GROUP = "resource group"


async def clean_up(api: Api, site: Site) -> bool:
    """Return whether all that was made for the cluster is gone."""
    if site.owns_group:
        group = await api.find(site.group)
        if group and group["properties"]["provisioningState"] != "Deleting":
            await remove(api, site.group)
            group = await api.find(site.group)
        return group is None
    if found := await _in_their_group(api, site):
        for each in found:
            await remove(api, each)
        found = await _in_their_group(api, site)
    return not found


async def remove(api: Api, resource_id: str) -> None:
    """Begin to delete it. One that is still held is left for the next round."""
    if f"/{IDENTITY}/".lower() in resource_id.lower():
        await identities.revoke(api, resource_id)
    try:
        await api.delete(resource_id)
    except Refusal as refusal:
        if not refusal.is_in_use:
            raise


async def find(api: Api, catalog: Catalog | None, caller: Caller) -> list[Leftover]:
    parts = [kind for kind in KINDS if kind != VM]
    vms, groups, *others = await on_all(
        [
            machines.list_ours(api, None),
            api.all(f"/subscriptions/{api.subscription}/resourcegroups"),
            *map(api.everywhere, parts),
        ]
    )
    found = [
        replace(
            _leftover(KINDS[VM], vm),
            state=machines.power_of(vm) or machines.provisioning_of(vm),
            offer=_offer(vm, catalog, caller, api.subscription) if catalog else None,
        )
        for vm in vms
    ]
    found += [_leftover(_GROUP, each) for each in groups if is_made_group(each["id"])]
    # A group of ours stands for all that is in it.
    found += [
        _leftover(KINDS[kind], each)
        for kind, listed in zip(parts, others, strict=True)
        for each in listed
        if not is_made_group(group_of(each["id"]))
    ]
    return [each for each in found if each.tags]


async def _in_their_group(api: Api, site: Site) -> list[str]:
    async def of_kind(kind: str) -> list[Record]:
        try:
            return await api.all(f"{site.group}/providers/{kind}")
        except Refusal as refusal:
            if not refusal.is_missing:
                raise
            return []

    listed = await on_all(map(of_kind, KINDS))
    return [it["id"] for each in listed for it in each if it["name"].startswith(site.stem)]


def _leftover(kind: str, record: Record) -> Leftover:
    properties, made_at = record.get("properties") or {}, None
    with contextlib.suppress(KeyError, ValueError, TypeError):
        made_at = datetime.fromisoformat(properties["timeCreated"]).timestamp()
    state, tags = properties.get("provisioningState", "Succeeded").lower(), our_tags(record)
    if kind != KINDS[VM]:
        tags = {key: value for key, value in tags.items() if key not in OF_ONE_NODE}
    return Leftover(record["id"].lower(), kind, record["location"], tags, state, created_at=made_at)


def _offer(vm: Record, catalog: Catalog, caller: Caller, subscription: str) -> Offer | None:
    properties, group = vm["properties"], group_of(vm["id"])
    size, spot = properties["hardwareProfile"]["vmSize"], properties.get("priority") == "Spot"
    wanted = Resources(cloud="azure", region=vm["location"], instance_type=size, use_spot=spot)
    if not (offer := leftover_offer(offers.TERMS, catalog, wanted, caller, subscription)):
        return None
    where = {"resource_group": None if is_made_group(group) else name_of(group).lower()}
    details = offer.details | offers.placement(caller.config) | where
    disk_gb = properties["storageProfile"]["osDisk"].get("diskSizeGB")
    return replace(offer, details=details, disk_gb=disk_gb, can_stop=not spot)
