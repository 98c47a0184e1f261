"""Listing Droplets, and turning them off and on."""

from __future__ import annotations

import asyncio
import time

from sky_jupyter.providers.contract import ErrorKind, NodeState, ProviderError
from sky_jupyter.providers.tasks import on_all
from sky_jupyter.providers.vm.api_keys import unless_gone
from sky_jupyter.providers.vm.rest import Json, Rest

from .api import list_all, our_tags

SHUTDOWN_SECONDS = 60
_POWER_SECONDS = 120
_FIELDS = ("id", "status", "tags", "networks", "region", "size_slug")
_STATES = {"active": NodeState.RUNNING, "off": NodeState.STOPPED, "archive": NodeState.ENDED}


async def list_ours(api: Rest) -> list[Json]:
    """Those with GPUs are listed only when asked for, and then not by tag."""
    kinds = await on_all(
        list_all(api, "/droplets", "droplets", _FIELDS, type=kind) for kind in ("droplets", "gpus")
    )
    listed = {each["id"]: each for kind in kinds for each in kind}.values()
    return [each for each in listed if our_tags(each) and state(each) is not NodeState.ENDED]


def state(droplet: Json) -> NodeState:
    return _STATES.get(droplet["status"], NodeState.PENDING)


def address(droplet: Json, kind: str) -> str | None:
    listed = (droplet["networks"] or {}).get("v4") or ()
    return next((each["ip_address"] for each in listed if each["type"] == kind), None)


async def ask_state(api: Rest, droplet_id: str) -> NodeState | None:
    doing = "describe a Droplet"
    with unless_gone():
        answer = await api.call("GET", f"/droplets/{droplet_id}", doing)
        return state(api.record(answer, doing, "droplet", _FIELDS))
    return None


async def stop(api: Rest, droplet_id: str) -> None:
    """A guest may ignore the polite way."""
    done = (NodeState.STOPPED, NodeState.ENDED, None)
    if not await _act(api, droplet_id, "shutdown", done, SHUTDOWN_SECONDS):
        await _act(api, droplet_id, "power_off", done, _POWER_SECONDS)


async def start(api: Rest, droplet_id: str) -> None:
    if await ask_state(api, droplet_id) in (NodeState.ENDED, None):
        raise ProviderError(ErrorKind.INVALID, f"The Droplet {droplet_id} is gone.")
    await _act(api, droplet_id, "power_on", (NodeState.RUNNING, NodeState.PENDING), _POWER_SECONDS)


async def delete(api: Rest, droplet_id: str) -> None:
    with unless_gone():
        await api.call("DELETE", f"/droplets/{droplet_id}", "delete a Droplet")


async def _act(
    api: Rest, droplet_id: str, action: str, done: tuple[NodeState | None, ...], seconds: float
) -> bool:
    """It waits, since a Droplet's status shows nothing of an action that is under way."""
    if await ask_state(api, droplet_id) in done:
        return True
    doing = f"{action.replace('shutdown', 'shut down').replace('_', ' ')} a Droplet"
    await api.call("POST", f"/droplets/{droplet_id}/actions", doing, body={"type": action})
    deadline, pause = time.monotonic() + seconds, 0.1
    while await ask_state(api, droplet_id) not in done:
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(pause)
        pause = min(2 * pause, 4)
    return True
