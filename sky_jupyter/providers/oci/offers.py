"""The catalog's offers, held to what the account reaches and completed with the task's choices.

Nothing here calls OCI or imports its SDK.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sky_jupyter.providers.catalog import Catalog
from sky_jupyter.providers.containers import container_image, machine_images
from sky_jupyter.providers.contract import Offer
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm import offering
from sky_jupyter.providers.vm.guest import port_ranges
from sky_jupyter.spec import Config, Resources

from . import groups, images, shapes
from .accounts import Tenancy
from .profiles import CHECK_AGAIN
from .sites import Sites, region_of

_VPUS_PER_GB = {"low": 10, "medium": 20, "high": 60, "ultra": 120, "best": 120}


def _label_fault(key: str, value: str) -> str | None:
    if re.fullmatch(r"[!-\-/-~]{1,100}", key) and len(value) <= 256:
        return None
    return "A key is up to 100 ASCII characters with no period or space; a value, up to 256."


_TERMS = offering.Terms(
    "oci",
    disk_gb=(50, 32_768),
    honours={"image_id", "disk_tier"},
    # Of OCI's ten tags. The rest are ours.
    most_labels=5,
    label_fault=_label_fault,
    is_arm=lambda shape: shapes.is_arm(shape.instance_type),
)


def find_offers(
    catalog: Catalog, tenancy: Tenancy, wanted: Resources, config: Config
) -> list[Offer]:
    sites = Sites(config, tenancy.id)
    regions = _regions(tenancy, sites, wanted)
    found = _one_size_each(offering.prefer_x86(_TERMS, catalog, wanted, regions, None))
    return [_complete(offer, tenancy, sites, wanted, config) for offer in found]


def refuse_fields(wanted: Resources, config: Config) -> None:
    offering.refuse_outside_terms(_TERMS, wanted, config)
    if len(port_ranges(wanted.port_numbers())) > groups.MOST_RANGES:
        message = f"ports has more than the {groups.MOST_RANGES} ranges that OCI has room for."
        raise invalid(message, "Join them into ranges, such as 8000-8200.")
    image = machine_images(wanted) or {}
    for each in [image] if isinstance(image, str) else image.values():
        images.refuse_unknown(each, "image_id")


def _regions(tenancy: Tenancy, sites: Sites, wanted: Resources) -> list[str]:
    named = wanted.region and wanted.region.lower()
    if named and named not in tenancy.regions:
        raise invalid(
            f"The OCI tenancy is not subscribed to {named}. It has {', '.join(tenancy.regions)}.",
            f"Use one of those, or subscribe in the OCI console and run {CHECK_AGAIN}.",
        )
    obstacles = {
        region: _obstacle(region, tenancy, sites.settings(region), wanted)
        for region in ([named] if named else tenancy.regions)
    }
    if usable := [region for region, obstacle in obstacles.items() if not obstacle]:
        return usable
    listed = "; ".join(f"{region}, {obstacle}" for region, obstacle in obstacles.items())
    raise invalid(f"No OCI region can be used: {listed}.", "Each region has its own OCIDs.")


def _obstacle(
    region: str, tenancy: Tenancy, settings: Mapping[str, str], wanted: Resources
) -> str | None:
    key, image = _image(region, settings, wanted, has_gpus=bool(wanted.accelerators))
    if image is None:
        return "image_id has no image for it"
    for name, value in {**settings, key: image}.items():
        is_used = name in (key, "vcn_ocid", "vcn_subnet")
        if is_used and (home := region_of(value, tenancy.regions) or region) != region:
            return f"{name} is in {home}"
    return None


def _image(
    region: str, settings: Mapping[str, str], wanted: Resources, *, has_gpus: bool
) -> tuple[str, str | None]:
    """Return the key that chooses the image, and what it says."""
    if isinstance(given := machine_images(wanted), str):
        return "image_id", given
    own = {key.lower(): each for key, each in (given or {}).items()}.get(region)
    if given or (wanted.image_id and not container_image(wanted, region)):
        return "image_id", own
    key = "image_tag_gpu" if has_gpus else "image_tag_general"
    return key, settings.get(key, images.GPU if has_gpus else images.GENERAL)


def _one_size_each(offers: list[Offer]) -> list[Offer]:
    """Where a flexible shape is refused, a larger size of it would be too."""
    cheapest: dict[tuple[str | None, ...], Offer] = {}
    for offer in offers:
        shape = shapes.shape_of(str(offer.instance_type))
        cheapest.setdefault((offer.region, offer.zone, shape), offer)
    return list(cheapest.values())


def _complete(
    offer: Offer, tenancy: Tenancy, sites: Sites, wanted: Resources, config: Config
) -> Offer:
    region, kind = str(offer.region).lower(), str(offer.instance_type)
    settings, shape = sites.settings(region), shapes.shape_of(kind)
    key, image = _image(region, settings, wanted, has_gpus=bool(offer.accelerator))
    images.refuse_unknown(str(image), key)
    details: dict[str, Any] = {
        "disable_ecc": config.get("nvidia_gpus.disable_ecc"),
        "tenancy": tenancy.id,
        "compartment": settings["compartment_ocid"],
        "vcn": settings.get("vcn_ocid"),
        "subnet": settings.get("vcn_subnet"),
        "image": image,
        "vpus_per_gb": _VPUS_PER_GB[wanted.disk_tier or "low"],
        "labels": dict(wanted.labels or {}),
        "ssh_port": config.get("oci.ssh_port"),
    }
    is_arm = shapes.is_arm(kind) or offer.details.get("arch") == "arm64"
    return replace(
        offering.complete(_TERMS, offer, wanted, details, is_arm),
        region=region,
        can_stop=not offer.spot,
        stop_ends_bill=not tenancy.bills_when_stopped.get(shape, not shapes.stop_ends_bill(shape)),
    )
