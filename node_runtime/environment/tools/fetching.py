"""Fetches the pinned micromamba or uv into the node's folder, once."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
from pathlib import Path

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.layout import Layout
from node_runtime.environment.locked import LockedFile

_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}


def locked_file(tool: str) -> LockedFile:
    system = os.uname()
    platform = _PLATFORMS.get((system.sysname, system.machine))
    if platform is None:
        raise EnvironmentUnavailable(f"There is no {tool} for {system.sysname} {system.machine}.")
    lock = json.loads(Path(__file__).with_name("tools.lock.json").read_text())
    return LockedFile(**lock[platform][tool])


def programs_of(layout: Layout, tool: str) -> Path:
    """Return the folder of the tool's programs. Raises `EnvironmentUnavailable`."""
    file = locked_file(tool)
    folder = layout.tools / f"{tool}-{file.sha256[:16]}"
    if folder.exists():
        return folder
    # Here, since its imports would slow every later call.
    from node_runtime.environment.tools.download import download_programs

    layout.tools.mkdir(exist_ok=True)
    with open(layout.tools / f"{tool}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=layout.tools) as scratch:
                download_programs(layout, tool, file, Path(scratch)).rename(folder)
    return folder
