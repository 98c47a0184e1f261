"""The SDK's functions for shells and copies."""

from __future__ import annotations

import os
import subprocess
from typing import TYPE_CHECKING

from sky_jupyter.client import default_client

if TYPE_CHECKING:
    from sky_jupyter.client.copying import Copied


def cp(
    source: str | os.PathLike[str], destination: str | os.PathLike[str], *, rank: int = 0
) -> Copied:
    """Copy a file or a folder as `cp -r` would, and wait for it.

    Each side is a path on this machine, "CLUSTER:PATH" or a bucket's URL.
    """
    from sky_jupyter.client.copying import copy

    return copy(default_client().connection, os.fspath(source), os.fspath(destination), rank=rank)


def ssh(
    cluster_name: str, command: str, *, rank: int = 0, input: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Run a shell command on a node, outside its queue, and return its exit code and output."""
    from node_runtime.reach.messages import Opening
    from sky_jupyter.client.shell import Shell

    opening = Opening(command, in_workdir=True)
    shell = Shell(default_client().connection, cluster_name, rank, opening)
    return subprocess.CompletedProcess(command, *shell.communicate(input))


def ssh_config() -> str:
    """Write the SSH config for every cluster, and return the line that includes it."""
    from sky_jupyter.client.ssh_setup import write_ssh_config

    return write_ssh_config(default_client())[0]
