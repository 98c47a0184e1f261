"""Has a Jupyter server list every cluster among its kernels, with no kernelspec installed."""

from __future__ import annotations

import contextlib
import inspect
import tempfile
from pathlib import Path
from typing import Any

from sky_jupyter import discovery
from sky_jupyter.errors import SkyError
from sky_jupyter.home import Home
from sky_jupyter.python.kernels import specs

_PATIENCE_SECONDS = 0.5
_OWNERS = ("service", "managed_job", "pool")


def list_clusters_in(manager: Any) -> None:
    """Amend the server's kernelspec manager, whose class is the user's to choose."""
    list_all = manager.get_all_specs
    # Such a manager lists another server's kernels.
    if inspect.iscoroutinefunction(list_all):
        return
    folder = tempfile.TemporaryDirectory(prefix="sky-kernels-")
    # Last, so that a kernel which was added for the cluster is the one used.
    manager.kernel_dirs = [*manager.kernel_dirs, folder.name]

    def get_all_specs() -> Any:
        # Whatever answers at the broker's address, the server's own kernels must still be listed.
        with contextlib.suppress(SkyError, OSError, ValueError, TypeError, KeyError):
            _bring_up_to_date(Path(folder.name))
        return list_all()

    manager.get_all_specs = get_all_specs


def _bring_up_to_date(folder: Path) -> None:
    if discovery.remote_broker() is None and not Home.from_environment().database.exists():
        return
    from sky_jupyter.client.client import default_client

    clusters = default_client().connection.peek("/clusters", _PATIENCE_SECONDS)
    if clusters is None:
        return
    # Not the machines of services, managed jobs and pools.
    wanted = {each["name"] for each in clusters if _is_plain(each)}
    for kernel in specs.installed(folder):
        if kernel.cluster not in wanted:
            specs.remove(kernel, folder)
        wanted.discard(kernel.cluster)
    for cluster in sorted(wanted):
        with contextlib.suppress(SkyError):
            specs.install(specs.RemoteKernel(cluster), folder)


def _is_plain(cluster: dict[str, Any]) -> bool:
    return cluster["target"] != "down" and not any(map(cluster.get, _OWNERS))
