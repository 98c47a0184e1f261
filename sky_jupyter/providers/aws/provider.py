"""The `aws` provider."""

from __future__ import annotations

from sky_jupyter.providers.vm.lazy import FULL_CLOUD, LazyVmProvider


class AwsProvider(LazyVmProvider):
    name = "aws"
    capabilities = FULL_CLOUD
    cloud_path = "sky_jupyter.providers.aws.cloud:AwsCloud"
