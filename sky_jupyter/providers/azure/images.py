"""What a size is by its name, and which image it boots."""

from __future__ import annotations

import re

from sky_jupyter.providers.refusals import invalid

CPU, GPU = "skypilot:cpu-ubuntu-2204", "skypilot:gpu-ubuntu-2204"
_JAMMY, _NOBLE = "Canonical:0001-com-ubuntu-server-jammy", "Canonical:ubuntu-24_04-lts"
# By tag, then by what a size boots: a generation of Hyper-V, or Arm.
TAGS = {
    CPU: {
        "V2": f"{_JAMMY}:22_04-lts-gen2",
        "V1": f"{_JAMMY}:22_04-lts",
        "arm64": f"{_JAMMY}:22_04-lts-arm64",
    },
    "skypilot:cpu-ubuntu-2404": {
        "V2": f"{_NOBLE}:server",
        "V1": f"{_NOBLE}:server-gen1",
        "arm64": f"{_NOBLE}:server-arm64",
    },
    GPU: {"V2": "microsoft-dsvm:ubuntu-hpc:2204"},
    "skypilot:gpu-ubuntu-2404": {"V2": "microsoft-dsvm:ubuntu-hpc:2404"},
}
_IDS = {
    "id": r"/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/\S+",
    "communityGalleryImageId": r"/CommunityGalleries/\S+",
    "sharedGalleryImageId": r"/SharedGalleries/\S+",
}
# Standard_ family, vCPUs, those that are left on, features, then the accelerator and version.
_SIZE = re.compile(r"Standard_([A-Z]+)\d+(?:-\d+)?([a-z]*)(?:_.*?)??(?:_v(\d+))?")


def is_arm(size: str) -> bool:
    parts = _SIZE.fullmatch(size)
    return parts is not None and "p" in parts[2]


def has_premium_disks(size: str) -> bool:
    parts = _SIZE.fullmatch(size)
    return parts is not None and ("s" in parts[2] or parts[1] in ("DS", "GS"))


def is_usual(size: str) -> bool:
    """Catalogs also list sizes that are burstable, confidential, retired or Arm, often for less."""
    if not (parts := _SIZE.fullmatch(size)) or is_arm(size) or not has_premium_disks(size):
        return False
    first_version = {"D": 3, "E": 3, "F": 2, "M": 1, "NC": 3, "ND": 2, "NV": 3}.get(parts[1])
    return first_version is not None and int(parts[3] or 1) >= first_version


def needs_own_driver(size: str) -> bool:
    """These take NVIDIA's GRID driver or AMD's, which the default image lacks."""
    return size.startswith(("Standard_NV", "Standard_NG")) or "_MI" in size


def refuse_unknown(image: str) -> None:
    if image not in TAGS and _reference(image) is None:
        raise invalid(
            f"image_id {image[:200]!r} is not an Azure image.",
            "Write PUBLISHER:OFFER:SKU:VERSION, the id of an image or of one in a gallery, or one "
            f"of {', '.join(TAGS)}.",
        )


def reference(image: str, boots: list[str]) -> dict[str, str] | None:
    """Return None for a tag that has no build of those kinds."""
    if image not in TAGS:
        return _reference(image)
    build = next((urn for kind, urn in TAGS[image].items() if kind in boots), None)
    return _reference(f"{build}:latest") if build else None


def _reference(image: str) -> dict[str, str] | None:
    if re.fullmatch(r"[\w.-]+(:[\w.-]+){3}", image):
        return dict(zip(("publisher", "offer", "sku", "version"), image.split(":"), strict=True))
    return next(
        ({key: image} for key, form in _IDS.items() if re.fullmatch(form, image, re.I)), None
    )
