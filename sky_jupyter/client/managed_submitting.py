"""Turning a task, a file of several or a Dag into managed jobs."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from node_runtime.wire import from_json, to_json
from sky_jupyter.client import submitting
from sky_jupyter.client.approval import Approval
from sky_jupyter.client.arguments import whole_number
from sky_jupyter.client.connection import Connection, patiently
from sky_jupyter.client.managed_work import Work, checkpoint_path
from sky_jupyter.client.origin import Origin, current_notebook
from sky_jupyter.client.settings import read_config
from sky_jupyter.client.submitting import Files, Progress
from sky_jupyter.errors import ResourcesUnavailable, SkyError, Unsupported, UsageError
from sky_jupyter.managed_submission import ManagedAdmitted, ManagedSubmission, StageSubmission
from sky_jupyter.plan_records import OptimizeTarget, Plan
from sky_jupyter.spec import Config, Dag, Task
from sky_jupyter.spec.task_file import TaskFile
from sky_jupyter.submission import Output

if TYPE_CHECKING:
    from sky_jupyter.client import Client

_Send = Callable[[ManagedSubmission], ManagedAdmitted]


def submit_managed(
    client: Client,
    work: Task | TaskFile | Dag,
    name: str | None = None,
    *,
    approve: Callable[[Plan], None] | None = None,
    **options: Any,
) -> ManagedAdmitted:
    """Return once the jobs are recorded. The options are those of `_submit`.

    `approve` sees a paid launch's plan before anything is recorded, and may raise.
    """
    approval = Approval(client.connection, approve)

    def send(submitted: ManagedSubmission) -> ManagedAdmitted:
        return approval.submit("/managed", submitted, ManagedAdmitted)

    return _submit(client, Work.of(work, name), send, **options)


def plan_managed(
    client: Client, work: Task | TaskFile | Dag, name: str | None = None, **options: Any
) -> Plan:
    """Make every check of a launch, and return its plan. Nothing is recorded or uploaded."""

    def send(submitted: ManagedSubmission) -> ManagedAdmitted:
        answer = client.connection.send("POST", "/plans/managed", to_json(submitted))
        return ManagedAdmitted(plan=from_json(Plan, answer))

    plan = _submit(client, Work.of(work, name), send, **options).plan
    assert plan
    return plan


def _submit(
    client: Client,
    work: Work,
    send: _Send,
    *,
    pool: str | None = None,
    num_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    outputs: Sequence[Output] = (),
    priority: int | None = None,
    minimize: OptimizeTarget | str = OptimizeTarget.COST,
    config: Config | None = None,
    origin: Origin | None = None,
    progress: Progress | None = None,
) -> ManagedAdmitted:
    connection, tasks = client.connection, work.dag.tasks
    if not (pool is None or isinstance(pool, str)):
        raise UsageError(f"pool takes a pool's name, not a {type(pool).__name__}.")
    outline = ManagedSubmission(
        work.name,
        [],
        work.group,
        checkpoint=None if checkpoint is None else checkpoint_path(checkpoint),
        num_jobs=1 if num_jobs is None else whole_number("num_jobs", num_jobs),
        priority=None if priority is None else whole_number("priority", priority),
        pool=pool,
    )
    config, origin = read_config(connection.home, config), origin or Origin("sky.jobs.launch()")
    launches = [
        submitting.describe_task(connection, "launch", task, "", config, origin) for task in tasks
    ]
    cell = submitting.describe_cell(origin, [outline, *(each.task for each in launches)])
    launches = [dataclasses.replace(it, cell=cell, outputs=list(outputs)) for it in launches]
    files = [_scan(connection, tasks, number, config) for number in range(len(tasks))]
    try:
        planned = _place(client, work, pool, minimize, config)
        stages = [
            StageSubmission(files[at].added_to(launch), work.after(at), planned[at])
            for at, launch in enumerate(launches)
        ]
        for _ in range(submitting.UPLOAD_ROUNDS):
            with patiently():
                admitted = send(dataclasses.replace(outline, stages=stages))
            if not admitted.missing_trees:
                return admitted
            for each in files:
                each.upload(admitted.missing_trees, progress)
        raise submitting.uploads_lost()
    except SkyError as error:
        failure = _for_the_user(error, tasks)
    raise failure


def _scan(connection: Connection, tasks: Sequence[Task], number: int, config: Config) -> Files:
    try:
        return Files(connection, tasks[number], config, current_notebook(), with_mounts=True)
    except SkyError as error:
        stage = f"Stage {tasks[number].name or number!r}: " * (len(tasks) > 1)
        key = f"stages.{number}.{error.key or ''}"
        failure = _for_the_user(type(error)(stage + error.message, fix=error.fix, key=key), tasks)
    raise failure


def _place(
    client: Client, work: Work, pool: str | None, minimize: OptimizeTarget | str, config: Config
) -> list[dict[str, Any] | None]:
    """Where the optimizer puts each stage. The broker alone can place a single plain task."""
    tasks = work.dag.tasks
    is_asked = minimize != OptimizeTarget.COST or any(task.time_estimator for task in tasks)
    if pool is not None and is_asked:
        raise Unsupported(
            "A job in a pool runs on the pool's workers, so there is nothing to optimize.",
            fix="Leave out minimize and the time estimators, or the pool.",
        )
    if pool is None and (is_asked or tasks[1:]):
        from sky_jupyter.client.planning import optimize

        try:
            steps = optimize(client, work.dag, minimize, config=config).steps
            return [step.resources for step in steps]
        except (ResourcesUnavailable, Unsupported):
            # The broker refuses it too, unless the cell has a job to attach to.
            pass
    return [None] * len(tasks)


def _for_the_user(error: SkyError, tasks: Sequence[Task]) -> SkyError:
    """Add the line at fault in the stage that the key names, and hide every stage's secrets."""
    found = re.fullmatch(r"stages\.(\d+)\.(.*)", error.key or "", re.DOTALL)
    number, key = (int(found[1]), found[2] or None) if found else (0, error.key)
    place = tasks[number].locate(key) if key and (found or len(tasks) == 1) else ""
    error = type(error)(f"{place}: " * bool(place) + error.message, fix=error.fix)
    for task in tasks:
        error = submitting.for_the_user(error, task)
    error.key = key
    return error
