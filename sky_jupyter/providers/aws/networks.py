"""The subnet that a cluster goes in: the user's, the region's default, or one of our own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from sky_jupyter.providers.contract import Offer, Scope
from sky_jupyter.providers.refusals import invalid

from .api import Record, Region, tagging, tags_of

# It is free, and all of a region's clusters share it, so it is never deleted.
_OURS = {"Name": "sky-jupyter", "sky-jupyter-network": "shared"}
_IS_OURS = {"tag:sky-jupyter-network": "shared"}
_ANYWHERE = "0.0.0.0/0"


async def find_subnet(region: Region, offer: Offer) -> Record:
    details = offer.details
    vpc = await _named_vpc(region, details["vpc_names"]) if details["vpc_names"] else None
    if vpc or details["subnet_names"]:
        return await _users_subnet(region, vpc, offer)
    default = {"default-for-az": "true", "availability-zone": details["zone"]}
    if found := await region.find("Subnets", default):
        return found[0]
    return await _our_subnet(region, details["zone"])


async def _named_vpc(region: Region, names: Sequence[str]) -> str:
    listed = await region.find("Vpcs", {"tag:Name": names})
    for name in names:
        found = [each["VpcId"] for each in listed if tags_of(each).get("Name") == name]
        if len(found) > 1:
            message = f"{region.name} has {len(found)} VPCs named {name}."
            raise invalid(message, "Give each a Name tag of its own.", Scope.REGION)
        if found:
            return str(found[0])
    message = f"{region.name} has no VPC named {' or '.join(names)}."
    raise invalid(message, "Correct aws.vpc_name, or name the VPC's region.", Scope.REGION)


async def _users_subnet(region: Region, vpc: str | None, offer: Offer) -> Record:
    zone, names = offer.details["zone"], offer.details["subnet_names"]
    wanted = {"availability-zone": zone, "vpc-id": vpc, "tag:Name": names}
    listed = await region.find("Subnets", {key: value for key, value in wanted.items() if value})
    if not listed:
        which = f"named {' or '.join(names)}" if names else f"in {vpc}"
        fix = "Correct aws.vpc_name and aws.subnet_names, or use another zone."
        raise invalid(f"{zone} has no subnet {which}.", fix, Scope.ZONE)
    listed.sort(key=lambda each: (-each["AvailableIpAddressCount"], each["SubnetId"]))
    vpcs = sorted({each["VpcId"] for each in listed})
    tables = await region.find("RouteTables", {"vpc-id": vpcs})
    public = [each for each in listed if _is_public(each, tables)]
    if offer.details["use_internal_ips"]:
        # With no public address, only a private subnet's NAT leads out.
        return next((each for each in listed if each not in public), listed[0])
    if not public:
        message = f"No chosen subnet in {zone} has a route to an internet gateway."
        fix = "Set aws.use_internal_ips: true if the broker reaches private addresses."
        raise invalid(message, fix, Scope.ZONE)
    return public[0]


def _is_public(subnet: Record, tables: Sequence[Record]) -> bool:
    def having(key: str, value: object) -> list[Record]:
        return [
            table
            for table in tables
            if table["VpcId"] == subnet["VpcId"]
            and any(each.get(key) == value for each in table.get("Associations", ()))
        ]

    own = having("SubnetId", subnet["SubnetId"]) or having("Main", True)
    routes = (route for table in own for route in table.get("Routes", ()))
    return any(route.get("GatewayId", "").startswith("igw-") for route in routes)


async def _our_subnet(region: Region, zone: str) -> Record:
    """Each step finds what an interrupted try left."""
    vpcs = await region.find("Vpcs", _IS_OURS) or [
        await _make(region, "vpc", "Vpc", CidrBlock="10.83.0.0/16")
    ]
    vpc = min(each["VpcId"] for each in vpcs)
    subnets = await region.find("Subnets", {"vpc-id": vpc})
    if here := [each for each in subnets if each["AvailabilityZone"] == zone]:
        return here[0]
    await _lead_out(region, vpc)
    taken = {each["CidrBlock"] for each in subnets}
    blocks = (f"10.83.{start}.0/20" for start in itertools.count(0, 16))
    block = next(each for each in blocks if each not in taken)
    return await _make(
        region, "subnet", "Subnet", VpcId=vpc, CidrBlock=block, AvailabilityZone=zone
    )


async def _lead_out(region: Region, vpc: str) -> None:
    listed = await region.find("InternetGateways", _IS_OURS)
    joined = [it for it in listed if any(at["VpcId"] == vpc for at in it.get("Attachments", ()))]
    spare = [each for each in listed if not each.get("Attachments")]
    found = joined or spare or [await _make(region, "internet-gateway", "InternetGateway")]
    gateway = found[0]["InternetGatewayId"]
    if not joined:
        attachment = {"InternetGatewayId": gateway, "VpcId": vpc}
        await region.unless("Resource.AlreadyAssociated", "attach_internet_gateway", **attachment)
    tables = await region.find("RouteTables", {"vpc-id": vpc, "association.main": "true"})
    if not tables:
        raise region.not_yet(f"the route table of {vpc}")
    route = {"DestinationCidrBlock": _ANYWHERE, "GatewayId": gateway}
    await region.unless(
        "RouteAlreadyExists", "create_route", RouteTableId=tables[0]["RouteTableId"], **route
    )


async def _make(region: Region, kind: str, key: str, **details: str) -> Record:
    operation = f"create_{kind.replace('-', '_')}"
    made: Record = await region.ask(operation, key, **details, **tagging(_OURS, kind))
    return made
