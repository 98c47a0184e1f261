"""The pushed bundle that this runtime runs from, where it is not an installed package."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2]
# Holds the address under which conda finds channels.
CHANNEL_ALIAS_FILE = "conda-channel-alias"
_CLAIMS = "sky-jupyter-claims"


def pip_wheel() -> Path | None:
    return next(FOLDER.glob("pip-*.whl"), None) if (FOLDER / _CLAIMS).is_dir() else None


def claim(home: Path) -> None:
    """Keep the bundle, and the Python pushed with it, on the host for as long as `home` exists."""
    name = hashlib.sha256(os.fsencode(home)).hexdigest()[:16]
    for folder in (FOLDER, Path(sys.base_prefix)):
        if (folder / _CLAIMS).is_dir():
            with contextlib.suppress(FileExistsError):
                (folder / _CLAIMS / name).symlink_to(home)
