"""The `oci` provider."""

from __future__ import annotations

from sky_jupyter.providers.vm.lazy import FULL_CLOUD, LazyVmProvider


class OciProvider(LazyVmProvider):
    name = "oci"
    capabilities = FULL_CLOUD
    cloud_path = "sky_jupyter.providers.oci.cloud:OciCloud"
