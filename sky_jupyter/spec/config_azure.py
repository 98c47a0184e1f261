"""The settings under `azure`."""

from __future__ import annotations

from typing import Any

from . import readers
from .config_clouds import Setting, cloud_settings
from .places import Place
from .readers import matching

_IN_GROUP = r"(?i)(/subscriptions/[\w-]+/resourceGroups/[\w().-]+/providers/{}/)?"
_IDENTITIES = ("NO_UPLOAD", "SERVICE_ACCOUNT", "LOCAL_CREDENTIALS")
_NAME = r"\w([\w.-]{0,126}\w)?"
_read_group = matching(r"[\w().-]{0,89}[\w()-]", "the name of a resource group")
_read_subscription = matching(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", "a subscription's id")
_read_network = matching(
    _IN_GROUP.format("Microsoft.Network/virtualNetworks") + _NAME,
    "the name or the id of a virtual network",
)
_read_named_identity = matching(
    _IN_GROUP.format("Microsoft.ManagedIdentity/userAssignedIdentities") + _NAME,
    f"{', '.join(_IDENTITIES)}, or the name or the id of a managed identity",
)


def _read_identity(value: Any, at: Place) -> str:
    name: str = _read_named_identity(value, at)
    return name.upper() if name.upper() in _IDENTITIES else name


SETTINGS = {
    **cloud_settings("azure", "labels", "use_internal_ips", "ssh_proxy_command"),
    "azure.auth": Setting(readers.choice("default", "managed_identity"), "default"),
    "azure.remote_identity": Setting(_read_identity, "NO_UPLOAD"),
    "azure.resource_group_vm": Setting(_read_group, None),
    "azure.subnet_name": Setting(matching(_NAME, "the name of a subnet"), None),
    "azure.subscription_id": Setting(_read_subscription, None),
    "azure.vpc_name": Setting(_read_network, None),
}
