"""Launching, listing, stopping, starting and terminating the instances of one region."""

from __future__ import annotations

from node_runtime.wire import NoticeSource, SelfEnd
from sky_jupyter.providers.contract import ErrorKind, NodeState, Offer, ProviderError, Scope
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.cloud import Instance, Launch
from sky_jupyter.providers.vm.records import LAUNCH_TAG, OUR_TAGS

from .api import Record, Region, tagging, tags_of
from .logins import metadata_url

_STATES = {
    "pending": NodeState.PENDING,
    "running": NodeState.RUNNING,
    "stopping": NodeState.STOPPING,
    "stopped": NodeState.STOPPED,
    "shutting-down": NodeState.TERMINATING,
}
_ENDING = (NodeState.TERMINATING, NodeState.ENDED)
_WRONG_STATE, _NOT_FOUND = "IncorrectInstanceState", "InvalidInstanceID.NotFound"


async def launch(region: Region, launch: Launch) -> Instance:
    made = await region.ask("run_instances", "Instances", **_request(launch))
    if not made:
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, "AWS answered a launch with no instance.")
    if _state(made[0]) in _ENDING:
        message = "AWS accepted the instance, and then terminated it."
        raise ProviderError(ErrorKind.CAPACITY, message, scope=Scope.OFFER)
    return Instance(made[0]["InstanceId"], _state(made[0]), launch.tags)


async def list_ours(region: Region) -> list[Record]:
    filters = {"tag-key": [LAUNCH_TAG], "instance-state-name": list(_STATES)}
    return await region.find("Instances", filters)


def describe(region: Region, offer: Offer, record: Record) -> Instance:
    is_spot = is_spot_instance(record)
    metadata = {"metadata": metadata_url(region.login.facts["endpoint"])}
    private_ip = record.get("PrivateIpAddress")
    return Instance(
        record["InstanceId"],
        _state(record),
        our_tags(record),
        private_ip,
        private_ip if offer.details["use_internal_ips"] else record.get("PublicIpAddress"),
        offer.details["ssh_port"],
        SelfEnd("shutdown", {"effect": "delete" if is_spot else "stop"}, keeps_disk=True),
        notice_source=NoticeSource("aws", metadata) if is_spot else None,
    )


def is_spot_instance(record: Record) -> bool:
    return record.get("InstanceLifecycle") == "spot"


def our_tags(record: Record) -> dict[str, str]:
    return {key: value for key, value in tags_of(record).items() if key.startswith(OUR_TAGS)}


async def state_of(region: Region, instance_id: str) -> NodeState | None:
    found = await region.find("Instances", {"instance-id": instance_id})
    return _state(found[0]) if found else None


async def stop(region: Region, instance_id: str) -> None:
    state = await state_of(region, instance_id)
    if state not in (NodeState.STOPPING, NodeState.STOPPED, *_ENDING):
        await region.send("stop_instances", InstanceIds=[instance_id])


async def start(region: Region, instance_id: str) -> None:
    if await region.unless(_WRONG_STATE, "start_instances", InstanceIds=[instance_id]):
        return
    state = await state_of(region, instance_id)
    if state in _ENDING:
        raise invalid(f"{instance_id} was terminated, so it cannot start.", "Launch again.")
    if state not in (NodeState.PENDING, NodeState.RUNNING):
        raise ProviderError(ErrorKind.THROTTLED, f"{instance_id} has not finished stopping.")


async def terminate(region: Region, instance_id: str) -> None:
    """One that is too new to be found is terminated again when it is first listed."""
    await region.unless(_NOT_FOUND, "terminate_instances", InstanceIds=[instance_id])


def _state(record: Record) -> NodeState:
    name = record["State"]["Name"]
    return NodeState.ENDED if name == "terminated" else _STATES.get(name, NodeState.PENDING)


def _request(launch: Launch) -> Record:
    """It must be the same at every try, or EC2 refuses the token."""
    offer, details, prepared = launch.offer, launch.offer.details, launch.prepared
    disk = {
        "VolumeType": "gp3",
        "VolumeSize": offer.disk_gb,
        "Iops": details["iops"],
        "Throughput": details["throughput"],
        "DeleteOnTermination": True,
    } | ({"Encrypted": True} if details["disk_encrypted"] else {})
    interface = {
        "DeviceIndex": 0,
        "SubnetId": prepared["subnet"],
        "Groups": [prepared["group"]],
        "AssociatePublicIpAddress": not details["use_internal_ips"],
        "DeleteOnTermination": True,
    }
    request = {
        "ClientToken": launch.token,
        "ImageId": prepared["image"],
        "InstanceType": offer.instance_type,
        "MinCount": 1,
        "MaxCount": 1,
        "UserData": launch.user_data,
        "BlockDeviceMappings": [{"DeviceName": prepared["root"], "Ebs": disk}],
        "NetworkInterfaces": [interface],
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled"},
        # Never "terminate" where it can stop: the disk may hold the only copy of a result.
        "InstanceInitiatedShutdownBehavior": "terminate" if offer.spot else "stop",
        **tagging({"Name": launch.name} | details["labels"] | launch.tags, "instance", "volume"),
    }
    if offer.spot:
        options = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        request["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": options}
    if profile := details["instance_profile"]:
        request["IamInstanceProfile"] = {"Arn" if profile.startswith("arn:") else "Name": profile}
    return request
