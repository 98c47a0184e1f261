"""The `do` provider."""

from sky_jupyter.providers.contract import Capability
from sky_jupyter.providers.vm.lazy import FULL_CLOUD, LazyVmProvider


class DigitalOceanProvider(LazyVmProvider):
    name = "do"
    capabilities = FULL_CLOUD - {Capability.SPOT}
    cloud_path = "sky_jupyter.providers.digitalocean.cloud:DigitalOceanCloud"
