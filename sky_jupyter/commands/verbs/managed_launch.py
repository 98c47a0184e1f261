"""`jobs launch`."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING, Any

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.plan_view import DRYRUN_FLAGS, Approval, is_dry_run, show_dry_run
from sky_jupyter.commands.slips import warn_of_slips
from sky_jupyter.commands.task_flags import TASK_FLAGS
from sky_jupyter.commands.task_input import read_tasks
from sky_jupyter.commands.verbs import tasks
from sky_jupyter.commands.verbs.autostop import SEND_CREDENTIALS
from sky_jupyter.commands.verbs.optimize import MINIMIZE
from sky_jupyter.commands.verbs.shared import ASYNC, YES, submitting

if TYPE_CHECKING:
    from sky_jupyter.plan_records import Plan
    from sky_jupyter.spec import Task

_STRATEGIES = ("EAGER_NEXT_REGION", "FAILOVER", "NONE")


def _strategy(text: str) -> str:
    if text.upper() not in _STRATEGIES:
        raise ValueError(" or ".join(_STRATEGIES))
    return text.upper()


def _priority(text: str) -> int:
    if not re.fullmatch("-?[0-9]{1,4}", text) or abs(int(text)) > 1000:
        raise ValueError("a whole number from -1000 to 1000")
    return int(text)


RECOVERY = Flag(
    "--job-recovery",
    "For every stage: EAGER_NEXT_REGION (the default), FAILOVER or NONE.",
    "STRATEGY",
    convert=_strategy,
)
CHECKPOINT = Flag(
    "--checkpoint",
    "A folder on the node that is kept elsewhere, and put back before each restart.",
    "DIR",
    convert=not_blank,
)
POOL = Flag("-p --pool", "Run on this pool's workers.", "POOL", Kind.POOL, not_blank)
NUM_JOBS = Flag(
    "--num-jobs",
    "Launch this many, each with its own SKYPILOT_JOB_RANK.",
    "COUNT",
    convert=whole_number(1),
)
# In place of the task flag, since it is of the whole job, however many stages that has.
PRIORITY = Flag(
    "--priority",
    "From -1000 to 1000. Among jobs that wait to launch, higher goes first.",
    "NUMBER",
    convert=_priority,
)


class JobApproval(Approval):
    def question(self, plan: Plan) -> str:
        from sky_jupyter.plan_text import spell_hourly

        places = ", ".join(dict.fromkeys(step.choice.infra for step in plan.steps))
        return f"Launch on {places} (up to {spell_hourly(plan.most_hourly_usd or 0)})?"


def _launch(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.managed_job_batch import ManagedBatch

    tasks.require_task(args, "a task file, a shell command or a cell's body")
    work = read_tasks(front, args)
    # A pool's workers have files of their own.
    for task in () if args.has(POOL) else work.tasks:
        warn_of_slips(front, task)
    for task in work.tasks if args.has(RECOVERY) else ():
        _set_strategy(task, args.get(RECOVERY))
    options: dict[str, Any] = {
        "pool": args.get(POOL),
        "num_jobs": args.get(NUM_JOBS),
        "checkpoint": args.get(CHECKPOINT),
        "outputs": args.all(tasks.OUTPUTS) or None,
        "priority": args.get(PRIORITY),
        "minimize": args.get(MINIMIZE) or MINIMIZE.choices[0],
        "config": tasks.read_config(args),
    }
    if is_dry_run(args):
        show_dry_run(front, args, front.client.managed.plan(work, **options))
        return
    options["origin"] = tasks.origin_of(front, args)
    options["approve"] = JobApproval(front, asks=not args.has(YES))
    with submitting(front, "jobs", "queue") as progress:
        launched = front.client.managed.launch(work, progress=progress, **options)
    detach = args.has(tasks.DETACH) or args.has(ASYNC)
    if isinstance(launched, ManagedBatch):
        front.watch_batch(launched, detach=detach)
    else:
        front.watch_managed(launched, detach=detach)


def _set_strategy(task: Task, strategy: str) -> None:
    """What the file says of restarts on errors is kept."""
    from sky_jupyter.spec.lifecycle import JobRecovery

    changed = []
    for each in task.resources:
        recovery = dataclasses.replace(each.job_recovery or JobRecovery(), strategy=strategy)
        changed.append(each.copy(job_recovery=recovery.to_yaml_config()))
    task.set_resources(changed if task.resources_ordered else set(changed))


LAUNCH = Command(
    "launch",
    "Run a task or a pipeline on machines that are made, replaced and deleted for it.",
    _launch,
    params=(tasks.ENTRY,),
    flags=(
        tasks.DETACH,
        ASYNC,
        YES,
        tasks.RERUN,
        tasks.REPLACE,
        tasks.CONFIG,
        tasks.OUTPUTS,
        CHECKPOINT,
        RECOVERY,
        POOL,
        NUM_JOBS,
        PRIORITY,
        MINIMIZE,
        *DRYRUN_FLAGS,
        SEND_CREDENTIALS,
        *(flag for flag in TASK_FLAGS if flag.name != PRIORITY.name),
    ),
    takes_body=True,
    unsupported="-c --cluster -r --retry-until-up --fast -w --workspace",
    example="-n train --use-spot --checkpoint '~/checkpoint' task.yaml",
)
