"""A cluster's security group: its open ports, and the way between its nodes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from sky_jupyter.providers.contract import CLUSTER_NAME_TAG, Offer, Scope, Tags
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.guest import port_ranges
from sky_jupyter.providers.vm.records import LAUNCH_TAG, RANK_TAG, launch_id

from .api import Record, Region, tagging
from .errors import Refusal

# EC2's 60 rules, less the two that every group of ours has.
_MOST_RANGES = 58
_ANYWHERE = "0.0.0.0/0"


def refuse_ports(ports: Sequence[int], users_group: str | None) -> None:
    if ports and users_group:
        raise invalid(
            f"ports cannot be opened, since the security group {users_group} is yours.",
            "Open them there and remove `ports`, or remove aws.security_group_name.",
        )
    if len(port_ranges(ports)) > _MOST_RANGES:
        message = f"ports has more than the {_MOST_RANGES} ranges that AWS has room for."
        raise invalid(message, "Join them into ranges, such as 8000-8200.")


async def prepare(region: Region, offer: Offer, vpc: str, tags: Tags, ports: Sequence[int]) -> str:
    users = offer.details["security_group"]
    name = users or _name(tags)
    found = await region.find("SecurityGroups", {"group-name": name, "vpc-id": vpc})
    if users:
        if not found:
            message = f"{vpc} in {region.name} has no security group named {name}."
            raise invalid(message, "Make it, or remove aws.security_group_name.", Scope.REGION)
        return str(found[0]["GroupId"])
    group = (
        found[0] if found else await _make(region, name, vpc, {**offer.details["labels"], **tags})
    )
    await _allow(region, group, [*ports, offer.details["ssh_port"]])
    return str(group["GroupId"])


async def open_ports(region: Region, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
    refuse_ports(ports, offer.details["security_group"])
    if not ports:
        return
    if not (found := await _of_cluster(region, tags)):
        raise region.not_yet("the cluster's security group")
    for group in found:
        await _allow(region, group, ports)


async def clean_up(region: Region, tags: Tags) -> bool:
    """EC2 refuses until the instances' interfaces have gone."""
    found = await _of_cluster(region, tags)
    return all([await delete(region, each["GroupId"]) for each in found])


async def delete(region: Region, group: str) -> bool:
    try:
        await region.unless("InvalidGroup.NotFound", "delete_security_group", GroupId=group)
    except Refusal as refusal:
        if refusal.code != "DependencyViolation":
            raise
        return False
    return True


def _name(tags: Tags) -> str:
    """Names are unique in a VPC, so a repeated call cannot make a second group."""
    lasting = {k: v for k, v in tags.items() if k not in (CLUSTER_NAME_TAG, LAUNCH_TAG, RANK_TAG)}
    return f"sky-jupyter-{launch_id(json.dumps(lasting, sort_keys=True))}"


async def _of_cluster(region: Region, tags: Tags) -> list[Record]:
    return await region.find("SecurityGroups", {"group-name": _name(tags)})


async def _make(region: Region, name: str, vpc: str, tags: Tags) -> Record:
    request = {"GroupName": name, "Description": "One sky-jupyter cluster", "VpcId": vpc}
    request |= tagging(tags, "security-group")
    try:
        return {"GroupId": await region.ask("create_security_group", "GroupId", **request)}
    except Refusal as refusal:
        if refusal.code == "InvalidGroup.Duplicate":
            raise region.not_yet(f"the security group {name}") from None
        raise


async def _allow(region: Region, group: Record, ports: Sequence[int]) -> None:
    group_id, present = group["GroupId"], group.get("IpPermissions", ())
    peers = (pair.get("GroupId") for rule in present for pair in rule.get("UserIdGroupPairs", ()))
    rules: list[Record] = [
        _port_rule(*each) for each in port_ranges({*ports} - _open_ports(present))
    ]
    if group_id not in peers:
        rules.append({"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]})

    async def add(batch: list[Record]) -> bool:
        request = {"GroupId": group_id, "IpPermissions": batch}
        operation = "authorize_security_group_ingress"
        return await region.unless("InvalidPermission.Duplicate", operation, **request)

    # The listing may be stale, and one rule that is there already fails its whole batch.
    if rules and not await add(rules):
        for rule in rules:
            await add([rule])


def _port_rule(low: int, high: int) -> Record:
    anyone = [{"CidrIp": _ANYWHERE}]
    return {"IpProtocol": "tcp", "FromPort": low, "ToPort": high, "IpRanges": anyone}


def _open_ports(rules: Iterable[Record]) -> set[int]:
    ports: set[int] = set()
    for rule in rules:
        is_for_anyone = any(each["CidrIp"] == _ANYWHERE for each in rule.get("IpRanges", ()))
        if is_for_anyone and rule["IpProtocol"] == "tcp":
            ports.update(range(rule["FromPort"], rule["ToPort"] + 1))
    return ports
