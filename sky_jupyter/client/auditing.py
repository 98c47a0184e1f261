"""Asking the broker what the providers have, and adopting or removing some of it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from node_runtime.wire import from_json
from sky_jupyter.audit_records import AuditInfo, AuditStatus
from sky_jupyter.client.settings import read_config
from sky_jupyter.errors import NotFound, ResourcesUnavailable, Run, UsageError, WaitTimeout
from sky_jupyter.records import ClusterInfo, ClusterStatus

if TYPE_CHECKING:
    from sky_jupyter.client import Client

_REMOVAL_SECONDS = 900
_MEETING_SECONDS = 60


def report(client: Client, providers: Sequence[str]) -> list[AuditInfo]:
    return [from_json(AuditInfo, it) for it in _post(client, "", providers=list(providers))]


def require_all_heard(found: Sequence[AuditInfo]) -> None:
    if failed := [each for each in found if each.status is AuditStatus.FAILED]:
        causes = "".join(f"\n{each.provider}: {each.detail}" for each in failed)
        raise ResourcesUnavailable(f"Not every provider could be asked, so more may exist.{causes}")


def choose(found: Sequence[AuditInfo], name: str) -> AuditInfo:
    """Return the one with this name or id that no live cluster owns."""
    named = [each for each in found if name in (each.name, each.id)]
    strays = [each for each in named if each.status is not AuditStatus.KNOWN]
    if len(strays) == 1:
        return strays[0]
    if strays:
        ids = ", ".join(f"{each.id} on {each.provider}" for each in strays)
        raise UsageError(f"Several are named {name!r}.", fix=f"Give the id of one: {ids}.")
    if named:
        message = f"{name!r} is a cluster of this broker, which `audit` leaves alone."
        raise UsageError(message, fix=Run("status", str(named[0].name)))
    require_all_heard(found)
    raise NotFound(f"No provider that was asked has anything named {name!r}.", fix=Run("audit"))


def warning_about(chosen: AuditInfo) -> str | None:
    if chosen.status is not AuditStatus.OTHER_BROKER:
        return None
    return f"{chosen.name!r} was made by another broker, {chosen.broker}, and may be in use there."


def remove(client: Client, chosen: AuditInfo) -> None:
    """Return when its provider no longer lists any of it."""
    deadline, pause = time.monotonic() + _REMOVAL_SECONDS, 0.1
    while _post(client, "/remove", provider=chosen.provider, id=chosen.id):
        if time.monotonic() > deadline:
            message = f"{chosen.provider} still lists {chosen.name!r}, so it may still bill."
            raise WaitTimeout(message, fix=Run("audit", chosen.provider))
        time.sleep(pause := min(2 * pause, 5))


def adopt(client: Client, chosen: AuditInfo) -> ClusterInfo:
    """One that runs is given a minute to be up."""
    cluster = from_json(
        ClusterInfo, _post(client, "/adopt", provider=chosen.provider, id=chosen.id)
    )
    deadline = time.monotonic() + _MEETING_SECONDS
    while cluster.status is ClusterStatus.INIT and time.monotonic() < deadline:
        time.sleep(0.1)
        if not (now := client.status([cluster.name])):
            raise NotFound(f"{cluster.name!r} was adopted, and is gone since.", fix=Run("audit"))
        cluster = now[0]
    return cluster


def _post(client: Client, route: str, **body: Any) -> Any:
    connection = client.connection
    body["config"] = read_config(connection.home, None).to_json()
    body["environment"] = connection.callers_environment()
    return connection.send("POST", f"/audit{route}", body)
