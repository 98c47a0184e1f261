"""Fields that parse but cannot run here, so that none is accepted and ignored."""

from __future__ import annotations

from collections.abc import Iterator

from sky_jupyter.errors import Unsupported
from sky_jupyter.spec import Task
from sky_jupyter.spec.config_keys import SETTINGS

_REMOVE = "Remove it from the task."
# Within these, `Config` refuses what does not work.
_SECTIONS = {key.partition(".")[0] for key in SETTINGS}


def refuse_unsupported(task: Task, *, is_managed: bool = False) -> None:
    if not is_managed:
        _refuse_managed_fields(task)
    if task.pool is not None:
        raise Unsupported(
            "The task has a pool section, so it describes a worker pool.",
            fix="Make the pool with `jobs pool apply`, and use it with `jobs launch --pool`.",
            key="pool",
        )
    found = dict(_unsupported_fields(task))
    if not found:
        return
    (key, fix), *others = found.items()
    also = f" Nor can {', '.join(name for name, _ in others)}." if others else ""
    raise Unsupported(f"{key} cannot run in this version of sky-jupyter.{also}", fix=fix, key=key)


def _refuse_managed_fields(task: Task) -> None:
    present = {
        "resources.job_recovery": any(wanted.job_recovery for wanted in task.resources),
        "event_callback": task.event_callback,
    }
    if key := next((key for key, value in present.items() if value), None):
        raise Unsupported(
            f"{key} is only for managed jobs.",
            fix="Run the task with `jobs launch`, or remove that from it.",
            key=key,
        )


def _unsupported_fields(task: Task) -> Iterator[tuple[str, str]]:
    present = {
        # They weigh in the choice of one cluster's place, and not of a service's replicas'.
        "inputs": task.service is not None and task.inputs,
        "outputs": task.service is not None and task.outputs,
        "api_server_access": task.api_server_access,
        **{f"config.{name}": True for name in task.config if name not in _SECTIONS},
    }
    yield from ((key, _REMOVE) for key, value in present.items() if value)
    if task.managed_secrets:
        yield "managed_secrets", "List the names under `secrets`; blank ones come from the store."
    for wanted in task.resources:
        if wanted.priority_class:
            yield "resources.priority_class", "Use `priority`, a number."
