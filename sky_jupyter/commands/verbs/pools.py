"""`local`: pools of SSH hosts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.views import Column, Grid, Table

if TYPE_CHECKING:
    from sky_jupyter.pools import PoolInfo

IPS = Flag(
    "--ips",
    "Hosts joined by commas, or a file with one on each line. Each is [USER@]HOST[:PORT]. "
    "Without it, the pools of ~/.sky/ssh_node_pools.yaml.",
    "HOSTS",
    Kind.PATH,
)
SSH_USER = Flag(
    "--ssh-user", "The account, unless ~/.ssh/config has it.", "USER", convert=not_blank
)
SSH_KEY_PATH = Flag(
    "--ssh-key-path",
    "A private key, tried before those of ~/.ssh/config and the agent.",
    "PATH",
    Kind.PATH,
    convert=not_blank,
)
NAME = Flag("--name", "The pool's name, which is `default` otherwise.", "POOL", convert=not_blank)
POOL = Param("POOL", "The pool, if there are several.", convert=not_blank, flag=NAME)


class _HostTable(Table):
    """A row for each host, and in JSON an object for each pool."""

    def grid(self, records: Sequence[PoolInfo], **options: bool) -> Grid:
        return super().grid([(pool, host) for pool in records for host in pool.hosts], **options)


_HOSTS = _HostTable(
    Column("Infra", lambda row: row[0].infra),
    Column("Host", lambda row: row[1].name),
    Column("CPUs", lambda row: f"{row[1].cpus:g}"),
    Column("Memory", lambda row: f"{row[1].memory_gb:.1f} GB"),
    Column("GPUs", lambda row: row[1].gpus),
    Column("Architecture", lambda row: row[1].architecture),
    empty="No pools.",
)


def _up(front: Frontend, args: Arguments) -> list[PoolInfo]:
    from sky_jupyter.client import pools

    added = pools.add_pools(
        front.client, args.get(IPS), args.get(SSH_USER), args.get(SSH_KEY_PATH), args.get(NAME)
    )
    pinned = (key for pool in added for host in pool.hosts for key in host.pinned_keys)
    for key in dict.fromkeys(pinned):
        front.say(f"Not in your known_hosts, so pinned as first seen: {key}")
    for pool in added:
        front.say(f"Pool {pool.name} is enabled. Tasks run on it unless they say --infra local.")
    return added


def _down(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client import pools

    removed = pools.remove_pool(front.client, args.get(POOL))
    front.say(f"Removed the pool {removed.name}. Its hosts keep the runtime in ~/.sky-jupyter.")


def _list(front: Frontend, args: Arguments) -> list[PoolInfo]:
    from sky_jupyter.client import pools

    return pools.list_pools(front.client)


LOCAL = Group(
    "local",
    "Run tasks on your own machines, over SSH.",
    members=(
        Command(
            "up",
            "Check some hosts, and enable them as a pool.",
            _up,
            flags=(IPS, SSH_USER, SSH_KEY_PATH, NAME),
            view=_HOSTS,
            unsupported="--gpus --no-gpus --num-nodes --port-start --cleanup --password "
            "--context-name",
            example="--ips gpu1,gpu2 --name lab",
        ),
        Command(
            "down",
            "Forget a pool that has no clusters.",
            _down,
            params=(POOL,),
            flags=(NAME,),
            example="lab",
        ),
        Command("ls", "List the pools and their hosts.", _list, view=_HOSTS),
    ),
)

COMMANDS: tuple[Command | Group, ...] = (LOCAL,)
