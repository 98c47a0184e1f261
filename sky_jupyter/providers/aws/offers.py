"""The catalog's offers, held to the account's zones. Nothing here calls AWS or imports its SDK."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from sky_jupyter.providers.catalog import Catalog, Shape
from sky_jupyter.providers.containers import machine_images
from sky_jupyter.providers.contract import Caller, Offer, ProviderError
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm import offering
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.spec import Config, Resources

from . import groups, images

# IOPS and MiB/s of a gp3 volume. The first are free.
_TIERS = {"low": (3000, 125), "medium": (6000, 250), "high": (12000, 500), "ultra": (16000, 1000)}
_MOST_IOPS_PER_GB, _IOPS_PER_MIB = 500, 4
_MOST_COMMAND_BYTES = 10_000
_BROKER_DELETES = "While the broker is off, autodown only stops it, and its disk still bills."


def _label_fault(key: str, value: str) -> str | None:
    if 0 < len(key) <= 127 and len(value) <= 256 and not key.lower().startswith("aws:"):
        return None
    return "A key has up to 127 characters and does not start with aws:. A value has up to 256."


def _is_arm(shape: Shape) -> bool:
    """Older catalogs do not say. Graviton's families have a g after their generation."""
    is_graviton = bool(re.match(r"a1\.|[a-z]+\d+g", shape.instance_type))
    return shape.arch == "arm64" if shape.arch else is_graviton


TERMS = offering.Terms(
    "aws",
    disk_gb=(8, 65_536),
    honours={"image_id", "disk_tier", "local_disk"},
    # Of EC2's 50 tags.
    most_labels=44,
    label_fault=_label_fault,
    is_arm=_is_arm,
)


def find_offers(catalog: Catalog, login: Login, wanted: Resources, caller: Caller) -> list[Offer]:
    zones, own = login.facts["zones"], _details(caller.config)
    groups.refuse_ports(wanted.port_numbers(), own["security_group"])

    def search(*, is_any_usable: bool) -> list[Offer]:
        def is_usable(shape: Shape) -> bool:
            # A Mac needs a dedicated host.
            is_mac = shape.instance_type.startswith("mac")
            return not is_mac and (is_any_usable or images.has_default(shape))

        asked = replace(wanted, zone=_as_in_catalog(wanted.zone, catalog, zones))
        return offering.find_offers(
            TERMS, catalog, asked, caller, login.account, regions=zones, usable=is_usable
        )

    try:
        found = search(is_any_usable=bool(machine_images(wanted)))
    except ProviderError:
        needy = search(is_any_usable=True)[0]
        message = f"AWS's default images have no driver for the {needy.accelerator} of "
        fix = "Set image_id to an AMI that has one, or ask for another accelerator."
        raise invalid(f"{message}{needy.instance_type}.", fix) from None
    placed = [(each, _zone_name(each, zones[each.region])) for each in found]
    if not (offers := [_complete(it, zone, wanted, own) for it, zone in placed if zone]):
        message = f"The AWS account does not have the zone {found[0].zone}."
        raise invalid(message, "Use another, or run `check aws` if the account has changed.")
    return offers


def _as_in_catalog(zone: str | None, catalog: Catalog, zones: dict[str, Any]) -> str | None:
    ids = {name: each for here in zones.values() for each, name in here.items()}
    zone_id = ids.get((zone or "").lower())
    return zone_id if zone_id and catalog.locations(None, zone_id) else zone


def _zone_name(offer: Offer, zones: dict[str, str]) -> str | None:
    if offer.zone is None:
        return min(zones.values(), default=None)
    return offer.zone if offer.zone in zones.values() else zones.get(offer.zone)


def _details(config: Config) -> dict[str, Any]:
    vpc, vpcs = config.get("aws.vpc_name"), config.get("aws.vpc_names")
    if vpc and vpcs:
        raise invalid("aws.vpc_name and aws.vpc_names are both set.", "Keep one of them.")
    identity, profile = config.get("aws.remote_identity"), config.get("aws.instance_profile")
    if identity == "SERVICE_ACCOUNT" and not profile:
        raise invalid(
            "aws.remote_identity is SERVICE_ACCOUNT, but the instances would have no role.",
            "Set aws.instance_profile to the name of an IAM instance profile.",
        )
    commands = config.get("aws.post_provision_runcmd")
    if len(ascii(commands)) > _MOST_COMMAND_BYTES:
        message = f"aws.post_provision_runcmd is above {_MOST_COMMAND_BYTES:,} bytes."
        raise invalid(message, "EC2's user data is small. Have it download a script instead.")
    return {
        "vpc_names": [vpc] if vpc else vpcs,
        "subnet_names": config.get("aws.subnet_names"),
        "security_group": config.get("aws.security_group_name"),
        "disk_encrypted": config.get("aws.disk_encrypted"),
        "instance_profile": profile,
        "first_boot": commands,
    }


def _complete(offer: Offer, zone: str, wanted: Resources, own: dict[str, Any]) -> Offer:
    images.refuse_unknown(offer.details["image"])
    tier = "ultra" if wanted.disk_tier == "best" else wanted.disk_tier or "low"
    iops = min(_TIERS[tier][0], (offer.disk_gb or 0) * _MOST_IOPS_PER_GB)
    disk = {"iops": iops, "throughput": min(_TIERS[tier][1], iops // _IOPS_PER_MIB)}
    notes = list(offer.notes)
    if tier != "low":
        notes.append(f"The disk's {iops:,} IOPS and {disk['throughput']} MiB/s are billed apart.")
    if wanted.local_disk:
        notes.append("Its local disks are attached, and left for the image or `setup` to mount.")
    if wanted.autostop and wanted.autostop.down and not offer.spot:
        notes.append(_BROKER_DELETES)
    return replace(
        offer,
        # As the user wrote it, whether as a name or as an id.
        zone=wanted.zone.lower() if wanted.zone else zone,
        details=offer.details | own | disk | {"zone": zone},
        notes=notes,
        can_stop=not offer.spot,
        ends_itself=True,
    )
