"""The `vast` provider."""

from __future__ import annotations

from sky_jupyter.providers.contract import Capability
from sky_jupyter.providers.vm.lazy import RENTING_CLOUD, LazyVmProvider


class VastProvider(LazyVmProvider):
    name = "vast"
    capabilities = RENTING_CLOUD | {Capability.STOP, Capability.SPOT}
    cloud_path = "sky_jupyter.providers.vast.cloud:VastCloud"
