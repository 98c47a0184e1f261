"""Where nodes come from: the contract, and one package for each provider."""

from sky_jupyter.providers.contract import (
    CLUSTER_NAME_TAG,
    Account,
    Caller,
    Capability,
    ErrorKind,
    InstallRuntime,
    Node,
    NodeRequest,
    NodeState,
    Offer,
    PoolProvider,
    Provider,
    ProviderContext,
    ProviderError,
    RemoteProcess,
    Tags,
)

__all__ = [
    "CLUSTER_NAME_TAG",
    "Account",
    "Caller",
    "Capability",
    "ErrorKind",
    "InstallRuntime",
    "Node",
    "NodeRequest",
    "NodeState",
    "Offer",
    "PoolProvider",
    "Provider",
    "ProviderContext",
    "ProviderError",
    "RemoteProcess",
    "Tags",
]
