"""The SDK's functions for runtime bundles."""

from __future__ import annotations

import os
from collections.abc import Sequence

from sky_jupyter.bundle_files import BundleFile
from sky_jupyter.client import bundles, default_client


def export_bundle(
    file: str | os.PathLike[str], *, arch: str | Sequence[str] = (), python: bool = True
) -> list[BundleFile]:
    """Write what a broker with no internet needs to set up hosts, and return what was written.

    `arch` is "x86_64", "arm64" or, by default, both. `python=False` leaves out the interpreter
    for hosts that have none. Waits while the broker downloads what it lacks.
    """
    architectures = [arch] if isinstance(arch, str) else list(arch)
    return bundles.export_to(default_client().connection, file, architectures, python)


def import_bundle(file: str | os.PathLike[str]) -> list[BundleFile]:
    """Put an exported file's contents in the broker's cache, and return them.

    Raises `UsageError` for a damaged or foreign file, and `VersionMismatch` for one that holds
    other versions than the broker's lock. Nothing is imported then.
    """
    return bundles.import_from(default_client().connection, file)
