"""Turning a task into a submission: the caller's paths, files, environment and Python."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sky_jupyter.client import uploads
from sky_jupyter.client.connection import Connection, patiently
from sky_jupyter.client.interpreter import current_interpreter
from sky_jupyter.client.origin import CellRuns, Origin, current_notebook
from sky_jupyter.client.settings import read_config
from sky_jupyter.client.storage_sources import StorageSource, resolve, scan_storage
from sky_jupyter.errors import InvalidTask, SkyError, Unsupported, UsageError
from sky_jupyter.spec import Config, Dag, Task
from sky_jupyter.spec.storage import url_scheme
from sky_jupyter.spec.storage_rules import has_local_source
from sky_jupyter.submission import Cell, Submission, Upload

Progress = Callable[[str, int, int], None]
Handle = TypeVar("Handle")

UPLOAD_ROUNDS = 3
_cell_runs = CellRuns()


def check_is_task(verb: str, task: object) -> None:
    if isinstance(task, Dag):
        raise Unsupported(
            f"{verb} cannot run a Dag, since it takes one task.",
            fix="Run it as a managed job, with jobs.launch(dag).",
        )
    if isinstance(task, Task) and task.time_estimator:
        raise Unsupported(
            f"{verb} goes by the hourly price, and would ignore the task's time estimator.",
            fix="Take the plan's choice: task.set_resources(optimize(task).steps[0].resources)"
            ".set_time_estimator(None)",
        )
    if not isinstance(task, Task):
        raise UsageError(
            f"{verb} takes a Task, not a {type(task).__name__}.",
            fix="Make one with Task(run=...) or Task.from_yaml(path).",
        )


def submit(
    connection: Connection,
    verb: str,
    task: Task,
    cluster_name: str,
    send: Callable[[Submission], Handle | list[str]],
    *,
    options: dict[str, Any] | None = None,
    config: Config | None,
    origin: Origin,
    progress: Progress | None,
) -> Handle:
    """Submit first and upload second, so that a refusal never waits for an upload.

    `send` returns the handle, or the trees that the broker lacks.
    """
    config = read_config(connection.home, config)
    submission = describe_task(connection, verb, task, cluster_name, config, origin)
    # A session is attached to by its name, whichever cell asks for it.
    is_session = bool(options and options.get("session"))
    cell = None if is_session else describe_cell(origin, [cluster_name, submission.task])
    submission = dataclasses.replace(submission, cell=cell, **(options or {}))
    try:
        files = Files(connection, task, config, current_notebook(), with_mounts=verb != "exec")
        for _ in range(UPLOAD_ROUNDS):
            with patiently() if task.storage_mounts else contextlib.nullcontext():
                answer = send(files.added_to(submission))
            if not isinstance(answer, list):
                return answer
            files.upload(answer, progress)
        raise uploads_lost()
    except SkyError as error:
        # A new error, so that not even its cause holds a secret.
        failure = for_the_user(error, task)
    raise failure


def describe_task(
    connection: Connection, verb: str, task: Task, cluster_name: str, config: Config, origin: Origin
) -> Submission:
    """Without its files and its cell."""
    # The broker reads it too, but only here are its lines known.
    config.with_task(task.config, task._at("config"))
    notebook = current_notebook()
    return Submission(
        token=os.urandom(16).hex(),
        verb=verb,
        cluster=cluster_name,
        task=task.to_yaml_config(reveal_secrets=True),
        config=config.to_json(),
        command=origin.command,
        notebook=str(notebook) if notebook else None,
        environment=connection.callers_environment(),
        interpreter=None if connection.remote else current_interpreter(),
    )


def describe_cell(origin: Origin, content: object) -> Cell | None:
    """Call it once for each submission, since it counts them."""
    return _cell_runs.describe(origin, repr(content)) if origin.cell else None


def uploads_lost() -> SkyError:
    return SkyError("The broker keeps losing the uploaded files.", fix="Check its disk.")


def for_the_user(error: SkyError, task: Task) -> SkyError:
    """Add the line at fault, and hide any secret that was filled into a path."""

    def masked(text: str) -> str:
        for name, value in task.secrets.items():
            text = text.replace(value, f"${name}") if value and len(value) > 3 else text
        return text

    place = task.locate(error.key) if error.key else ""
    message = f"{place}: {error.message}" if place else error.message
    fix = masked(error.fix) if isinstance(error.fix, str) else error.fix
    return type(error)(masked(message), fix=fix, key=error.key)


class Files:
    """The task's local sources, scanned."""

    def __init__(
        self,
        connection: Connection,
        task: Task,
        config: Config,
        notebook: Path | None,
        *,
        with_mounts: bool,
    ) -> None:
        self._connection = connection
        scan = functools.partial(
            uploads.scan_source,
            notebook=notebook,
            scripts=f"{task.setup or ''}\n{task.run or ''}",
            home=connection.home.path,
            max_files=config.upload_max_files,
            max_bytes=int(config.upload_max_gb * 2**30),
        )
        self._workdir = None
        if isinstance(task.workdir, str):
            path = resolve(task.workdir, "workdir")
            if not path.is_dir():
                raise InvalidTask(
                    f"workdir {task.workdir!r} is a file, not a folder.",
                    fix="Name its folder, or copy the file with file_mounts.",
                    key="workdir",
                )
            self._workdir = scan(path, what="workdir")
        elif task.workdir:
            from sky_jupyter.client.git_workdir import checkout

            path = checkout(task.workdir, connection.home.path)
            self._workdir = scan(path, what="workdir", use_gitignore=False)
        self._mounts = {
            destination: scan(
                resolve(source, "file_mounts"), what=f"file_mounts entry {destination!r}"
            )
            for destination, source in task.file_mounts.items()
            if with_mounts and not url_scheme(source)
        }
        self._sources = {
            destination: scan_storage(storage, scan, f"file_mounts.{destination}")
            for destination, storage in task.storage_mounts.items()
            if with_mounts and has_local_source(storage)
        }

    def added_to(self, submission: Submission) -> Submission:
        return dataclasses.replace(
            submission,
            workdir=_describe(self._workdir) if self._workdir else None,
            mounts={name: _describe(source) for name, source in self._mounts.items()},
            storage_sources={name: _describe(each) for name, each in self._sources.items()},
        )

    def upload(self, tree_ids: list[str], progress: Progress | None) -> None:
        is_local = self._connection.remote is None
        for what, source in [("workdir", self._workdir), *self._mounts.items()]:
            if source and source.tree.id in tree_ids:
                report = functools.partial(progress, what) if progress else None
                uploads.upload(source, self._call, progress=report, is_local=is_local)
        for what, each in self._sources.items():
            if each.tree.id in tree_ids:
                report = functools.partial(progress, what) if progress else None
                each.upload(self._call, report, is_local=is_local)

    def _call(self, method: str, path: str, body: bytes) -> bytes:
        return self._connection.request(method, path, content=body).content


def _describe(source: uploads.Source | StorageSource) -> Upload:
    return Upload(source.tree.id, source.fingerprint)
