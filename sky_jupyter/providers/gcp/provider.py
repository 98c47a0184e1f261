"""The `gcp` provider."""

from __future__ import annotations

from sky_jupyter.providers.vm.lazy import FULL_CLOUD, LazyVmProvider


class GcpProvider(LazyVmProvider):
    name = "gcp"
    capabilities = FULL_CLOUD
    cloud_path = "sky_jupyter.providers.gcp.cloud:GcpCloud"
