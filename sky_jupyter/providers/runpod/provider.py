"""The `runpod` provider."""

from __future__ import annotations

from sky_jupyter.providers.vm.lazy import RENTING_CLOUD, LazyVmProvider


class RunPodProvider(LazyVmProvider):
    name = "runpod"
    # RunPod can stop a pod, but wipes its disk when it does.
    capabilities = RENTING_CLOUD
    cloud_path = "sky_jupyter.providers.runpod.cloud:RunPodCloud"
