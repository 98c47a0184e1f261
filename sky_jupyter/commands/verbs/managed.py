"""`jobs`, with the verbs that act on managed jobs which exist."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.managed_views import describe_outcome, describe_progress, spell_ids
from sky_jupyter.commands.verbs import managed_launch, managed_queue, worker_pools
from sky_jupyter.commands.verbs.jobs import (
    FOLLOW,
    NO_FOLLOW,
    STATUS_ONLY,
    SYNC_DOWN,
    TAIL,
    TO,
    exit_code_of,
    fetch_and_tell,
)
from sky_jupyter.commands.verbs.others import USER
from sky_jupyter.commands.verbs.shared import ASYNC, YES, see_through
from sky_jupyter.commands.views import Text
from sky_jupyter.errors import Run, UsageError

if TYPE_CHECKING:
    from sky_jupyter.client.managed_job import ManagedJob
    from sky_jupyter.managed_records import ManagedJobInfo

NAME = Flag("-n --name", "The newest job of this name.", "NAME", Kind.MANAGED_NAME, not_blank)
JOB = Param("JOB_ID", "By default, the newest job.", Kind.MANAGED_JOB, whole_number(1), flag=NAME)
STAGE = Param("TASK", "One stage, by its name or its number from 0.", convert=not_blank)
CONTROLLER = Flag("--controller", "Show what the broker did for the job, and why.")

CANCELLED = Param("JOB_ID", "The jobs.", Kind.MANAGED_JOB, whole_number(1), repeats=True)
CANCELLED_NAME = Flag("-n --name", "The jobs of this name.", "NAME", Kind.MANAGED_NAME, not_blank)
CANCELLED_POOL = Flag("-p --pool", "This pool's jobs.", "POOL", Kind.POOL, not_blank)
ALL = Flag("-a --all", "Every managed job that has not ended.")
CANCELLED_STAGE = Flag(
    "--task", "Only this stage, by its name or its number from 0.", "TASK", convert=not_blank
)
FORCE_CANCEL = Flag("--force", "End it even if its machines cannot be confirmed gone.")

RECOVERED = Param("JOB_ID", "The job.", Kind.MANAGED_JOB, whole_number(1), required=True)
FORCE_RECOVERY = Flag(
    "--force", "Do not wait for proof that the last attempt is dead. Two copies may then run."
)


def _find(front: Frontend, args: Arguments) -> ManagedJob:
    return front.client.managed.find(args.get(JOB), args.get(NAME))


def _logs(front: Frontend, args: Arguments) -> str | None:
    args.refuse_together(FOLLOW, NO_FOLLOW)
    args.refuse_together(STATUS_ONLY, CONTROLLER, STAGE)
    for of_watching in (FOLLOW, TAIL):
        args.refuse_together(STATUS_ONLY, SYNC_DOWN, of_watching)
    job = _find(front, args)._narrowed(args.get(STAGE), args.has(CONTROLLER))
    if args.has(SYNC_DOWN):
        from sky_jupyter.client.log_files import download_managed_logs

        return str(download_managed_logs(job))
    if args.has(STATUS_ONLY):
        front.exit_code = exit_code_of(job)
        return f"Managed job {job.id}: {job.info.status}"
    front.watch_managed(job, tail=args.get(TAIL) or None, follow=not args.has(NO_FOLLOW))
    return None


def _fetch(front: Frontend, args: Arguments) -> None:
    job = _find(front, args)
    fetch_and_tell(front, job, f"managed job {job.id}", args.get(TO))


def _cancel(front: Frontend, args: Arguments) -> None:
    ways: list[Flag | Param] = [CANCELLED, CANCELLED_NAME, CANCELLED_POOL, ALL]
    args.refuse_together(*ways)
    if not any(map(args.has, ways)):
        raise UsageError(
            "`jobs cancel` needs job ids, --name, --pool or --all.", fix=Run("jobs", "queue")
        )
    managed, stage = front.client.managed, args.get(CANCELLED_STAGE)
    which = {
        "job_ids": args.all(CANCELLED) or None,
        "name": args.get(CANCELLED_NAME),
        "pool": args.get(CANCELLED_POOL),
        "all": args.has(ALL),
    }
    if front.can_ask and not args.has(YES) and (args.has(ALL) or args.has(CANCELLED_POOL)):
        active = managed.queue(skip_finished=True, pool=args.get(CANCELLED_POOL), limit=None)
        if ids := [job.id for job in active]:
            front.confirm(f"Cancel managed {spell_ids(ids)}?")
            # What the question named, not what is active by the time it is answered.
            which = {"job_ids": ids}
    operation = managed.cancel(**which, stage=stage, force=args.has(FORCE_CANCEL))

    def outcome(job: ManagedJobInfo) -> str:
        from sky_jupyter.client.managed_job import find_stage

        if stage is None:
            return describe_outcome(job)
        found = find_stage(job, stage)
        return f"Stage {found.name} of managed job {job.id}: {found.status}"

    if not operation._unsettled():
        front.say("\n".join(map(outcome, operation.items)) or "There is no managed job to cancel.")
        return
    part = "" if stage is None else f"stage {stage} of "
    see_through(
        front,
        args,
        operation,
        name_of=lambda job: f"{part}job {job.id}",
        doing="Cancelling",
        outcome=outcome,
    )


def _recover(front: Frontend, args: Arguments) -> None:
    job = front.client.managed.find(args.get(RECOVERED))
    if args.has(FORCE_RECOVERY) and not (args.has(YES) or job.info.status.is_final):
        front.confirm(f"Restart managed job {job.id}, though its last attempt may still run?")
    info = job.recover(force=args.has(FORCE_RECOVERY))
    front.say(describe_progress(info))
    front.say(f"Follow it: {front.spell('jobs', 'logs', str(info.id))}")


LOGS = Command(
    "logs",
    "Show one log of all of a job's attempts, and follow it until the job ends.",
    _logs,
    params=(JOB, STAGE),
    flags=(NAME, FOLLOW, NO_FOLLOW, TAIL, CONTROLLER, STATUS_ONLY, SYNC_DOWN),
    view=Text(),
    unsupported="-r --refresh --config",
    example="3 train --tail 50",
)
FETCH = Command(
    "fetch",
    "Bring a managed job's --outputs here. Files you changed are kept.",
    _fetch,
    params=(JOB,),
    flags=(NAME, TO),
    example="3 --to run-3",
)
CANCEL = Command(
    "cancel",
    "Cancel managed jobs, and wait until their machines are gone.",
    _cancel,
    params=(CANCELLED,),
    flags=(CANCELLED_NAME, CANCELLED_POOL, ALL, CANCELLED_STAGE, FORCE_CANCEL, USER, YES, ASYNC),
    unsupported="-u --all-users --graceful --graceful-timeout --config",
    example="3 4",
)
RECOVER = Command(
    "recover",
    "End a job's pause between tries, or else restart it on a new machine.",
    _recover,
    params=(RECOVERED,),
    flags=(FORCE_RECOVERY, YES),
    example="3 --force",
)
JOBS = Group(
    "jobs",
    "Managed jobs, which get their own machines, survive preemption and clean up.",
    members=(
        managed_launch.LAUNCH,
        managed_queue.QUEUE,
        LOGS,
        FETCH,
        CANCEL,
        RECOVER,
        managed_queue.DASHBOARD,
        worker_pools.POOL,
    ),
)
