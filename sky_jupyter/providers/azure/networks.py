"""The subnet that a cluster joins, and the firewall around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sky_jupyter.providers.contract import Offer, Scope, Tags
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm import guest

from .api import Api, Record
from .names import FIREWALL, MEMBERS, NETWORK, Site, group_id

# It is not one of `our_tags`: the network is free, and all clusters in its region share it.
_SHARED_TAGS = {"made-by": "sky-jupyter"}
_RANGE = "10.124.0.0/16"
# Azure keeps subnets with these names for its own services.
_RESERVED = ("gatewaysubnet", "azurefirewall", "azurebastionsubnet", "routeserversubnet")
MOST_RANGES = 3000


async def find_subnet(api: Api, offer: Offer) -> str:
    region, name, subnet = str(offer.region), offer.details["network"], offer.details["subnet"]
    if not name:
        return await _shared_subnet(api, offer)
    here = [
        each
        for each in await api.everywhere(NETWORK)
        if each["location"] == region and name.lower() in (each["name"].lower(), each["id"].lower())
    ]
    if len(here) != 1:
        raise invalid(
            f"azure.vpc_name: {region} has {len(here) or 'no'} virtual networks named {name}.",
            "Give the network's whole id." if here else "Launch in that network's region.",
            Scope.REGION,
        )
    for each in here[0]["properties"].get("subnets") or ():
        if each["name"].lower() == subnet.lower() if subnet else _takes_vms(each):
            return str(each["id"])
    lacking = f"named {subnet}" if subnet else "that takes VMs"
    message = f"The virtual network {name} in {region} has no subnet {lacking}."
    raise invalid(message, "Set azure.subnet_name to one that it has.", Scope.REGION)


async def make_firewall(
    api: Api, site: Site, tags: Tags, ssh_port: int, ports: Sequence[int]
) -> None:
    common = {"location": site.region, "tags": dict(tags)}
    await api.put(site.id(MEMBERS), common)
    from_members = {"sourceApplicationSecurityGroups": [{"id": site.id(MEMBERS)}]}
    rules = {
        "ssh": _to_ports(1000, [ssh_port]),
        "cluster": _rule(1001, "Allow", "*", destinationPortRange="*", **from_members),
        **({"ports": _to_ports(1002, ports)} if ports else {}),
        # Azure's own last rules admit the whole network, and so other people's clusters.
        "others": _rule(4096, "Deny", "*", destinationPortRange="*", sourceAddressPrefix="*"),
    }
    listed = [{"name": name, **rule} for name, rule in rules.items()]
    await api.put(site.id(FIREWALL), common | {"properties": {"securityRules": listed}})


async def open_ports(api: Api, site: Site, ports: Sequence[int]) -> None:
    """Only our one rule is replaced, so those that the user added stay."""
    if ports:
        await api.put(f"{site.id(FIREWALL)}/securityRules/ports", _to_ports(1002, ports))


def port_ranges(ports: Sequence[int]) -> list[str]:
    ranges = [f"{low}-{high}" if high > low else str(low) for low, high in guest.port_ranges(ports)]
    if len(ranges) > MOST_RANGES:
        message = f"ports has more than the {MOST_RANGES} ranges that Azure has room for."
        raise invalid(message, "Join them into ranges, such as 8000-8200.")
    return ranges


async def _shared_subnet(api: Api, offer: Offer) -> str:
    name, theirs = f"sky-jupyter-network-{offer.region}", offer.details["resource_group"]
    group = group_id(api.subscription, theirs or name)
    network, common = f"{group}/providers/{NETWORK}/{name}", {"location": offer.region}
    found = await api.find(network)
    if not found or found["properties"]["provisioningState"] != "Succeeded":
        if not theirs:
            await api.put(group, common | {"tags": _SHARED_TAGS})
        layout = {
            "addressSpace": {"addressPrefixes": [_RANGE]},
            "subnets": [{"name": "nodes", "properties": {"addressPrefix": _RANGE}}],
        }
        await api.put(network, common | {"tags": _SHARED_TAGS, "properties": layout})
    return f"{network}/subnets/nodes"


def _takes_vms(subnet: Record) -> bool:
    is_reserved = subnet["name"].lower().startswith(_RESERVED)
    return not (is_reserved or subnet["properties"].get("delegations"))


def _to_ports(priority: int, ports: Sequence[int]) -> Record:
    ranges = port_ranges(ports)
    return _rule(priority, "Allow", "Tcp", sourceAddressPrefix="*", destinationPortRanges=ranges)


def _rule(priority: int, access: str, protocol: str, **scope: Any) -> Record:
    fixed = {"direction": "Inbound", "sourcePortRange": "*", "destinationAddressPrefix": "*"}
    chosen = {"priority": priority, "access": access, "protocol": protocol}
    return {"properties": fixed | chosen | scope}
