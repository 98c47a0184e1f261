"""`local`: your own machines, as a pool of SSH hosts or as a Kubernetes cluster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.verbs.shared import YES
from sky_jupyter.commands.views import Column, Grid, Table

if TYPE_CHECKING:
    from sky_jupyter.pools import PoolInfo

IPS = Flag(
    "--ips",
    "Hosts joined by commas, or a file with one on each line. Each is [USER@]HOST[:PORT]. "
    "Without it, the known pools and those of ~/.sky/ssh_node_pools.yaml, or else --kind.",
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
NAME = Flag(
    "--name",
    "The pool's name, which is `default` otherwise; or the kind cluster's.",
    "POOL",
    convert=not_blank,
)
KIND = Flag("--kind", "Make a Kubernetes cluster in containers on this machine.")
K3S = Flag("--k3s", "Install Kubernetes on the hosts, with sudo. The first is its server.")
CONTEXT_NAME = Flag(
    "--context-name", "What to call it in your kubeconfig.", "NAME", convert=not_blank
)
NUM_NODES = Flag("--num-nodes", "The kind cluster's nodes.", "N", convert=whole_number(1))
NO_GPUS = Flag("--no-gpus", "Leave the hosts' GPUs out of k3s. A kind cluster never has any.")
CLEANUP = Flag("--cleanup", "Delete the kind or k3s cluster, and its context.")
_OF_A_POOL = (IPS, SSH_USER, SSH_KEY_PATH, NAME)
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


def _up(front: Frontend, args: Arguments) -> list[PoolInfo] | None:
    from sky_jupyter.client.kube_setup import choosing

    wanted = choosing.LocalUp(
        ips=args.get(IPS),
        ssh_user=args.get(SSH_USER),
        ssh_key_path=args.get(SSH_KEY_PATH),
        name=args.get(NAME),
        kind=args.has(KIND),
        k3s=args.has(K3S),
        context_name=args.get(CONTEXT_NAME),
        num_nodes=args.get(NUM_NODES),
        no_gpus=args.has(NO_GPUS),
        cleanup=args.has(CLEANUP),
    )
    if (cluster := wanted.choose(front.client)) is None:
        return _add_pools(front, args)
    if not wanted.cleanup:
        return [choosing.make(front.client, cluster, front.say)]
    if not args.has(YES):
        front.confirm(f"Delete {cluster.description}, with all that runs or is stored there?")
    choosing.undo(front.client, cluster, front.say)
    return None


def _add_pools(front: Frontend, args: Arguments) -> list[PoolInfo]:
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
    "Run tasks on your own machines, over SSH or Kubernetes.",
    members=(
        Command(
            "up",
            "Enable some hosts as a pool, or make a Kubernetes cluster.",
            _up,
            flags=(*_OF_A_POOL, KIND, K3S, CONTEXT_NAME, NUM_NODES, NO_GPUS, CLEANUP, YES),
            view=_HOSTS,
            unsupported="--gpus --port-start --password",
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
