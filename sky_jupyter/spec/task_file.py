"""Task files and cells: one task, a pipeline or a job group."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from sky_jupyter.errors import InvalidTask

from . import readers
from .amounts import read_seconds
from .overrides import Overrides, apply_task_flags, flag_of
from .places import Place, show, suggest
from .task import Task
from .task_fields import HEADER_KEYS, read_name
from .text_files import StrPath, check_size, read_text


@dataclass(frozen=True)
class TaskFile:
    """The tasks of one file or cell, and how they run together."""

    source: str
    tasks: tuple[Task, ...]
    name: str | None = None
    execution: Literal["serial", "parallel"] = "serial"
    primary_tasks: list[str] | None = None
    # Seconds, for all tasks or by task name with "default" for the rest.
    termination_delay: int | dict[str, int] | None = None
    inter_connection: bool | None = None
    warnings: list[str] = field(default_factory=list)

    def only_task(self) -> Task:
        """Return the one task. Raises InvalidTask for a pipeline or a job group."""
        if len(self.tasks) == 1:
            return self.tasks[0]
        kind = "a job group" if self.execution == "parallel" else "a pipeline"
        names = ", ".join(task.name or "unnamed" for task in self.tasks[:10])
        raise InvalidTask(
            f"{self.source} holds {kind} of {len(self.tasks)} tasks ({names}), "
            "in several documents, but this command takes one task.",
            fix="Run them with `jobs launch`, or put each in a file or cell of its own.",
        )


def looks_like_task_yaml(text: str) -> bool:
    """Say whether the first line that is not blank or a comment is `---` or starts `word:`."""
    for line in map(str.strip, text.removeprefix("\ufeff").splitlines()):
        if line and not line.startswith("#"):
            return bool(re.match(r"---(\s|$)|[A-Za-z_][\w-]*:(?!//)", line))
    return False


def script_task(script: str, overrides: Overrides | None = None) -> Task:
    """Return the task that runs a shell script exactly as it is given."""
    check_size(len(script.encode(errors="replace")), "The script")
    return Task.from_yaml_config({"run": script}, overrides)


def load_task_file(path: StrPath, overrides: Overrides | None = None) -> TaskFile:
    """Read a task file. Raises InvalidTask or LimitExceeded."""
    return load_tasks(read_text(path, InvalidTask), source=os.fspath(path), overrides=overrides)


def load_tasks(
    text: str, *, source: str, first_line: int = 1, overrides: Overrides | None = None
) -> TaskFile:
    """Read task YAML. Errors name `source`, and count lines from `first_line`."""
    from .yaml_documents import read_documents

    documents = read_documents(text, source, InvalidTask, first_line)
    if not documents:
        raise InvalidTask(f"There is no task in {source}.", fix="Write at least 'run: COMMAND'.")
    flags = overrides.given() if overrides else {}
    header, header_at = documents.pop(0) if _has_header(documents) else ({}, Place())
    warnings = []
    if len(documents) > 1:
        if "name" in flags:
            apply_task_flags({"name": flags.pop("name")}, header, header_at.origin)
        if ignored := [key for key in flags if key not in ("envs", "secrets")]:
            named = ", ".join(map(flag_of, ignored))
            warnings.append(f"Ignoring {named}, because {source} holds several tasks.")
        flags = {key: value for key, value in flags.items() if key not in ignored}
    group = _read_header(header, header_at)
    tasks = tuple(Task._read(document, at, flags) for document, at in documents)
    _check_group(group, header_at, tasks, [at for _, at in documents])
    _name_tasks(group, tasks)
    if len(tasks) == 1 and ("name" in flags or "name" not in group):
        group["name"] = tasks[0].name
    warnings += [warning for task in tasks for warning in task.warnings]
    return TaskFile(source, tasks, warnings=warnings, **group)


def _has_header(documents: list[tuple[Any, Place]]) -> bool:
    first = documents[0][0]
    if len(documents) < 2 or not isinstance(first, dict):
        return False
    return first.keys() == {"name"} or any(key in first for key in HEADER_KEYS)


def _read_delay(value: Any, at: Place) -> Any:
    return (readers.map_of(read_seconds) if isinstance(value, dict) else read_seconds)(value, at)


_read_header = readers.fields(
    {
        "name": read_name,
        "execution": readers.choice("serial", "parallel"),
        "primary_tasks": readers.list_of(readers.word),
        "termination_delay": _read_delay,
        "inter_connection": readers.boolean,
    }
)


def _check_group(
    group: dict[str, Any], at: Place, tasks: tuple[Task, ...], places: list[Place]
) -> None:
    if group.get("execution") != "parallel":
        for key in (key for key in group if key not in ("name", "execution")):
            raise (at / key).error("applies only to a job group.", "Add 'execution: parallel'.")
        return
    if "name" not in group:
        raise at.error("of a job group needs a name.")
    names: set[str] = set()
    for task, place in zip(tasks, places, strict=True):
        if task.name is None:
            raise place.error("of each task in a job group needs a name.")
        if task.name in names:
            raise (place / "name").error(f"repeats {task.name!r}, which must be unique in a group.")
        names.add(task.name)
    _check_task_names(group.get("primary_tasks", []), names, at / "primary_tasks")
    if isinstance(delays := group.get("termination_delay"), dict):
        _check_task_names(list(delays), names | {"default"}, at / "termination_delay")


def _check_task_names(used: list[str], known: set[str], at: Place) -> None:
    for name in used:
        if name not in known:
            raise at.error(f"names {show(name)}, which is not a task here.", suggest(name, known))


def _name_tasks(group: dict[str, Any], tasks: tuple[Task, ...]) -> None:
    for index, task in enumerate(tasks):
        if task.name is None and "name" in group:
            task.name = f"{group['name']}-{index}" if len(tasks) > 1 else group["name"]
