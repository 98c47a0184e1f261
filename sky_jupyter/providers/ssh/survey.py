"""Asking a pool's hosts what they have free, without waiting for the dead ones."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from node_runtime.host.identity import HostIdentity
from node_runtime.host.inventory import Inventory
from node_runtime.host.ledger import HostNode
from node_runtime.host.nodes import NodeOrder
from node_runtime.wire import from_json
from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.ssh.host import Host
from sky_jupyter.providers.ssh.login import Settings
from sky_jupyter.providers.tasks import on_all, outcome

# How long the others are waited for once enough hosts have answered.
_STRAGGLER_SECONDS = 1.0
_SUSPECT_SECONDS = 0.05


@dataclass(frozen=True)
class Report:
    host: Host
    identity: HostIdentity
    inventory: Inventory
    active: list[HostNode]
    settings: Settings


async def survey(
    hosts: Sequence[Host],
    with_gpus: bool,
    ports: Sequence[int],
    is_enough: Callable[[list[Report]], bool],
) -> tuple[list[Report], list[ProviderError]]:
    """Return the hosts that can be used, in their order, and why the others cannot."""
    asking = {asyncio.create_task(outcome(_ask(host, with_gpus, ports))): host for host in hosts}
    pending, enough_at = set(asking), None
    reports: list[Report] = []
    try:
        while pending:
            patience = None
            if is_enough(reports):
                enough_at = enough_at or time.monotonic()
                all_suspect = all(asking[task].is_suspect for task in pending)
                limit = _SUSPECT_SECONDS if all_suspect else _STRAGGLER_SECONDS
                patience = enough_at + limit - time.monotonic()
            done, pending = await asyncio.wait(
                pending, timeout=patience, return_when="FIRST_COMPLETED"
            )
            if not done:
                break
            outcomes = [task.result() for task in asking if task not in pending]
            reports = [each for each in outcomes if isinstance(each, Report)]
    finally:
        for task in pending:
            task.cancel()
            asking[task].is_suspect = True
    outcomes = [task.result() for task in asking if task not in pending]
    failures = [each for each in outcomes if isinstance(each, ProviderError)]
    # A key that has changed, or no longer opens the door, is not to be quietly worked around.
    if refused := [each for each in failures if each.kind is ErrorKind.AUTH]:
        return [], refused
    return reports, failures


async def _ask(host: Host, with_gpus: bool, ports: Sequence[int]) -> Report:
    folder = (await host.ledger()).identity.folder
    calls = [host.call("inventory", folder, with_gpus), host.call("list", folder, {})]
    if ports:
        trial = NodeOrder("trial", 1, "the cluster being launched", ports=list(ports))
        calls.append(host.call("try", folder, trial))
    inventory, listed, *_ = await on_all(calls)
    host.is_suspect = False
    measured = from_json(Inventory, inventory)
    if not measured.free_disk_gb:
        message = f"The disk of {host.name} is full."
        raise ProviderError(ErrorKind.CAPACITY, message, fix="Free some space in its home.")
    nodes = [from_json(HostNode, each) for each in listed]
    active = [node for node in nodes if node.is_active]
    return Report(host, (await host.ledger()).identity, measured, active, await host.settings())
