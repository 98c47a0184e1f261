"""The AMI that an instance boots: the user's, or the latest Ubuntu that suits it."""

from __future__ import annotations

import re

from sky_jupyter.providers.catalog import Shape
from sky_jupyter.providers.contract import Offer, Scope
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.guest import has_nvidia

from .api import Record, Region
from .errors import Refusal

_PLAIN = "/aws/service/canonical/ubuntu/server/24.04/stable/current/{}/hvm/ebs-gp3/ami-id"
_GPU = "/aws/service/deeplearning/ami/{}/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
# NVIDIA's open kernel modules begin with Turing.
_BEFORE_TURING = ("K520", "K80", "M60", "V100")


def refuse_unknown(image: str | None) -> None:
    if image and not re.fullmatch(r"ami-[0-9a-f]{8,17}", image):
        raise invalid(
            f"image_id {image[:100]!r} is not an AMI's id.",
            "Give one such as ami-0123456789abcdef0, or remove it to get Ubuntu 24.04.",
        )


def has_default(shape: Shape) -> bool:
    """Whether a default image has its accelerator's driver. A slice of a GPU needs GRID's."""
    if not shape.accelerator:
        return True
    is_nvidia = (shape.accelerator_maker or "nvidia") == "nvidia"
    is_old = shape.accelerator.upper().startswith(_BEFORE_TURING)
    return is_nvidia and not is_old and not shape.accelerator_count % 1


async def find(region: Region, offer: Offer) -> Record:
    """Return its `image` and the name of its `root` device."""
    name, arch = offer.details["image"] or await _default(region, offer), offer.details["arch"]
    # A public image is deprecated after two years at most, and still boots.
    found = await region.find("Images", {"image-id": name}, IncludeDeprecated=True)
    if not found or found[0].get("State") != "available":
        fix = "An AMI belongs to one region: name that region, or give image_id one for each."
        raise invalid(f"{region.name} has no image {name} that you can use.", fix, Scope.REGION)
    image = found[0]
    if image.get("Architecture") != arch:
        message = f"{name} is for {image.get('Architecture')}, and {offer.instance_type} is {arch}."
        raise invalid(message, "Name an instance_type that suits it.", Scope.TYPE_IN_REGION)
    if image.get("RootDeviceType") != "ebs" or image.get("Platform"):
        raise invalid(f"{name} is not a Linux image on EBS.", "Use another.", Scope.REGION)
    root = image["RootDeviceName"]
    disks = (each for each in image.get("BlockDeviceMappings", ()) if each["DeviceName"] == root)
    least_gb = max((each.get("Ebs", {}).get("VolumeSize", 0) for each in disks), default=0)
    if least_gb > (offer.disk_gb or 0):
        message = f"The image {name} needs a disk of {least_gb} GB, not {offer.disk_gb}."
        raise invalid(message, f"Set disk_size to {least_gb} or more.")
    return {"image": name, "root": root}


async def _default(region: Region, offer: Offer) -> str:
    arch = offer.details["arch"]
    path = _GPU.format(arch) if has_nvidia(offer) else _PLAIN.format(arch.replace("x86_", "amd"))
    try:
        return str((await region.ask("get_parameter", "Parameter", Name=path))["Value"])
    except Refusal as refusal:
        if refusal.code != "ParameterNotFound":
            raise
        message = f"{region.name} publishes no image at {path}."
        raise invalid(message, "Set image_id.", Scope.TYPE_IN_REGION) from None
