"""Describe the running Python, so that a local node can see its packages."""

from __future__ import annotations

import functools
import os
import site
import sys
import sysconfig

from node_runtime.wire import Interpreter


@functools.cache
def current_interpreter() -> Interpreter:
    return Interpreter(
        executable=sys.executable,
        version="{}.{}.{}".format(*sys.version_info),
        site_packages=_site_folders(),
        scripts=sysconfig.get_path("scripts"),
    )


def _site_folders() -> list[str]:
    """Return the folders that packages are installed in, in the order that imports try them."""
    known = set(site.getsitepackages())
    # An environment may be layered on another, as under `uv run --with` or in a node's own job.
    folders = [
        folder
        for folder in sys.path
        if folder in known or os.path.basename(folder) in ("site-packages", "dist-packages")
    ]
    return list(dict.fromkeys(map(os.path.abspath, folders)))
