"""`queue`, `logs`, `fetch` and `cancel`: the jobs of a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.arrivals import tell
from sky_jupyter.commands.declare import Command, Flag, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.managed_views import elapsed, elapsed_or_start
from sky_jupyter.commands.text import printable
from sky_jupyter.commands.verbs.others import USER, WHOSE
from sky_jupyter.commands.verbs.shared import ASYNC, LISTED, YES, see_through
from sky_jupyter.commands.views import Column, LiveTable, Text, moment
from sky_jupyter.errors import JobCancelled, JobFailed, WaitTimeout

if TYPE_CHECKING:
    from sky_jupyter.client.job_handle import JobHandle
    from sky_jupyter.records import JobInfo

CLUSTER = Param(
    "CLUSTER",
    "By default, the default cluster.",
    Kind.CLUSTER,
    not_blank,
    accepts=lambda text: not text.isdigit(),
)
SHOWN = Param("JOB_ID", "By default, the latest job.", convert=whole_number(1), repeats=True)
CANCELLED = Param(
    "JOB_ID", "By default, the latest running job.", convert=whole_number(1), repeats=True
)
SKIP_FINISHED = Flag("-s --skip-finished", "Leave out the jobs that have ended.")
FOLLOW = Flag("--follow", "Keep showing the log until the job ends. This is the default.")
NO_FOLLOW = Flag("--no-follow", "Show the log so far, and return.")
TAIL = Flag(
    "--tail",
    "Start this many lines from the end. 0 shows every line.",
    "LINES",
    convert=whole_number(0),
)
STATUS_ONLY = Flag("--status", "Show the job's status in place of its log.")
RANK = Flag("--rank", "Show only this node's lines.", "RANK", convert=whole_number(0))
SYNC_DOWN = Flag("-s --sync-down", "Save the log so far under ~/sky_logs, and print where.")
HOOK = Flag("--hook", "Show what the cluster's hooks printed when they last ran.")
ALL = Flag("-a --all", "Every job that has not ended.")
FETCHED = Param("JOB_ID", "By default, the latest job.", convert=whole_number(1))
TO = Flag("--to", "Put them in this folder instead.", "FOLDER", Kind.PATH, not_blank)


def _cluster(front: Frontend, args: Arguments) -> str:
    return args.get(CLUSTER) or front.client.default_cluster_name()


def _queue(front: Frontend, args: Arguments) -> list[JobInfo]:
    return front.client.queue(args.all(LISTED) or None, skip_finished=args.has(SKIP_FINISHED))


def _logs(front: Frontend, args: Arguments) -> str | None:
    args.refuse_together(FOLLOW, NO_FOLLOW)
    args.refuse_together(RANK, TAIL)
    args.refuse_together(HOOK, SHOWN)
    for of_watching in (FOLLOW, TAIL, RANK):
        args.refuse_together(STATUS_ONLY, SYNC_DOWN, HOOK, of_watching)
    cluster = _cluster(front, args)
    if args.has(HOOK):
        return printable(front.client.hook_log(cluster)) or f"No hook of {cluster} has run."
    jobs = [front.client.job(cluster, job_id) for job_id in args.all(SHOWN) or [None]]
    if args.has(RANK):
        jobs = [job.of_rank(args.get(RANK)) for job in jobs]
    if args.has(SYNC_DOWN):
        from sky_jupyter.client.log_files import download_log

        return "\n".join(str(download_log(job)) for job in jobs)
    if args.has(STATUS_ONLY):
        front.exit_code = next(filter(None, map(exit_code_of, jobs)), 0)
        return "\n".join(f"Job {job.id}: {job.info.status}" for job in jobs)
    failures = []
    for job in jobs:
        try:
            front.watch(job, tail=args.get(TAIL) or None, follow=not args.has(NO_FOLLOW))
        except (JobFailed, JobCancelled) as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    return None


def exit_code_of(job: JobHandle[Any]) -> int:
    if not job.info.status.is_final:
        return WaitTimeout.exit_code
    codes = {"SUCCEEDED": 0, "CANCELLED": JobCancelled.exit_code}
    return codes.get(job.info.status.value, JobFailed.exit_code)


def _fetch(front: Frontend, args: Arguments) -> None:
    job = front.client.job(_cluster(front, args), args.get(FETCHED))
    fetch_and_tell(front, job, f"job {job.id} on {job.cluster}", args.get(TO))


def fetch_and_tell(front: Frontend, job: JobHandle[Any], label: str, folder: str | None) -> None:
    if job.info.outputs and not job.info.status.is_final:
        front.say(f"Waiting for {label} to end.")
    with front.transferring(receiving=True) as progress:
        arrival = job._fetch(folder, None, progress)
    tell(front, arrival)


def _cancel(front: Frontend, args: Arguments) -> None:
    args.refuse_together(ALL, CANCELLED)
    cluster = _cluster(front, args)
    operation = front.client.cancel(cluster, args.all(CANCELLED) or None, all=args.has(ALL))
    if all(job.status.is_final for job in operation.items):
        ended = "\n".join(map(_outcome, operation.items))
        front.say(ended or f"Cluster {cluster} has no job to cancel.")
        return
    see_through(
        front,
        args,
        operation,
        name_of=lambda job: f"job {job.id}",
        doing="Cancelling",
        outcome=_outcome,
    )


def _outcome(job: JobInfo) -> str:
    return f"Job {job.id} on {job.cluster}: {job.status}"


JOB_TABLE = LiveTable(
    Column("Cluster"),
    Column("ID"),
    Column("Name"),
    Column("Status"),
    moment("Submitted", "submitted_at"),
    Column("Duration", elapsed, lasting=elapsed_or_start),
    Column("Resources"),
    Column("Exit code", lambda job: job.exit_code, verbose=True),
    Column("Notebook", verbose=True, sparse=True),
    Column("Reason", sparse=True),
    empty="No jobs.",
    select=lambda args, fleet: fleet.jobs(args.all(LISTED), only_active=args.has(SKIP_FINISHED)),
)
QUEUE = Command(
    "queue",
    "List jobs.",
    _queue,
    params=(LISTED,),
    flags=(SKIP_FINISHED, *WHOSE),
    view=JOB_TABLE,
    unsupported="--config",
    example="-s train",
)
LOGS = Command(
    "logs",
    "Show a job's log, and follow it until the job ends.",
    _logs,
    params=(CLUSTER, SHOWN),
    flags=(FOLLOW, NO_FOLLOW, TAIL, RANK, STATUS_ONLY, SYNC_DOWN, HOOK),
    view=Text(),
    unsupported="--provision --config",
    example="train 2 --tail 50",
)
FETCH = Command(
    "fetch",
    "Bring a job's --outputs here, even after its cluster is gone. Files you changed are kept.",
    _fetch,
    params=(CLUSTER, FETCHED),
    flags=(TO,),
    example="train 2 --to run-2",
)
CANCEL = Command(
    "cancel",
    "Cancel jobs, and wait until their processes are gone.",
    _cancel,
    params=(CLUSTER, CANCELLED),
    flags=(ALL, USER, YES, ASYNC),
    unsupported="-u --all-users --config",
    example="train 2 3",
)
