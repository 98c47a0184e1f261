"""The `azure` provider."""

from __future__ import annotations

from sky_jupyter.providers.vm.lazy import FULL_CLOUD, LazyVmProvider


class AzureProvider(LazyVmProvider):
    name = "azure"
    capabilities = FULL_CLOUD
    cloud_path = "sky_jupyter.providers.azure.cloud:AzureCloud"
