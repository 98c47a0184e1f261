"""What `bundle.lock.json` pins for each architecture. `scripts/lock_bundle.py` writes it."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path

from node_runtime.environment.locked import LockedFile
from sky_jupyter.bundle_files import BundleFile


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


def find_file(sha256: str) -> LockedFile | None:
    files = (file for lock in read_locks().values() for file in (*lock.wheels, *lock.python))
    return next((file for file in files if file.sha256 == sha256), None)


def describe_files() -> list[BundleFile]:
    """List each locked file once, with the architectures that need it."""
    found: dict[str, BundleFile] = {}
    for architecture, lock in read_locks().items():
        for part, files in (("runtime", lock.wheels), ("python", lock.python)):
            for file in files:
                described = BundleFile(file.name, file.sha256, file.size, part, [])
                found.setdefault(file.sha256, described).architectures.append(architecture)
    return list(found.values())
