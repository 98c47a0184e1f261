"""Making a VM, with its address and its network interface."""

from __future__ import annotations

import base64
from typing import Any

from sky_jupyter.providers.contract import ErrorKind, Offer, ProviderError, Scope
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.cloud import Launch
from sky_jupyter.providers.vm.records import LAUNCH_TAG, RANK_TAG

from . import images, machines
from .api import Api, Record
from .errors import Refusal
from .names import ADDRESS, DISK, FIREWALL, MEMBERS, NIC, VM, Site, name_of

_ADMIN = "azureuser"
_GOES_WITH_IT = {"deleteOption": "Delete"}


async def list_sizes(api: Api, region: str) -> dict[str, dict[str, str]]:
    """Return what each size can do, for those that the subscription may have in the region."""
    path = f"/subscriptions/{api.subscription}/providers/Microsoft.Compute/skus"
    return {
        sku["name"].lower(): {each["name"]: each["value"] for each in sku.get("capabilities") or ()}
        for sku in await api.all(path, {"$filter": f"location eq '{region}'"}, "resourceType")
        if sku["resourceType"] == "virtualMachines"
        if not any(each["type"] == "Location" for each in sku.get("restrictions") or ())
    }


def fit(offer: Offer, size: dict[str, str] | None) -> dict[str, Any]:
    """Return the image, and whether the size has accelerated networking."""
    kind = offer.instance_type
    if size is None:
        message = f"{kind} is not available to this subscription in {offer.region}."
        raise ProviderError(ErrorKind.CAPACITY, message, scope=Scope.TYPE_IN_REGION)
    image = offer.details["image"] or (images.GPU if offer.accelerator else images.CPU)
    is_arm = size.get("CpuArchitectureType") == "Arm64"
    boots = ["arm64"] if is_arm else size.get("HyperVGenerations", "V1").split(",")
    if not (reference := images.reference(image, boots)):
        message = f"{image} has no build that {kind} can boot ({', '.join(boots)})."
        raise invalid(message, "Set image_id to one that it can.", Scope.TYPE)
    # The user's own image may lack the drivers for it.
    is_accelerated = size.get("AcceleratedNetworkingEnabled") == "True" and image in images.TAGS
    return {"image": reference, "is_accelerated": is_accelerated}


async def launch(api: Api, asked: Launch) -> str:
    """Return the VM's id as soon as it has hardware, which is when Azure may still say no."""
    site = Site.of(asked.offer, asked.tags)
    suffix = f"-{asked.tags[LAUNCH_TAG][-8:]}-{asked.tags[RANK_TAG]}"
    vm = site.id(VM, suffix)
    common = {"location": site.region, "tags": asked.offer.details["labels"] | asked.tags}

    if found := await api.find(vm, machines.WITH_STATUS):
        if machines.provisioning_of(found) != "failed":
            return vm
        await api.delete(vm, wait=True)
    if not asked.offer.details["use_internal_ips"]:
        static = {"sku": {"name": "Standard"}, "properties": {"publicIPAllocationMethod": "Static"}}
        await api.put(site.id(ADDRESS, suffix), common | static)
    await api.put(site.id(NIC, suffix), common | {"properties": _interface(asked, site, suffix)})
    try:
        body = common | _machine(asked, site, suffix)
        await api.put(vm, body, or_until=lambda: machines.has_hardware(api, vm))
    except Refusal as refusal:
        if refusal.status == 200:
            await _discard(api, vm, refusal)
        raise
    return vm


async def _discard(api: Api, vm: str, refusal: Refusal) -> None:
    """A VM that could not be allocated stays, and its disk bills."""
    try:
        await api.delete(vm, wait=True)
    except ProviderError as error:
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"{refusal} {error}") from None


def _interface(asked: Launch, site: Site, suffix: str) -> Record:
    addresses = {
        "subnet": {"id": asked.prepared["subnet"]},
        "applicationSecurityGroups": [{"id": site.id(MEMBERS)}],
    }
    if not asked.offer.details["use_internal_ips"]:
        addresses["publicIPAddress"] = {"id": site.id(ADDRESS, suffix), "properties": _GOES_WITH_IT}
    return {
        "ipConfigurations": [{"name": "primary", "properties": addresses}],
        "networkSecurityGroup": {"id": site.id(FIREWALL)},
        "enableAcceleratedNetworking": asked.prepared["is_accelerated"],
    }


def _machine(asked: Launch, site: Site, suffix: str) -> Record:
    offer, identity = asked.offer, asked.prepared["identity"]
    key = {"path": f"/home/{_ADMIN}/.ssh/authorized_keys", "keyData": asked.authorized_key}
    disk = {
        "name": name_of(site.id(DISK, suffix)),
        "createOption": "FromImage",
        "diskSizeGB": offer.disk_gb,
        "managedDisk": {"storageAccountType": offer.details["disk_type"]},
    }
    properties: Record = {
        "hardwareProfile": {"vmSize": offer.instance_type},
        "storageProfile": {
            "imageReference": asked.prepared["image"],
            "osDisk": disk | _GOES_WITH_IT,
        },
        "networkProfile": {
            "networkInterfaces": [{"id": site.id(NIC, suffix), "properties": _GOES_WITH_IT}]
        },
        "osProfile": {
            "computerName": name_of(site.id(VM, suffix)),
            "adminUsername": _ADMIN,
            "customData": base64.b64encode(asked.user_data.encode()).decode(),
            "linuxConfiguration": {
                "disablePasswordAuthentication": True,
                "ssh": {"publicKeys": [key]},
            },
        },
    }
    if offer.spot:
        # At -1 it is evicted for room alone, and costs at most the usual price.
        properties |= {"priority": "Spot", "evictionPolicy": "Delete"}
        properties |= {"billingProfile": {"maxPrice": -1}}
    attached = {"type": "UserAssigned", "userAssignedIdentities": {identity: {}}}
    return {"properties": properties} | ({"identity": attached} if identity else {})
