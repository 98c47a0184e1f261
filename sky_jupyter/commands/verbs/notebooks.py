"""`notebook`."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.plan_view import DRYRUN_FLAGS, Approval, is_dry_run, show_dry_run
from sky_jupyter.commands.task_flags import TASK_FLAGS
from sky_jupyter.commands.task_input import read_tasks
from sky_jupyter.commands.text import one_line
from sky_jupyter.commands.verbs import tasks
from sky_jupyter.commands.verbs.autostop import (
    AUTOSTOP_FLAGS,
    SEND_CREDENTIALS,
    read_autostop_flags,
)
from sky_jupyter.commands.verbs.managed_launch import JobApproval
from sky_jupyter.commands.verbs.shared import ASYNC, RETRY, YES, submitting
from sky_jupyter.commands.views import Grid, wants_json
from sky_jupyter.errors import JobCancelled, JobFailed

if TYPE_CHECKING:
    from sky_jupyter.client.managed_job_batch import ManagedBatch
    from sky_jupyter.python.notebook_jobs.order import Order
    from sky_jupyter.python.notebook_jobs.runs import NotebookRuns


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise ValueError("NAME=VALUE")
    return name, value


FILE = Param("FILE", "The notebook, as last saved.", Kind.PATH, not_blank, required=True)
PARAM = Flag(
    "-p --param",
    "Set a parameter. Repeat a name for a run with each value, in every combination.",
    "NAME=VALUE",
    convert=_assignment,
    repeats=True,
)
PARAM_FILE = Flag(
    "--param-file",
    "A JSON object of parameters, or a list with one for each run. --param wins.",
    "PATH",
    Kind.PATH,
    not_blank,
)
TASK = Flag(
    "--task", "A task file with no `run`, for resources, setup and mounts.", "PATH", Kind.PATH
)
TO = Flag(
    "--to",
    "Where the executed copies and their files go. By default, under NAME.runs beside it.",
    "FOLDER",
    Kind.PATH,
    not_blank,
)
MANAGED = Flag("--managed", "Run even one set as a managed job, whose machine is then deleted.")


def _notebook(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.python.notebook_jobs.submitting import Destination, plan, submit

    order, config = _read_order(front, args), tasks.read_config(args)
    of_cluster = {"retry_until_up": args.has(RETRY), **read_autostop_flags(args)}
    where = Destination(args.get(tasks.CLUSTER), args.has(MANAGED), of_cluster)
    approval = JobApproval if where.is_managed(order) else Approval
    is_dry = is_dry_run(args)
    if not wants_json(args):
        front.say("\n".join(order.environment.describe()))
    if is_dry:
        show_dry_run(front, args, plan(front.client, order, where, config=config))
        return
    approve, origin = approval(front, asks=not args.has(YES)), tasks.origin_of(front, args)
    queue = ("jobs", "queue") if where.is_managed(order) else ("queue",)
    with submitting(front, *queue) as progress:
        runs, batch = submit(
            front.client, order, where, approve, config=config, origin=origin, progress=progress
        )
    try:
        _watch(front, runs, batch, detach=args.has(tasks.DETACH) or args.has(ASYNC))
    finally:
        _show_copies(front, runs)


def _read_order(front: Frontend, args: Arguments) -> Order:
    from sky_jupyter.python.notebook_jobs import parameters
    from sky_jupyter.python.notebook_jobs.document import Document
    from sky_jupyter.python.notebook_jobs.order import Order

    document = Document.read(args.get(FILE))
    given = parameters.from_words(document, args.all(PARAM), args.get(PARAM_FILE))
    sets = parameters.checked(document, given)
    args.task_file = args.get(TASK)
    task = read_tasks(front, args).only_task()
    return Order.of(document, sets, task, args.get(TO), front.client.connection.home)


def _watch(
    front: Frontend, runs: NotebookRuns, batch: ManagedBatch | None, *, detach: bool
) -> None:
    from sky_jupyter.client.managed_job import ManagedJob

    if batch:
        front.watch_batch(batch, detach=detach)
    elif isinstance(job := runs[0].job, ManagedJob):
        front.watch_managed(job, detach=detach)
    elif not runs[1:]:
        front.watch(job, detach=detach)
    else:
        for run in runs:
            assert not isinstance(run.job, ManagedJob)
            # One failure is no reason to leave the other copies unfetched.
            with contextlib.suppress(JobFailed, JobCancelled):
                front.watch(run.job, detach=detach)
        if not detach:
            runs.raise_for_status()


def _show_copies(front: Frontend, runs: NotebookRuns) -> None:
    from sky_jupyter.python.notebook_jobs.parameters import spell

    rows = []
    for run in runs:
        info = run.job.info
        is_missing = info.status.is_final and any(it.status == "MISSING" for it in info.outputs)
        copy = "-" if is_missing else os.path.relpath(run.notebook)
        status = info.status if info.status.is_final else "not ended yet"
        rows.append([one_line(str(it)) for it in (info.id, spell(run.parameters), status, copy)])
    front.show(Grid(["Job", "Parameters", "Status", "Executed copy"], rows))


NOTEBOOK = Command(
    "notebook",
    "Run a notebook as a job, once for each set of parameters, and fetch the executed copies.",
    _notebook,
    params=(FILE,),
    flags=(
        PARAM,
        PARAM_FILE,
        TO,
        TASK,
        tasks.CLUSTER,
        MANAGED,
        tasks.DETACH,
        ASYNC,
        YES,
        tasks.RERUN,
        tasks.REPLACE,
        tasks.CONFIG,
        RETRY,
        *DRYRUN_FLAGS,
        *AUTOSTOP_FLAGS,
        SEND_CREDENTIALS,
        *TASK_FLAGS,
    ),
    example="report.ipynb --param lr=0.1 --param lr=0.01",
)
