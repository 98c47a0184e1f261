"""The SDK's functions for what the providers have, whatever the broker remembers."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from sky_jupyter.audit_records import AuditInfo
from sky_jupyter.client import Listing, auditing, default_client
from sky_jupyter.client.arguments import listed
from sky_jupyter.records import ClusterInfo


def audit(providers: str | Sequence[str] = (), *, partial: bool = False) -> Listing[AuditInfo]:
    """List whatever carries our tags at these providers, or at all that are enabled.

    Raises if one cannot be asked. With `partial`, it is listed as FAILED instead.
    """
    found = auditing.report(default_client(), listed(providers))
    if not partial:
        auditing.require_all_heard(found)
    return Listing(AuditInfo, found)


def audit_adopt(name: str, providers: str | Sequence[str] = ()) -> ClusterInfo:
    """Make a cluster again of what `audit` lists by this name or id. Waits a minute at most."""
    client = default_client()
    return auditing.adopt(client, auditing.choose(auditing.report(client, listed(providers)), name))


def audit_remove(name: str, providers: str | Sequence[str] = ()) -> AuditInfo:
    """Delete what `audit` lists by this name or id, with its disks, and wait until it is gone.

    Returns it as it was. Warns if it is another broker's, and raises if it is a live cluster.
    """
    client = default_client()
    chosen = auditing.choose(auditing.report(client, listed(providers)), name)
    if warning := auditing.warning_about(chosen):
        warnings.warn(warning, stacklevel=2)
    auditing.remove(client, chosen)
    return chosen
