"""Gets a command's tasks from its file, its shell command or its cell's body."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.task_flags import ENV, SECRET, read_overrides
from sky_jupyter.commands.variables import (
    is_literal,
    split_assignment,
    typed_name,
    warn_of_typed_secrets,
)
from sky_jupyter.errors import InvalidTask, UsageError

if TYPE_CHECKING:
    from sky_jupyter.spec import Overrides, TaskFile


def has_task(args: Arguments) -> bool:
    return any(source is not None for source in (args.task_file, args.script, args.body))


def read_tasks(front: Frontend, args: Arguments) -> TaskFile:
    """Load the tasks with the flags applied, and show warnings. With no source, one is empty."""
    if args.body and (args.task_file or args.script is not None):
        given = (
            f"the task file {args.task_file}" if args.task_file else f"the command {args.script!r}"
        )
        raise UsageError(
            f"The line gives {given}, and the cell has a body too.",
            fix="Keep one of the two. To name a cluster, write -c NAME.",
        )
    overrides = read_overrides(args)
    tasks = _load(args, overrides)
    for warning in tasks.warnings:
        front.warn(warning)
    if front.in_notebook:
        warn_of_typed_secrets(front, _typed_secrets(args, overrides, tasks))
    return tasks


def _load(args: Arguments, overrides: Overrides) -> TaskFile:
    from sky_jupyter import spec

    if args.task_file:
        _check_exists(args.task_file)
        return spec.load_task_file(args.task_file, overrides)
    if args.body and spec.looks_like_task_yaml(args.body.text):
        return spec.load_tasks(
            args.body.text, source="the cell", first_line=args.body.first_line, overrides=overrides
        )
    script = args.body.text if args.body else args.script
    if script is None:
        return spec.TaskFile("the line", (spec.Task.from_yaml_config({}, overrides),))
    if not script.strip():
        raise UsageError("The shell command is empty.")
    task = spec.script_task(script, overrides)
    return spec.TaskFile("the script", (task,), warnings=task.warnings)


def _check_exists(path: str) -> None:
    if not os.path.lexists(os.path.expanduser(path)):
        relative = not os.path.isabs(os.path.expanduser(path))
        raise InvalidTask(
            f"The task file {path} does not exist.",
            fix=f"It was looked for from {os.getcwd()}." if relative else None,
        )


def _typed_secrets(args: Arguments, overrides: Overrides, tasks: TaskFile) -> Iterator[str]:
    secrets = {name: value for task in tasks.tasks for name, value in task.secrets.items()}
    for flag in (SECRET, ENV):
        for word in args.words(flag):
            name, value = split_assignment(word, flag.name)
            if name in secrets and is_literal(word, value):
                yield typed_name(word)
    if args.body:
        from_flags = {*(overrides.envs or ()), *(overrides.secrets or ())}
        yield from (name for name, value in secrets.items() if value and name not in from_flags)
