"""The catalog's offers, completed with the task's choices. Nothing here calls Azure."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from sky_jupyter.providers.catalog import Catalog, Shape
from sky_jupyter.providers.contract import Caller, Offer
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm import offering
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.spec import Config, Resources

from . import identities, images, networks

_DISKS = {"low": "Standard_LRS", "medium": "StandardSSD_LRS", "high": "Premium_LRS"}


def _label_fault(key: str, value: str) -> str | None:
    is_fine = re.fullmatch(r"[^<>%&\\?/\x00-\x1f]{1,512}", key) and len(value) <= 256
    return None if is_fine else r"A key is up to 512 characters, none of <>%&\?/. A value, 256."


TERMS = offering.Terms(
    "azure",
    disk_gb=(64, 4095),
    honours={"image_id", "disk_tier"},
    # Of Azure's fifty tags. The rest are ours.
    most_labels=40,
    label_fault=_label_fault,
    is_arm=lambda shape: images.is_arm(shape.instance_type),
)


def find_offers(catalog: Catalog, wanted: Resources, caller: Caller, login: Login) -> list[Offer]:
    _refuse_fields(wanted, caller.config)

    def usable(shape: Shape) -> bool:
        return bool(wanted.instance_type) or images.is_usual(shape.instance_type)

    found = offering.find_offers(TERMS, catalog, wanted, caller, login.account, usable=usable)
    offers = [_complete(offer, wanted, caller.config) for offer in found]
    if not (bootable := [each for each in offers if not _lacks_driver(each)]):
        raise invalid(
            f"{offers[0].instance_type} needs a GPU driver that the default image lacks.",
            "Set image_id to an image with NVIDIA's GRID driver or AMD's, or ask for another GPU.",
        )
    return identities.plan(bootable, login, caller.config)


def placement(config: Config) -> dict[str, Any]:
    return {
        "resource_group": config.get("azure.resource_group_vm"),
        "network": config.get("azure.vpc_name"),
        "subnet": config.get("azure.subnet_name"),
    }


def _refuse_fields(wanted: Resources, config: Config) -> None:
    if wanted.disk_tier == "ultra":
        raise invalid("disk_tier: ultra cannot be a boot disk on Azure.", "Use high or best.")
    size = wanted.instance_type
    if size and wanted.disk_tier == "high" and not images.has_premium_disks(size):
        raise invalid(f"disk_tier: high is not for {size}.", "Use medium, or a size with an s.")
    networks.port_ranges(wanted.port_numbers())
    for key in ("azure.subnet_name", "azure.use_internal_ips"):
        if config.get(key) and not config.get("azure.vpc_name"):
            raise invalid(f"{key} needs a network of your own.", "Set azure.vpc_name too.")


def _complete(offer: Offer, wanted: Resources, config: Config) -> Offer:
    if image := offer.details["image"]:
        images.refuse_unknown(image)
    best = "high" if images.has_premium_disks(str(offer.instance_type)) else "medium"
    tier = best if wanted.disk_tier == "best" else wanted.disk_tier or "medium"
    details = offer.details | placement(config) | {"disk_type": _DISKS[tier]}
    # An evicted one is deleted, and Azure gives no promise that a stopped one could start again.
    return replace(offer, details=details, can_stop=not offer.spot)


def _lacks_driver(offer: Offer) -> bool:
    return not offer.details["image"] and images.needs_own_driver(str(offer.instance_type))
