"""What Azure says of VMs. Their tags, power and addresses each come from a listing of their own."""

from __future__ import annotations

from sky_jupyter.providers.contract import NodeState
from sky_jupyter.providers.tasks import on_all
from sky_jupyter.providers.vm.records import LAUNCH_TAG

from .api import Api, Record
from .names import ADDRESS, NIC, VM

WITH_STATUS = {"$expand": "instanceView"}
_BY_POWER = {
    "running": NodeState.RUNNING,
    "stopping": NodeState.STOPPING,
    "deallocating": NodeState.STOPPING,
    "deallocated": NodeState.STOPPED,
}


async def list_ours(api: Api, region: str | None) -> list[Record]:
    """Return the VMs with our tags, each with its `instanceView`."""
    kind = f"Microsoft.Compute/locations/{region}/virtualMachines" if region else VM
    ours = [vm for vm in await api.everywhere(kind) if LAUNCH_TAG in (vm.get("tags") or {})]
    if not ours:
        return []
    statuses = {vm["id"].lower(): vm for vm in await api.everywhere(VM, {"statusOnly": "true"})}

    async def with_status(vm: Record) -> Record | None:
        if (status := statuses.get(vm["id"].lower())) and power_of(status):
            view = {"instanceView": status["properties"]["instanceView"]}
            return vm | {"properties": vm["properties"] | view}
        # That listing leaves out a power state now and then.
        return await api.find(vm["id"], WITH_STATUS)

    return [vm for vm in await on_all(map(with_status, ours)) if vm]


def power_of(vm: Record) -> str | None:
    return _status(vm, "powerstate")


def provisioning_of(vm: Record) -> str:
    return _status(vm, "provisioningstate") or vm["properties"]["provisioningState"].lower()


def state_of(vm: Record) -> NodeState:
    power, provisioning = power_of(vm), provisioning_of(vm)
    if provisioning == "deleting":
        return NodeState.TERMINATING
    if provisioning == "creating":
        # Until then cloud-init has not given it our keys, and it may yet fail.
        return NodeState.PENDING
    if bills_while_off(vm):
        return NodeState.STOPPING
    if power is None:
        # Of a VM that is ending and was never seen to run, the broker tries the next offer.
        return NodeState.TERMINATING if provisioning == "failed" else NodeState.UNREACHABLE
    return _BY_POWER.get(power, NodeState.PENDING)


async def has_hardware(api: Api, vm_id: str) -> bool:
    vm = await api.find(vm_id, WITH_STATUS)
    return vm is not None and power_of(vm) in ("starting", "running")


def bills_while_off(vm: Record) -> bool:
    """It was shut down from within. One that is being started passes through that state too."""
    return power_of(vm) == "stopped" and provisioning_of(vm) in ("succeeded", "failed")


class Addresses:
    """Both of a VM's addresses last as long as it does, even while it is deallocated."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str | None, str | None]] = {}

    async def of(self, api: Api, vms: list[Record]) -> list[tuple[str | None, str | None]]:
        """Return the private and the public one of each."""
        if any(_interface(vm) not in self._known for vm in vms):
            interfaces, public = await on_all(api.everywhere(kind) for kind in (NIC, ADDRESS))
            by_id = {each["id"].lower(): each["properties"].get("ipAddress") for each in public}
            for interface in interfaces:
                for each in interface["properties"]["ipConfigurations"][:1]:
                    private = each["properties"].get("privateIPAddress")
                    attached = each["properties"].get("publicIPAddress")
                    outer = by_id.get(attached["id"].lower()) if attached else None
                    if private and (outer or not attached):
                        self._known[interface["id"].lower()] = private, outer
        return [self._known.get(_interface(vm), (None, None)) for vm in vms]

    def forget(self) -> None:
        self._known.clear()


def _interface(vm: Record) -> str:
    return str(vm["properties"]["networkProfile"]["networkInterfaces"][0]["id"]).lower()


def _status(vm: Record, kind: str) -> str | None:
    statuses = (vm["properties"].get("instanceView") or {}).get("statuses") or ()
    codes = (each.get("code", "").lower().split("/") for each in statuses)
    return next((code[1] for code in codes if code[0] == kind and code[1] != "unknown"), None)
