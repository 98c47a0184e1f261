"""What the registry builds for a cloud. Every broker builds them all, so it imports nothing."""

from __future__ import annotations

import functools
import pkgutil
from typing import Any

from sky_jupyter.providers.contract import Capability, ProviderContext

# What `VmProvider` does for any cloud.
VM_CAPABILITIES = frozenset({Capability.LAGS, Capability.AUDIT})
_EVERY_BUILT_IN = VM_CAPABILITIES | {
    Capability.IMAGES,
    Capability.PORTS,
    Capability.FIREWALL,
    Capability.ENDPOINTS,
}
# Of a cloud with all that a task can ask of machines. A smaller one takes some away.
FULL_CLOUD = _EVERY_BUILT_IN | {Capability.STOP, Capability.SPOT, Capability.PRIVATE_NETWORK}
# Of any that rents out containers.
RENTING_CLOUD = _EVERY_BUILT_IN | {
    Capability.PORTS_AT_LAUNCH,
    Capability.SINGLE_NODE,
    Capability.SELF_END,
}


class LazyVmProvider:
    """A subclass sets the three attributes. On first use it becomes a `VmProvider`."""

    name: str
    capabilities: frozenset[Capability]
    # "module:Class" of its `Cloud`, which is built as `Class(context)`.
    cloud_path: str

    def __init__(self, context: ProviderContext) -> None:
        self._context = context

    @functools.cached_property
    def _provider(self) -> Any:
        from sky_jupyter.providers.vm.provider import VmProvider

        return VmProvider(self._context, pkgutil.resolve_name(self.cloud_path)(self._context))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._provider, name)

    async def close(self) -> None:
        if "_provider" in vars(self):
            await self._provider.close()
