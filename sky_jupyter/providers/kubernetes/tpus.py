"""GKE's TPUs: their two kinds of name, and the slices that their nodes form."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from sky_jupyter.providers.kubernetes.accelerators import TPU, TPU_LABEL, TPU_TOPOLOGY, Device
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.spec import Accelerator

# The nodes of a slice that spans hosts are those of one pool.
POOL_LABEL = "cloud.google.com/gke-nodepool"

_FLAT = {1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
_CUBIC = {4: "2x2x1", 8: "2x2x2", 16: "2x2x4", 32: "2x4x4", 64: "4x4x4", 128: "4x4x8"}
_LABEL_OF_GENERATION = {
    "tpu-v5litepod": "tpu-v5-lite-podslice",
    "tpu-v5e": "tpu-v5-lite-podslice",
    "tpu-v5lite": "tpu-v5-lite-device",
    "tpu-v6e": "tpu-v6e-slice",
    "tpu-v5p": "tpu-v5p-slice",
    "tpu-v4": "tpu-v4-podslice",
    "tpu7x": "tpu7x",
}
# Their Cloud TPU names count cores, of which a chip has two.
_CUBIC_LABELS = frozenset({"tpu-v5p-slice", "tpu-v4-podslice", "tpu7x"})
_CHIPS_OF_A_SHARED_SLICES_HOST = 4


@dataclass(frozen=True)
class TpuRequest:
    label: str
    # Of each pod, which must be all of its node's.
    chips: int
    # A Cloud TPU name gives the whole slice's. A label leaves it to the nodes.
    slice_chips: int | None

    def is_met_by(self, device: Device, chips: int, count: int) -> bool:
        if (device.resource, device.name, chips) != (TPU, self.label, self.chips):
            return False
        whole = slice_chips(device) or chips
        return whole == self.slice_chips if self.slice_chips else whole in (chips, chips * count)

    def possible(self, count: int) -> list[Device]:
        """Return the slice that an autoscaler would make: one for all the pods, if there is one."""
        shapes = _CUBIC if self.label in _CUBIC_LABELS else _FLAT
        together = self.chips * count if self.chips == _CHIPS_OF_A_SHARED_SLICES_HOST else 0
        whole = self.slice_chips or (together if together in shapes else self.chips)
        if whole not in shapes or self.chips > _most_on_a_host(self.label):
            return []
        labels = (TPU_LABEL, self.label), (TPU_TOPOLOGY, shapes[whole])
        return [Device(self.label, TPU, None, labels, shapes[whole])]


def is_tpu(asked: Accelerator) -> bool:
    return (asked.name or "").lower().startswith("tpu")


def read_tpu_request(asked: Accelerator, count: int) -> TpuRequest:
    name = (asked.name or "").lower()
    named = re.fullmatch(r"(tpu-v\w+|tpu7x)-([1-9][0-9]{0,4})", name)
    if not named:
        return TpuRequest(name, math.ceil(asked.count), None)
    if named[1] not in _LABEL_OF_GENERATION:
        known = ", ".join(f"{each}-N" for each in _LABEL_OF_GENERATION)
        raise invalid(f"GKE has no TPU like {name}.", f"Its TPUs are {known}.")
    if asked.count != 1:
        raise invalid(f"{name} names a whole slice, so it takes no count.", f"Use --gpus {name}.")
    label, number = _LABEL_OF_GENERATION[named[1]], int(named[2])
    # No slice has four cores. SkyPilot's files say 4 for the smallest, counting its chips.
    whole = number // 2 if label in _CUBIC_LABELS and number > 4 else number
    if whole <= _most_on_a_host(label):
        return TpuRequest(label, whole, whole)
    hosts = math.ceil(whole / _CHIPS_OF_A_SHARED_SLICES_HOST)
    if count != hosts:
        raise invalid(
            f"{name} is a slice of {hosts} hosts, which work only together.",
            f"Launch with --num-nodes {hosts}.",
        )
    return TpuRequest(label, _CHIPS_OF_A_SHARED_SLICES_HOST, whole)


def slice_chips(device: Device) -> int | None:
    if not re.fullmatch(r"[0-9]{1,4}(x[0-9]{1,4}){1,2}", device.topology or ""):
        return None
    return math.prod(map(int, (device.topology or "").split("x")))


def cloud_names(device: Device) -> list[str]:
    """Return what Cloud TPU calls the device's whole slice."""
    number = (slice_chips(device) or 0) * (2 if device.name in _CUBIC_LABELS else 1)
    generations = (key for key, label in _LABEL_OF_GENERATION.items() if label == device.name)
    return [f"{generation}-{number}" for generation in generations if number]


def hosts_in_slice(device: Device, chips: int) -> int:
    return max(1, (slice_chips(device) or 0) // max(chips, 1))


def _most_on_a_host(label: str) -> int:
    return 4 if label in _CUBIC_LABELS else 8
