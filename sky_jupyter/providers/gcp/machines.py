"""What a machine type's name says: its processors, its disks, its image and its GPUs."""

from __future__ import annotations

import re
from typing import Any

from sky_jupyter.providers.contract import Offer
from sky_jupyter.providers.refusals import invalid

# Unlike the default for GPUs, it has NVIDIA's container toolkit.
FOR_CONTAINERS = (
    "projects/deeplearning-platform-release/global/images/family/"
    "common-cu129-ubuntu-2204-nvidia-580"
)
FOR_CONTAINERS_GB = 100
_TAG = re.compile(r"skypilot:(?:custom-)?(cpu|gpu)-ubuntu-(2[24]04)")
_IMAGE = re.compile(r"(projects/[\w.:-]+/)?global/images/(family/)?[a-z][a-z0-9-]*", re.ASCII)
_HYPERDISK_ONLY = re.compile(r"[a-z][4-9]|a3-ultragpu|.*-metal")
_WITH_STANDARD_DISKS = re.compile(r"(n1|n2d?|e2|t2[ad]|c2d?|m[12]|a2|f1|g1)-")
_PERSISTENT = {"low": "pd-standard", "medium": "pd-balanced"}
# IOPS and MB/s. The most that the smallest disk may have is 25,000.
_HYPERDISK = {"low": (3000, 140), "medium": (3600, 290), "high": (10_000, 500)}
_FASTEST = (25_000, 1200)


def is_arm(instance_type: str) -> bool:
    return bool(re.match(r"(t2a|c4a|n4a|a4x)-", instance_type))


def attached_gpu(offer: Offer) -> str | None:
    """Only N1 hosts are told their GPUs. The others come with them."""
    is_attached = offer.accelerator and str(offer.instance_type).startswith("n1-")
    return f"nvidia-tesla-{str(offer.accelerator).lower()}" if is_attached else None


def disk_of(instance_type: str, tier: str) -> dict[str, Any]:
    if _HYPERDISK_ONLY.match(instance_type):
        iops, throughput = _HYPERDISK.get(tier, _FASTEST)
        speed = {"provisionedIops": iops, "provisionedThroughput": throughput}
        return {"diskType": "hyperdisk-balanced", **speed}
    if tier == "low" and not _WITH_STANDARD_DISKS.match(instance_type):
        tier = "medium"
    return {"diskType": _PERSISTENT.get(tier, "pd-ssd")}


def image_of(offer: Offer) -> str:
    arm = offer.details["arch"] == "arm64"
    default = f"skypilot:{'gpu' if offer.accelerator else 'cpu'}-ubuntu-{2404 if arm else 2204}"
    if offer.accelerator and offer.container_image and not arm:
        default = FOR_CONTAINERS
    image = str(offer.details["image"] or default)
    image = image.removeprefix("https://www.googleapis.com/compute/v1/")
    if _IMAGE.fullmatch(image):
        return image
    if not (tag := _TAG.fullmatch(image)):
        raise invalid(
            f"image_id {image[:200]!r} names no disk image on GCP.",
            "Use projects/PROJECT/global/images/NAME, the same with family/NAME, "
            "or a tag like skypilot:gpu-ubuntu-2204.",
        )
    release, arch = tag[2], "arm64" if arm else "amd64"
    if tag[1] == "gpu":
        family = f"ubuntu-accelerator-{release}-{arch}-with-nvidia-580"
        return f"projects/ubuntu-os-accelerator-images/global/images/family/{family}"
    family = f"ubuntu-{release}-lts-{arch}".replace("2204-lts-amd64", "2204-lts")
    return f"projects/ubuntu-os-cloud/global/images/family/{family}"
