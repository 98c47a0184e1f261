"""`status`, `stop`, `start`, `down` and `autostop`."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.managed_views import MANAGED_TABLE
from sky_jupyter.commands.pool_views import POOL_TABLE
from sky_jupyter.commands.service_views import SERVICE_TABLE
from sky_jupyter.commands.text import timestamp
from sky_jupyter.commands.verbs import autostop, costs, deploy
from sky_jupyter.commands.verbs.others import USER, WHOSE
from sky_jupyter.commands.verbs.shared import ASYNC, LISTED, RETRY, YES, see_through
from sky_jupyter.commands.verbs.worker_pools import pools_of
from sky_jupyter.commands.views import Column, LiveTable, Section, Table, moment, wants_json
from sky_jupyter.errors import ClusterNotUp, NotFound, Run, UsageError, VersionMismatch

if TYPE_CHECKING:
    from sky_jupyter.client import Operation
    from sky_jupyter.managed_records import ManagedJobInfo, WorkerPoolInfo
    from sky_jupyter.records import ClusterInfo
    from sky_jupyter.service_records import ServiceInfo

CHOSEN = Param(
    "CLUSTER",
    "Names or globs. By default, the default cluster.",
    Kind.CLUSTER,
    not_blank,
    repeats=True,
)
REFRESH = Flag("-r --refresh", "Ask each provider now, in place of showing what was last seen.")
ALL = Flag("-a --all", "Every cluster, but for those of services, managed jobs and pools.")
PURGE = Flag(
    "-p --purge", "Forget the cluster even if its provider cannot confirm that it is gone."
)


ENDPOINTS = Flag("--endpoints", "List the open ports, and where each is reached.")
ENDPOINT = Flag("--endpoint", "Print one port's address.", "PORT", convert=whole_number(1))
IP = Flag("--ip", "Print the head's address.")
CANCEL = Flag("--cancel", "Turn autostop off.")

_DEFAULT_IDLE_MINUTES = 5
_LISTED_JOBS = 50
ENDPOINT_TABLE = Table(
    Column("Name"),
    Column("Port"),
    Column("Endpoint"),
    Column("Note", sparse=True),
    empty="No open ports.",
)


def _status(front: Frontend, args: Arguments) -> list[ClusterInfo] | None:
    args.refuse_together(ENDPOINTS, ENDPOINT, IP, *WHOSE)
    args.refuse_together(REFRESH, *WHOSE)
    names = args.all(LISTED) or None
    clusters = front.client.status(names, refresh=args.has(REFRESH))
    if args.has(ENDPOINTS):
        ENDPOINT_TABLE.present(front, args, front.client.endpoints(names))
    elif args.has(ENDPOINT) or args.has(IP):
        address = _address(front, clusters, args.get(ENDPOINT))
        front.write(json.dumps(address) if wants_json(args) else address)
    else:
        return clusters
    return None


def _services(front: Frontend) -> list[ServiceInfo]:
    # A broker from before services has no such route.
    with contextlib.suppress(VersionMismatch):
        return front.client.serve.status()
    return []


def _managed_jobs(front: Frontend) -> list[ManagedJobInfo]:
    with contextlib.suppress(VersionMismatch):
        return front.client.managed.queue(skip_finished=True, limit=_LISTED_JOBS)
    return []


def _pools(front: Frontend) -> Sequence[WorkerPoolInfo]:
    with contextlib.suppress(VersionMismatch):
        return pools_of(front).status()
    return []


def _others_below(front: Frontend, args: Arguments, _clusters: Sequence[object]) -> list[Section]:
    if args.has(LISTED):
        return []
    return [
        Section(
            "Managed jobs",
            MANAGED_TABLE,
            _managed_jobs(front),
            lambda fleet: fleet.managed_jobs(only_active=True)[:_LISTED_JOBS],
        ),
        Section("Worker pools", POOL_TABLE, _pools(front), lambda fleet: fleet.worker_pools()),
        Section("Services", SERVICE_TABLE, _services(front), lambda fleet: fleet.services()),
    ]


def _address(front: Frontend, clusters: list[ClusterInfo], port: int | None) -> str:
    if len(clusters) != 1:
        raise UsageError(f"An address is for one cluster, and {len(clusters)} match.")
    (cluster,) = clusters
    if cluster.status != "UP":
        raise ClusterNotUp(
            f"Cluster {cluster.name!r} is {cluster.status}.", fix=Run("start", cluster.name)
        )
    if port is None:
        return cluster.node_ips[0]
    for each in front.client.endpoints(cluster.name):
        if each.port == port:
            return each.endpoint
    raise NotFound(
        f"Cluster {cluster.name!r} has not opened port {port}.", fix=f"Launch with --ports {port}."
    )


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
    names = _chosen(front, args)
    deploy.warn_of_brokers(front, names)
    operation = front.client.stop(names)
    for name in (each.name for each in operation.items if not each.stop_ends_bill):
        front.say(f"Cluster {name} bills while stopped. To end that: {front.spell('down', name)}")
    _report(front, args, operation, "Stopping")


def _start(front: Frontend, args: Arguments) -> None:
    flags = autostop.read_autostop_flags(args)
    operation = front.client.start(_chosen(front, args), retry_until_up=args.has(RETRY), **flags)
    _report(front, args, operation, "Starting")


def _autostop(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.records import AutostopInfo

    # No cluster's name starts with a digit.
    if number := next(filter(str.isdigit, args.all(CHOSEN)), None):
        raise UsageError(f"The minutes need their flag: -i {number}.", fix=Run("help", "autostop"))
    for flag in autostop.AUTOSTOP_FLAGS:
        args.refuse_together(CANCEL, flag)
    minutes = args.get(autostop.IDLE) if args.has(autostop.IDLE) else _DEFAULT_IDLE_MINUTES
    wanted = AutostopInfo(
        minutes, args.has(autostop.DOWN), args.get(autostop.WAIT_FOR) or AutostopInfo.wait_for
    )
    clusters = front.client.autostop(_chosen(front, args), None if args.has(CANCEL) else wanted)
    deploy.warn_of_brokers(front, [cluster.name for cluster in clusters if cluster.autostop])
    ending = f"will be {'deleted' if wanted.down else 'stopped'} when idle for {minutes:g} min"
    for cluster in clusters:
        front.say(f"Cluster {cluster.name} {ending if cluster.autostop else 'has no autostop'}.")
        if cluster.autostop and cluster.autostop_warning:
            front.warn(cluster.autostop_warning)
    if not clusters:
        front.say("No cluster matches.")


def _down(front: Frontend, args: Arguments) -> None:
    names = _chosen(front, args)
    deploy.warn_of_brokers(front, names)
    if front.can_ask and not args.has(YES) and (matches := _deletable(front, names)):
        # Delete what the question named, not what a glob matches by the time it is answered.
        names = [cluster.name for cluster in matches]
        front.confirm(f"Delete {', '.join(names)}, with all jobs and files there?")
    _report(front, args, front.client.down(names, purge=args.has(PURGE)), "Deleting")
    whose = (USER.name, args.get(USER)) if args.has(USER) else ()
    if args.has(ALL) and (services := _services(front)):
        front.say(
            f"Services remain, with their clusters: {', '.join(each.name for each in services)}. "
            f"To delete them too: {front.spell('serve', 'down', '--all', *whose)}"
        )
    if args.has(ALL) and _managed_jobs(front):
        front.say(
            "Managed jobs go on, and get clusters as they need them. "
            f"To end them too: {front.spell('jobs', 'cancel', '--all', *whose)}"
        )


def _deletable(front: Frontend, names: list[str]) -> list[ClusterInfo]:
    # A glob passes over clusters that have an owner. One that is named is for the broker to refuse.
    return [
        each
        for each in front.client.status(names)
        if not (each.service or each.managed_job or each.pool) or each.name in names
    ]


CLUSTER_TABLE = LiveTable(
    Column("Name"),
    Column("Status"),
    Column("Infra"),
    Column("Resources", lambda cluster: f"{cluster.num_nodes} x {cluster.resources}"),
    Column("Price", lambda cluster: f"${cluster.hourly_usd:.2f}/h"),
    Column("Spent", costs.describe_spent, sparse=True, lasting=costs.dated_spent),
    Column("Budget ends", lambda cluster: timestamp(cluster.budget_deadline), sparse=True),
    moment("Created", "created_at"),
    Column("Autostop", autostop.describe_autostop, sparse=True, lasting=autostop.schedule_autostop),
    Column("Ports", lambda cluster: ", ".join(map(str, cluster.ports)), sparse=True),
    Column("Service", sparse=True),
    Column("Managed job", lambda cluster: cluster.managed_job, sparse=True),
    Column("Pool", sparse=True),
    Column("Observed", lambda cluster: timestamp(cluster.observed_at), verbose=True),
    Column("Notebook", verbose=True, sparse=True),
    Column("Last command", lambda cluster: cluster.last_command, verbose=True),
    Column("Reason", sparse=True),
    empty="No clusters.",
    select=lambda args, fleet: fleet.clusters(args.all(LISTED)),
    below=_others_below,
)
STATUS = Command(
    "status",
    "List clusters. With no names, active managed jobs, pools and services follow.",
    _status,
    params=(LISTED,),
    flags=(REFRESH, ENDPOINTS, ENDPOINT, IP, *WHOSE),
    view=CLUSTER_TABLE,
    unsupported="-k --kubernetes --config",
    example="-v train",
)
STOP = Command(
    "stop",
    "Stop clusters. Their jobs end and their disks are kept.",
    _stop,
    params=(CHOSEN,),
    flags=(ALL, USER, YES, ASYNC),
    unsupported="-u --all-users --graceful --config",
    example="train",
)
START = Command(
    "start",
    "Start stopped clusters.",
    _start,
    params=(CHOSEN,),
    flags=(ALL, RETRY, *autostop.AUTOSTOP_FLAGS, YES, ASYNC),
    unsupported="-f --force --config",
    example="train",
)
DOWN = Command(
    "down",
    "Delete clusters, with their jobs and disks.",
    _down,
    params=(CHOSEN,),
    flags=(ALL, PURGE, USER, YES, ASYNC),
    unsupported="-u --all-users --graceful --config",
    example="'train-*'",
)
AUTOSTOP = Command(
    "autostop",
    "Have clusters stop or delete themselves when idle, "
    f"by default for {_DEFAULT_IDLE_MINUTES} minutes.",
    _autostop,
    params=(CHOSEN,),
    flags=(ALL, *autostop.AUTOSTOP_FLAGS, CANCEL, YES),
    unsupported="-u --all-users --config",
    example="train -i 30",
)
