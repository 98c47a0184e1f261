"""The launch that makes each of a pool's workers."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from sqlalchemy.orm import Session

from node_runtime.wire import from_json, to_json
from sky_jupyter.broker import built_with, launching
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.managed.blueprint import read_back, with_secrets
from sky_jupyter.broker.parts import Parts
from sky_jupyter.errors import InvalidTask
from sky_jupyter.spec import Pool, Task
from sky_jupyter.state.models import Secret
from sky_jupyter.state.vault import Vault, discard_secret
from sky_jupyter.state.worker_models import WorkerPool
from sky_jupyter.submission import Submission

_FOR_JOBS = "Move it to the task that you give to `jobs launch --pool`."


def read(parts: Parts, owner: str, submission: Submission) -> tuple[Request, Pool | None]:
    """Return a worker's launch, and the size if the task names one."""
    whole = Task.from_yaml_config(submission.task)
    for key, fix in _misplaced(whole):
        raise InvalidTask(f"A worker pool takes no {key}.", fix=fix, key=key)
    written = {key: value for key, value in submission.task.items() if key != "pool"}
    launch = dataclasses.replace(submission, verb="launch", task=written, cell=None)
    return launching.read_request(parts, owner, launch, Task.from_yaml_config(written)), whole.pool


def seal(session: Session, vault: Vault, request: Request) -> str:
    return vault.put(session, request.owner, to_json(with_secrets(request))).id


def refresh(session: Session, vault: Vault, pool: WorkerPool, request: Request) -> None:
    """Take the settings and variables of a launch that makes the same worker."""
    kept, given = unseal(session, vault, pool), request.submission
    submission = dataclasses.replace(
        kept.submission, config=given.config, environment=given.environment
    )
    discard_secret(session, str(pool.spec_id))
    pool.spec_id = seal(session, vault, dataclasses.replace(kept, submission=submission))


def unseal(session: Session, vault: Vault, pool: WorkerPool) -> Request:
    submission = from_json(Submission, vault.reveal(session.get_one(Secret, pool.spec_id)))
    return read_back(pool.owner, submission)


def key(vault: Vault, request: Request) -> str:
    """Equal for two launches that make the same worker."""
    files = request.fingerprints | request.sources
    return vault.digest([with_secrets(request).task, files, *built_with.asked(request)])


def _misplaced(task: Task) -> Iterator[tuple[str, str]]:
    if task.service is not None:
        yield "service", "Remove it, or use `serve up`."
    for_jobs = {
        "run": task.run,
        "event_callback": task.event_callback,
        "inputs": task.inputs,
        "outputs": task.outputs,
        "resources.job_recovery": any(each.job_recovery for each in task.resources),
        "resources.priority": any(each.priority for each in task.resources),
    }
    yield from ((name, _FOR_JOBS) for name, value in for_jobs.items() if value)
    if any(each.ports for each in task.resources):
        yield "resources.ports", "Remove them."
