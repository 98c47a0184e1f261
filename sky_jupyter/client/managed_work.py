"""What `jobs launch` is given, read into one shape."""

from __future__ import annotations

import os
from dataclasses import dataclass

from sky_jupyter.client.origin import current_notebook, label_from
from sky_jupyter.errors import Unsupported, UsageError
from sky_jupyter.managed_submission import Group
from sky_jupyter.optimizer.solver import check_size
from sky_jupyter.spec import Dag, Task
from sky_jupyter.spec.outputs import output_path
from sky_jupyter.spec.task_file import TaskFile


@dataclass(frozen=True)
class Work:
    name: str | None
    dag: Dag
    group: Group | None

    @classmethod
    def of(cls, given: object, name: str | None) -> Work:
        dag, group = Dag(), None
        if isinstance(given, Task):
            dag.add(given)
        elif isinstance(given, TaskFile):
            dag, group = Dag._of_file(given), _group_of(given)
        elif isinstance(given, Dag):
            dag.name, dag.tasks, dag.edges = given.name, given.tasks, given.edges
        else:
            raise UsageError(
                f"A managed job is a Task or a Dag, not a {type(given).__name__}.",
                fix="Make one with Task(run=...) or Task.from_yaml(path).",
            )
        if not dag.tasks:
            fix = "Make them inside `with sky.Dag() as dag:`."
            raise UsageError("The Dag has no tasks.", fix=fix)
        check_size(len(dag.tasks))
        if not (name is None or isinstance(name, str)):
            raise UsageError(f"A managed job's name is text, not a {type(name).__name__}.")
        return cls(_default_name(dag) if name is None else name, dag, group)

    def after(self, number: int) -> list[int]:
        return [parent for parent, child in self.dag.edges if child == number]


def checkpoint_path(given: object) -> str:
    """On the node: absolute, or from "~/". A relative one starts in the workdir."""
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str):
        raise UsageError(f"checkpoint takes one folder's path, not a {type(given).__name__}.")
    try:
        return output_path(text)
    except UsageError as error:
        fix = str(error.fix).replace("'outputs'", "'checkpoints'")
        raise UsageError(error.message.replace("output", "checkpoint", 1), fix=fix) from None


def _default_name(dag: Dag) -> str | None:
    notebook = current_notebook()
    of_task = dag.tasks[0].name if len(dag.tasks) == 1 else None
    return dag.name or of_task or (label_from(notebook.stem) if notebook else None)


def _group_of(file: TaskFile) -> Group | None:
    if file.execution != "parallel":
        return None
    if file.inter_connection:
        raise Unsupported(
            f"{file.source}: inter_connection cannot run in this version of sky-jupyter, where "
            "the tasks of a group get no names for one another.",
            fix="Remove it, and let them share a bucket. Or use one task with num_nodes.",
            key="inter_connection",
        )
    delay = file.termination_delay
    delays = delay if isinstance(delay, dict) else {"default": delay} if delay else {}
    return Group(file.primary_tasks or [], {name: float(each) for name, each in delays.items()})
