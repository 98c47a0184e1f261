"""The SDK's functions for pools of SSH hosts."""

from __future__ import annotations

import os

from sky_jupyter.client import Listing, default_client, pools
from sky_jupyter.pools import PoolInfo


def local_up(
    ips: pools.Hosts | None = None,
    *,
    ssh_user: str | None = None,
    ssh_key_path: str | os.PathLike[str] | None = None,
    name: str | None = None,
) -> Listing[PoolInfo]:
    """Register hosts as a pool and enable it. Waits until every host has been tried.

    `ips` is a list, names joined by commas, or a file. Without it, the pools of SkyPilot's
    `ssh_node_pools.yaml` are registered. If any host is unusable, it raises and records nothing.
    """
    return Listing(PoolInfo, pools.add_pools(default_client(), ips, ssh_user, ssh_key_path, name))


def local_down(name: str | None = None) -> PoolInfo:
    """Forget a pool, by default the only one. Raises while it has clusters."""
    return pools.remove_pool(default_client(), name)


def list_pools() -> Listing[PoolInfo]:
    """List the pools, with their hosts as `local_up` or `check` last measured them."""
    return Listing(PoolInfo, pools.list_pools(default_client()))
