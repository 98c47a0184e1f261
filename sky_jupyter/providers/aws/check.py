"""Prove a login, and find the regions and zones that its account has."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.tasks import outcome
from sky_jupyter.providers.vm.logins import Finding, Login

from .api import Api, Region


async def examine(api: Api, login: Login) -> Finding:
    """Its facts give each region's zones: catalogs have their ids, and each account its names."""
    identity = await api.identity(login)
    login = replace(login, account=identity["Account"])
    names = await enabled_regions(Region(api, login, identity["Region"]))
    answers = await asyncio.gather(*(outcome(_zones(Region(api, login, it))) for it in names))
    by_name = dict(zip(names, answers, strict=True))
    shut = {name: each for name, each in by_name.items() if isinstance(each, ProviderError)}
    if len(shut) == len(names):
        raise next(iter(shut.values()))
    zones = {name: each for name, each in by_name.items() if isinstance(each, dict)}
    lines = [f"Account {login.account}, as {identity['Arn']}.", f"Regions: {', '.join(zones)}."]
    lines += [f"  {name}: {error}" for name, error in shut.items()]
    facts = {"zones": zones, "home": identity["Region"], "endpoint": identity["Endpoint"]}
    return Finding(login.account, "\n".join(lines), facts)


async def enabled_regions(home: Region) -> list[str]:
    if not (found := await home.ask("describe_regions", "Regions")):
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, "AWS lists no region for the account.")
    return sorted(each["RegionName"] for each in found)


async def _zones(region: Region) -> dict[str, str]:
    # A launch that cannot list its instances could never prove them gone.
    await region.ask("describe_instances", "Reservations", MaxResults=5)
    listed = await region.find("AvailabilityZones", {"state": "available"})
    return {each["ZoneId"]: each["ZoneName"] for each in listed}
