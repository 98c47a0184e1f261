"""What `bundle.lock.json` pins for each architecture. `scripts/lock_bundle.py` writes it."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path

from node_runtime.environment.locked import LockedFile

# By what `uname -m` prints or a user types.
ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "arm64", "arm64": "arm64"}


@dataclass(frozen=True)
class Lock:
    wheels: tuple[LockedFile, ...]
    # The conda-forge packages of an interpreter, for a host that has none.
    python: tuple[LockedFile, ...]


@functools.cache
def read_locks() -> dict[str, Lock]:
    locks = json.loads(Path(__file__).with_name("bundle.lock.json").read_text())
    return {
        architecture: Lock(
            wheels=tuple(LockedFile(**entry) for entry in lock["wheels"]),
            python=tuple(LockedFile(**entry) for entry in lock["python"]),
        )
        for architecture, lock in locks.items()
    }
