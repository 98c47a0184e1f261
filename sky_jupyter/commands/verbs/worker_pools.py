"""`jobs pool`: making, changing, listing and deleting worker pools."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands import pool_views
from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.plan_view import DRYRUN_FLAGS, Approval, is_dry_run, show_dry_run
from sky_jupyter.commands.task_flags import TASK_FLAGS
from sky_jupyter.commands.task_input import has_task, read_tasks
from sky_jupyter.commands.verbs import tasks
from sky_jupyter.commands.verbs.autostop import SEND_CREDENTIALS
from sky_jupyter.commands.verbs.deleting import PURGE, chosen_patterns, take_down
from sky_jupyter.commands.verbs.jobs import NO_FOLLOW, TAIL
from sky_jupyter.commands.verbs.others import USER, WHOSE
from sky_jupyter.commands.verbs.shared import ASYNC, YES, submitting, waiting
from sky_jupyter.commands.views import LiveTable, Section
from sky_jupyter.errors import UsageError

if TYPE_CHECKING:
    from sky_jupyter.client.worker_pools import Applying, WorkerPools
    from sky_jupyter.managed_records import WorkerPoolInfo

NAME = Flag(
    "-p --pool",
    "The pool. By default, it is named after the task, or else the notebook.",
    "POOL",
    Kind.POOL,
    not_blank,
)
WORKERS = Flag(
    "--workers",
    "How many, in place of the task's pool section. With no task, only this changes.",
    "N",
    convert=whole_number(0),
)
MODE = Flag(
    "--mode",
    "rolling (the default) replaces each worker once it is idle. blue_green keeps the old ones "
    "at work until all the new are ready.",
    "MODE",
    choices=("rolling", "blue_green"),
)
DETACH = Flag("-d --detach-run", "Return once it is recorded.")
LISTED = Param("POOL", "Names or globs. By default, all.", Kind.POOL, not_blank, repeats=True)
CHOSEN = Param("POOL", "Names or globs.", Kind.POOL, not_blank, repeats=True)
ALL = Flag("-a --all", "Every pool.")
ONE = Param("POOL", "The pool.", Kind.POOL, not_blank, required=True)
WORKER = Param(
    "WORKER", "A worker's id. By default, one that failed, or the newest.", convert=whole_number(1)
)

_TASK_FLAGS = (tasks.CONFIG, SEND_CREDENTIALS, *TASK_FLAGS)


def pools_of(front: Frontend) -> WorkerPools:
    from sky_jupyter.client.worker_pools import WorkerPools

    return WorkerPools(front.client.connection)


def _apply(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.plan_records import Plan

    task = None
    if has_task(args) or not args.has(WORKERS):
        tasks.require_task(args, "a task file, or --workers")
        task = read_tasks(front, args).only_task()
    elif flag := next((each for each in (MODE, *_TASK_FLAGS) if args.has(each)), None):
        raise UsageError(f"{flag.name} is for a task, and none is given.", fix="Add its file.")
    with submitting(front, "jobs", "pool", "status") as progress:
        applied = pools_of(front).apply(
            task,
            args.get(NAME),
            workers=args.get(WORKERS),
            mode=args.get(MODE) or MODE.choices[0],
            dry_run=is_dry_run(args),
            approve=Approval(front, asks=not args.has(YES)),
            config=tasks.read_config(args),
            origin=tasks.origin_of(front, args),
            progress=progress,
        )
    if isinstance(applied, Plan):
        show_dry_run(front, args, applied)
        return
    for notice in applied.notices:
        front.say(notice.describe(front.prefix))
    if args.has(DETACH) or args.has(ASYNC):
        name = applied.items[0].name
        front.say(f"Pool {name} is recorded: {front.spell('jobs', 'pool', 'status', name)}")
    else:
        _follow(front, applied)


def _follow(front: Frontend, applying: Applying) -> None:
    said: set[str] = set()

    def report(pool: WorkerPoolInfo) -> None:
        lines = [f"Worker {it.id}: {it.status}. {it.reason or ''}".strip() for it in pool.workers]
        lines += [pool.reason] if pool.reason and not pool.workers else []
        for line in (each for each in lines if each not in said):
            said.add(line)
            front.say(line)

    with waiting(front):
        (pool,) = applying.wait(on_change=report)
    # Those that are no longer wanted may not have gone yet.
    ready = min(pool_views.ready_workers(pool), pool.target_workers)
    front.say(
        f"Pool {pool.name} has {ready} of {pool.target_workers} workers ready. "
        f"To give it a job: {front.spell('jobs', 'launch', '--pool', pool.name)}"
    )


def _down(front: Frontend, args: Arguments) -> None:
    names = chosen_patterns(args, CHOSEN, ALL, listed_by="status")
    loss = "with every worker, and cancel the jobs there"
    take_down(front, args, pools_of(front), names, noun="pool", loss=loss)


def _logs(front: Frontend, args: Arguments) -> None:
    job = pools_of(front).setup_job(args.get(ONE), args.get(WORKER))
    front.watch(job, tail=args.get(TAIL) or None, follow=not args.has(NO_FOLLOW))


POOL = Group(
    "pool",
    "Keep workers that are set up once, and run managed jobs on them.",
    members=(
        Command(
            "apply",
            "Make a worker pool or change it, and wait until a worker is ready.",
            _apply,
            params=(tasks.ENTRY,),
            flags=(NAME, WORKERS, MODE, DETACH, ASYNC, YES, *DRYRUN_FLAGS, *_TASK_FLAGS),
            takes_body=True,
            example="-p embed --workers 4 pool.yaml",
        ),
        Command(
            "status",
            "List worker pools and their workers.",
            lambda front, args: pools_of(front).status(args.all(LISTED)),
            params=(LISTED,),
            flags=WHOSE,
            view=LiveTable(
                *pool_views.POOL_COLUMNS,
                empty=pool_views.POOL_TABLE.empty,
                select=lambda args, fleet: fleet.worker_pools(args.all(LISTED)),
                below=lambda front, args, pools: [
                    Section(
                        "Workers",
                        pool_views.WORKER_TABLE,
                        pool_views.worker_rows(pools),
                        lambda fleet: pool_views.worker_rows(fleet.worker_pools(args.all(LISTED))),
                    )
                ],
            ),
            unsupported="--config -a --all",
            example="embed",
        ),
        Command(
            "logs",
            "Show the log of a worker's setup, and follow it.",
            _logs,
            params=(ONE, WORKER),
            flags=(NO_FOLLOW, TAIL),
            unsupported="--config --controller -s --sync-down",
            example="embed 2",
        ),
        Command(
            "down",
            "Delete worker pools with their workers, and cancel their jobs. Logs are kept.",
            _down,
            params=(CHOSEN,),
            flags=(ALL, PURGE, USER, YES, ASYNC),
            unsupported="--config",
            example="embed",
        ),
    ),
)
