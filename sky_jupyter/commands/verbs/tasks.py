"""`launch`, `exec` and `validate`: the commands that take a task."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.parse import is_whole_entry
from sky_jupyter.commands.plan_view import DRYRUN_FLAGS, Approval, is_dry_run, show_dry_run
from sky_jupyter.commands.slips import minding_slips, warn_of_slips
from sky_jupyter.commands.task_flags import TASK_FLAGS
from sky_jupyter.commands.task_input import has_task, read_tasks
from sky_jupyter.commands.verbs.autostop import (
    AUTOSTOP_FLAGS,
    NO_AUTOSTOP,
    SEND_CREDENTIALS,
    read_autostop_flags,
)
from sky_jupyter.commands.verbs.shared import ASYNC, RETRY, YES, submitting
from sky_jupyter.commands.views import Column, Table
from sky_jupyter.errors import NotFound, Run, UsageError

if TYPE_CHECKING:
    from sky_jupyter.client import Job, Origin
    from sky_jupyter.spec import Config, Task

ENTRY = Param("ENTRY", "A task file (.yaml or .yml), or a shell command.", Kind.ENTRY)
FILE = Param("FILE", "A task file.", Kind.PATH, not_blank)
CLUSTER = Flag(
    "-c --cluster",
    "The cluster. By default, the default cluster.",
    "CLUSTER",
    Kind.CLUSTER,
    not_blank,
)
EXEC_CLUSTER = Param(
    "CLUSTER",
    "By default, the default cluster.",
    Kind.CLUSTER,
    not_blank,
    flag=CLUSTER,
    accepts=lambda text: not is_whole_entry(text),
)
DETACH = Flag("-d --detach-run", "Return once the job is submitted. A cell's display stays live.")
NO_SETUP = Flag("--no-setup", "Skip the task's setup.")
CONFIG = Flag(
    "--config",
    "Override config.yaml with one setting, or with another file.",
    "KEY=VALUE|PATH",
    Kind.PATH,
    repeats=True,
)
RERUN = Flag(
    "--rerun",
    "Start a new job even if this cell's last one could be attached to.",
    notebook_only=True,
)
REPLACE = Flag(
    "--replace",
    "Cancel the job that an earlier version of this cell left running.",
    notebook_only=True,
)
OUTPUTS = Flag(
    "--outputs",
    "A folder that the job writes. It comes back here, or to LOCAL, when the job ends.",
    "PATH[:LOCAL]",
    repeats=True,
)

_SUBMIT_FLAGS = (CLUSTER, DETACH, ASYNC, YES, RERUN, REPLACE, CONFIG, OUTPUTS)
_PROGRAMS = ("python", "python3", "pip", "uv", "torchrun", "bash", "sh", "nvidia-smi", "ls", "echo")


def _launch(front: Frontend, args: Arguments) -> None:
    if args.in_cell:
        require_task(args, "a task in the cell's body, or a task file on its line")
    task = read_tasks(front, args).only_task()
    warn_of_slips(front, task)
    apply_no_autostop(args, task)
    options = {
        "no_setup": args.has(NO_SETUP),
        "retry_until_up": args.has(RETRY),
        "outputs": args.all(OUTPUTS) or None,
        **read_autostop_flags(args),
    }
    if is_dry_run(args):
        cluster, config = args.get(CLUSTER), read_config(args)
        show_dry_run(front, args, front.client.plan_launch(task, cluster, config=config, **options))
        return
    approve = Approval(front, asks=not args.has(YES))
    _submit(front, args, task, functools.partial(front.client.launch, approve=approve, **options))


def apply_no_autostop(args: Arguments, task: Task) -> None:
    if args.has(NO_AUTOSTOP):
        for flag in AUTOSTOP_FLAGS:
            args.refuse_together(NO_AUTOSTOP, flag)
        without = [each.copy(autostop=False) for each in task.resources]
        task.set_resources(without if task.resources_ordered else set(without))


def _exec(front: Frontend, args: Arguments) -> None:
    _refuse_program_as_cluster(front, args.get(EXEC_CLUSTER))
    require_task(args, "a task file or a shell command")
    task = read_tasks(front, args).only_task()
    outputs = args.all(OUTPUTS) or None
    with minding_slips(front, task, args.get(CLUSTER) or args.get(EXEC_CLUSTER)):
        _submit(front, args, task, functools.partial(front.client.exec, outputs=outputs))


def _refuse_program_as_cluster(front: Frontend, word: str | None) -> None:
    if word in _PROGRAMS and word not in [each.name for each in front.client.status()]:
        raise NotFound(
            f"There is no cluster {word!r}, and the first word after `exec` names the cluster.",
            fix="Put the cluster's name before the command, or -- for the default cluster.",
        )


def _validate(front: Frontend, args: Arguments) -> Sequence[Task]:
    args.task_file = args.get(FILE)
    require_task(args, "a task file")
    return read_tasks(front, args).tasks


def _with_envs_filled_in(task: Task) -> dict[str, Any]:
    """Return task YAML with `$NAME` replaced as a launch would, unless it names a secret."""
    written = task.to_yaml_config()
    blanked = task.from_yaml_config(written)
    workdir, service = blanked.workdir, blanked.service
    buckets = {path: each.to_yaml_config() for path, each in blanked.storage_mounts.items()}
    filled = {
        "workdir": workdir if isinstance(workdir, str | None) else workdir.to_yaml_config(),
        "file_mounts": blanked.file_mounts | buckets,
        "volumes": blanked.volumes,
        "service": service and service.to_yaml_config(),
    }
    return {key: filled.get(key) or value for key, value in written.items()}


def require_task(args: Arguments, what: str) -> None:
    if not has_task(args):
        after = f", after the cluster {args.get(EXEC_CLUSTER)!r}" if args.has(EXEC_CLUSTER) else ""
        verb = " ".join(args.path)
        raise UsageError(f"`{verb}` needs {what}{after}.", fix=Run("help", *args.path))


def origin_of(front: Frontend, args: Arguments, rerun: Flag = RERUN) -> Origin:
    from sky_jupyter.client import Origin

    return Origin(
        args.spell(f"%{front.prefix}" if args.in_cell else front.prefix),
        cell=front.in_notebook,
        cell_id=front.cell_id,
        rerun=args.has(rerun),
        replace=args.has(REPLACE),
    )


def _submit(front: Frontend, args: Arguments, task: Task, send: Callable[..., Job]) -> None:
    origin = origin_of(front, args)
    cluster = args.get(CLUSTER) or args.get(EXEC_CLUSTER)
    config = read_config(args)
    with submitting(front, "queue") as progress:
        job = send(task, cluster, config=config, origin=origin, progress=progress)
    front.watch(job, detach=args.has(DETACH) or args.has(ASYNC))


def read_config(args: Arguments) -> Config | None:
    layers = [_read_config_layer(text) for text in args.all(CONFIG)]
    if args.has(SEND_CREDENTIALS):
        from sky_jupyter.client.settings import sending_credentials

        layers.append(sending_credentials())
    return functools.reduce(lambda below, above: below.merged(above), layers) if layers else None


def _read_config_layer(text: str) -> Config:
    from sky_jupyter.spec import Config, load_config

    if "=" not in text and os.path.isfile(os.path.expanduser(text)):
        return load_config(text)
    if "=" not in text:
        raise UsageError(
            f"--config {text} is neither KEY=VALUE nor a file that exists.",
            fix="For example: --config uploads.max_gb=50",
        )
    return Config.from_flag(text)


LAUNCH = Command(
    "launch",
    "Make a cluster or reuse it, then run a task's setup and its job there.",
    _launch,
    params=(ENTRY,),
    flags=(
        *_SUBMIT_FLAGS,
        NO_SETUP,
        RETRY,
        *DRYRUN_FLAGS,
        *AUTOSTOP_FLAGS,
        NO_AUTOSTOP,
        SEND_CREDENTIALS,
        *TASK_FLAGS,
    ),
    takes_body=True,
    unsupported="--fast --resize --clone-disk-from -w --workspace -s --detach-setup",
    example="-c train --cpus 2+ task.yaml",
)
EXEC = Command(
    "exec",
    "Run a job on a cluster that is up. It sends the workdir, and skips setup and mounts.",
    _exec,
    params=(EXEC_CLUSTER, ENTRY),
    flags=(*_SUBMIT_FLAGS, *TASK_FLAGS),
    takes_body=True,
    example="train python eval.py",
)
VALIDATE = Command(
    "validate",
    "Check a task file and list its tasks, without a broker and without running anything.",
    _validate,
    params=(FILE,),
    flags=TASK_FLAGS,
    takes_body=True,
    view=Table(
        Column("Name"),
        Column("Nodes", lambda task: task.num_nodes),
        Column("Resources", lambda task: " or ".join(map(str, task.resources))),
        Column("Envs", lambda task: ", ".join(task.envs), sparse=True),
        Column("Secrets", lambda task: ", ".join(task.secrets), sparse=True),
        empty="No tasks.",
        as_json=_with_envs_filled_in,
    ),
    example="task.yaml --json",
)
