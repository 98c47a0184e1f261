"""`status`, `stop`, `start` and `down`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import ago, timestamp
from sky_jupyter.commands.verbs.shared import ASYNC, YES, see_through
from sky_jupyter.commands.views import Column, Table

if TYPE_CHECKING:
    from sky_jupyter.client import Operation
    from sky_jupyter.records import ClusterInfo

LISTED = Param(
    "CLUSTER", "Names or globs. By default, every cluster.", Kind.CLUSTER, not_blank, repeats=True
)
CHOSEN = Param(
    "CLUSTER",
    "Names or globs. By default, the default cluster.",
    Kind.CLUSTER,
    not_blank,
    repeats=True,
)
REFRESH = Flag("-r --refresh", "Ask each provider now, in place of showing what was last seen.")
ALL = Flag("-a --all", "Every cluster.")
PURGE = Flag(
    "-p --purge", "Forget the cluster even if its provider cannot confirm that it is gone."
)


def _status(front: Frontend, args: Arguments) -> list[ClusterInfo]:
    return front.client.status(args.all(LISTED) or None, refresh=args.has(REFRESH))


def _chosen(front: Frontend, args: Arguments) -> list[str]:
    args.refuse_together(ALL, CHOSEN)
    return ["*"] if args.has(ALL) else args.all(CHOSEN) or [front.client.default_cluster_name()]


def _report(
    front: Frontend, args: Arguments, operation: Operation[ClusterInfo], doing: str
) -> None:
    if operation.items:
        see_through(
            front, args, operation, name_of=lambda each: each.name, doing=doing, outcome=_outcome
        )
    else:
        front.say("No cluster matches.")


def _outcome(cluster: ClusterInfo) -> str:
    # What was observed: another client may have asked for something else meanwhile.
    state = "deleted" if cluster.deleted_at else cluster.status.lower()
    return f"Cluster {cluster.name} is {state}."


def _stop(front: Frontend, args: Arguments) -> None:
    _report(front, args, front.client.stop(_chosen(front, args)), "Stopping")


def _start(front: Frontend, args: Arguments) -> None:
    _report(front, args, front.client.start(_chosen(front, args)), "Starting")


def _down(front: Frontend, args: Arguments) -> None:
    names = _chosen(front, args)
    if front.can_ask and not args.has(YES) and (matches := front.client.status(names)):
        # Delete what the question named, not what a glob matches by the time it is answered.
        names = [cluster.name for cluster in matches]
        front.confirm(f"Delete {', '.join(names)}, with all jobs and files there?")
    _report(front, args, front.client.down(names, purge=args.has(PURGE)), "Deleting")


STATUS = Command(
    "status",
    "List clusters.",
    _status,
    params=(LISTED,),
    flags=(REFRESH,),
    view=Table(
        Column("Name"),
        Column("Status"),
        Column("Infra"),
        Column("Resources", lambda cluster: f"{cluster.num_nodes} x {cluster.resources}"),
        Column("Price", lambda cluster: f"${cluster.hourly_usd:.2f}/h"),
        Column("Created", lambda cluster: ago(cluster.created_at)),
        Column("Ports", lambda cluster: ", ".join(map(str, cluster.ports)), sparse=True),
        Column("Observed", lambda cluster: timestamp(cluster.observed_at), verbose=True),
        Column("Notebook", verbose=True, sparse=True),
        Column("Last command", lambda cluster: cluster.last_command, verbose=True),
        Column("Reason", sparse=True),
        empty="No clusters.",
    ),
    unsupported="--ip --endpoints --endpoint -u --all-users -k --kubernetes --config",
    example="-v train",
)
STOP = Command(
    "stop",
    "Stop clusters. Their jobs end and their disks are kept.",
    _stop,
    params=(CHOSEN,),
    flags=(ALL, YES, ASYNC),
    unsupported="-u --all-users --graceful --config",
    example="train",
)
START = Command(
    "start",
    "Start stopped clusters.",
    _start,
    params=(CHOSEN,),
    flags=(ALL, YES, ASYNC),
    unsupported="-i --idle-minutes-to-autostop --wait-for --down -r --retry-until-up -f --force "
    "--config",
    example="train",
)
DOWN = Command(
    "down",
    "Delete clusters, with their jobs and disks.",
    _down,
    params=(CHOSEN,),
    flags=(ALL, PURGE, YES, ASYNC),
    unsupported="-u --all-users --graceful --config",
    example="'train-*'",
)
