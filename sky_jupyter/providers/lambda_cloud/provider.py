"""The `lambda` provider."""

from sky_jupyter.providers.contract import Capability
from sky_jupyter.providers.vm.lazy import FULL_CLOUD, LazyVmProvider


class LambdaProvider(LazyVmProvider):
    name = "lambda"
    capabilities = FULL_CLOUD - {Capability.STOP, Capability.SPOT}
    cloud_path = "sky_jupyter.providers.lambda_cloud.cloud:LambdaCloud"
