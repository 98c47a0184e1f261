"""Turning a request into pools whose hosts have all been tried and measured."""

from __future__ import annotations

import re

from node_runtime.host.inventory import Inventory
from node_runtime.wire import from_json
from sky_jupyter.pools import DEFAULT_POOL, HostInfo, PoolRequest
from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.shared_host import describe_gpus
from sky_jupyter.providers.ssh.host import Host, Hosts
from sky_jupyter.providers.ssh.login import Desk, Login
from sky_jupyter.providers.ssh.skypilot_pools import read_pools, skypilot_file
from sky_jupyter.providers.ssh.store import Pool
from sky_jupyter.providers.tasks import on_all

_POOL_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)


def requested_pools(request: PoolRequest, desk: Desk, known: dict[str, Pool]) -> list[Pool]:
    """With no hosts given: the pools of SkyPilot's file, or else those already known."""
    if request.hosts:
        logins = [Login.parse(each, request.user, request.key_path) for each in request.hosts]
        found = {DEFAULT_POOL if request.name is None else request.name: logins}
    elif request.user or request.key_path:
        message = "--ssh-user and --ssh-key-path apply to the hosts of --ips, and there are none."
        raise ProviderError(ErrorKind.INVALID, message, fix="Add --ips HOST,HOST.")
    else:
        found = {name: pool.logins for name, pool in known.items() if request.name in (None, name)}
        found |= read_pools(skypilot_file(desk), request.name)
    if not found:
        which = "pool" if request.name is None else f"pool {request.name!r}"
        raise ProviderError(
            ErrorKind.INVALID,
            f"No hosts were given, and there is no {which} in {skypilot_file(desk)}.",
            fix="Name them with `local up --ips HOST,HOST`.",
        )
    return [_checked(Pool(name, desk, list(dict.fromkeys(each)))) for name, each in found.items()]


async def measure_pool(pool: Pool, hosts: Hosts) -> None:
    """Raise, naming every host that is at fault, unless all are usable."""
    members = [hosts.get(login, pool.desk) for login in pool.logins]
    pool.measured = await on_all(measure(host, may_pin=True) for host in members)
    seen: dict[object, str] = {}
    for host in members:
        identity = (await host.ledger()).identity
        key = identity.folder, *identity.interfaces
        if key in seen:
            message = f"{seen[key]} and {host.name} are the same machine."
            raise ProviderError(ErrorKind.INVALID, message, fix="Name it once.")
        seen[key] = host.name


async def measure(host: Host, *, may_pin: bool) -> HostInfo:
    pinned_keys = await host.introduce(may_pin=may_pin)
    folder = (await host.ledger()).identity.folder
    inventory = from_json(Inventory, await host.call("inventory", folder, True))
    has_driver = inventory.gpus or "not on the PATH" not in (inventory.gpu_note or "")
    gpus = describe_gpus(inventory) if has_driver else None
    host.is_suspect = False
    return HostInfo(
        host.name, inventory.cpus, inventory.memory_gb, gpus, inventory.architecture, pinned_keys
    )


def _checked(pool: Pool) -> Pool:
    if not _POOL_NAME.fullmatch(pool.name):
        raise ProviderError(
            ErrorKind.INVALID,
            f"{pool.name[:80]!r} cannot name a pool.",
            fix="Use up to 63 letters, digits, dots, dashes and underscores.",
        )
    for key_path in {login.key_path for login in pool.logins}:
        if key_path and not pool.desk.expand(key_path).is_file():
            message = f"There is no key file {key_path} on the broker's machine."
            raise ProviderError(ErrorKind.INVALID, message, fix="Give the private key's path.")
    return pool
