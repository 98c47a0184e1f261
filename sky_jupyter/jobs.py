"""The SDK's functions for managed jobs. `sky_jupyter.aio.jobs` has an awaitable twin of each."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from sky_jupyter.client import Listing, Operation, default_client
from sky_jupyter.client.arguments import positive
from sky_jupyter.client.client import Outputs
from sky_jupyter.client.managed_job import ManagedJob
from sky_jupyter.client.managed_job_batch import ManagedBatch
from sky_jupyter.client.managed_jobs_query import DEFAULT_LIMIT
from sky_jupyter.client.others import client_about
from sky_jupyter.client.settings import sending_credentials
from sky_jupyter.client.worker_pools import WorkerPools
from sky_jupyter.managed_records import ManagedJobInfo, ManagedJobStatus, WorkerPoolInfo
from sky_jupyter.plan_records import OptimizeTarget, Plan
from sky_jupyter.result_records import Fetched
from sky_jupyter.sdk.clusters import _with_results

if TYPE_CHECKING:
    from sky_jupyter.spec import Dag, Task

__all__ = [
    "cancel",
    "download_logs",
    "fetch",
    "get",
    "launch",
    "logs",
    "pool_apply",
    "pool_down",
    "pool_logs",
    "pool_status",
    "queue",
    "recover",
    "wait",
]


class _Options(TypedDict, total=False):
    pool: str | None
    checkpoint: str | None
    outputs: Outputs | None
    priority: int | None
    minimize: OptimizeTarget
    send_credentials: bool


@overload
def launch(
    task: Task | Dag,
    name: str | None = None,
    *,
    num_jobs: None = None,
    dryrun: Literal[False] = False,
    **options: Unpack[_Options],
) -> ManagedJob: ...
@overload
def launch(
    task: Task | Dag,
    name: str | None = None,
    *,
    num_jobs: int,
    dryrun: Literal[False] = False,
    **options: Unpack[_Options],
) -> ManagedBatch: ...
@overload
def launch(
    task: Task | Dag,
    name: str | None = None,
    *,
    num_jobs: int | None = None,
    dryrun: Literal[True],
    **options: Unpack[_Options],
) -> Plan: ...
def launch(
    task: Task | Dag,
    name: str | None = None,
    *,
    num_jobs: int | None = None,
    dryrun: bool = False,
    pool: str | None = None,
    checkpoint: str | None = None,
    outputs: Outputs | None = None,
    priority: int | None = None,
    minimize: OptimizeTarget = OptimizeTarget.COST,
    send_credentials: bool = False,
) -> ManagedJob | ManagedBatch | Plan:
    """Run a task, or each task of a Dag, on machines that are made, replaced and deleted for it.

    Returns once the files are uploaded and the job is recorded. `checkpoint` is a folder on the
    node that is kept elsewhere, and put back before each restart. With `num_jobs` it returns a
    batch of that many. With `pool` they run on its workers. With `dryrun` it returns the plan
    and its price, and records and uploads nothing.
    """
    options: dict[str, Any] = {
        "num_jobs": num_jobs,
        "pool": pool,
        "checkpoint": checkpoint,
        "outputs": outputs,
        "priority": priority,
        "minimize": minimize,
        "config": sending_credentials() if send_credentials else None,
    }
    managed = default_client().managed
    return (managed.plan if dryrun else managed.launch)(task, name, **options)


def queue(
    *,
    skip_finished: bool = False,
    status: str | Iterable[str] = (),
    name: str | None = None,
    pool: str | None = None,
    since: float | None = None,
    limit: int | None = DEFAULT_LIMIT,
    user: str | None = None,
    all_users: bool = False,
) -> Listing[ManagedJobInfo]:
    """List managed jobs, newest first, or with `limit=None` all of them.

    `name` may be a glob. `since` is the earliest submission, in seconds since the epoch.
    """
    found = client_about(user, all_users).managed.queue(
        skip_finished=skip_finished, status=status, name=name, pool=pool, since=since, limit=limit
    )
    return _with_results(found)


def get(job_id: int | None = None, *, name: str | None = None) -> ManagedJob:
    """Return a managed job: by its id, or the newest of a name, or else the newest of all."""
    return _with_results(default_client().managed.find(job_id, name))


def wait(
    job_id: int | None = None, *, name: str | None = None, timeout: float | None = None
) -> ManagedJobStatus:
    """Block until a job ends, and return how. Raises `WaitTimeout` after `timeout` seconds."""
    return get(job_id, name=name).wait(timeout)


def logs(
    job_id: int | None = None,
    *,
    name: str | None = None,
    stage: int | str | None = None,
    controller: bool = False,
    tail: int | None = None,
) -> str:
    """Return a job's log so far, or one stage's. With `controller`, what the broker did for it."""
    return get(job_id, name=name)._narrowed(stage, controller).logs(tail)


def download_logs(
    job_id: int | None = None, *, name: str | None = None, folder: str | Path | None = None
) -> Path:
    """Save a job's logs so far under `folder`, by default `~/sky_logs`. Returns where."""
    from sky_jupyter.client.log_files import download_managed_logs

    return download_managed_logs(get(job_id, name=name), Path(folder) if folder else None)


def fetch(
    job_id: int | None = None,
    *,
    name: str | None = None,
    folder: str | Path | None = None,
    timeout: float | None = None,
) -> list[Fetched]:
    """Wait for a job to end, and bring its outputs to their places, or into `folder`."""
    return default_client().managed.find(job_id, name).fetch(folder, timeout=timeout)


def cancel(
    job_ids: int | Iterable[int] | None = None,
    *,
    name: str | None = None,
    pool: str | None = None,
    all: bool = False,
    stage: int | str | None = None,
    force: bool = False,
    user: str | None = None,
) -> Operation[ManagedJobInfo]:
    """Cancel jobs by id, name or pool, or all, and delete their machines. Returns at once.

    With `force`, a job ends even if a provider cannot confirm that its machines are gone.
    """
    managed = client_about(user).managed
    return managed.cancel(job_ids, name=name, pool=pool, all=all, stage=stage, force=force)


def recover(job_id: int, *, force: bool = False) -> ManagedJob:
    """End a job's pause between tries, or else move it to a new machine. Returns at once.

    With `force`, it does not wait for proof that the last attempt is dead, so two copies may run.
    """
    job = default_client().managed.find(positive("A job id", job_id))
    job.recover(force=force)
    return job


def pool_apply(
    task: Task | None = None,
    name: str | None = None,
    *,
    workers: int | None = None,
    mode: str = "rolling",
    send_credentials: bool = False,
) -> Operation[WorkerPoolInfo]:
    """Make a pool of workers that have run the task's setup, or change one. Returns at once.

    With no task, only the number of workers changes. `wait()` returns when a worker is ready, and
    raises `ClusterNotUp` if the setup fails.
    """
    config = sending_credentials() if send_credentials else None
    applying = _pools().apply(task, name, workers=workers, mode=mode, config=config)
    assert isinstance(applying, Operation)
    return applying


def pool_status(
    names: str | Iterable[str] = (), *, user: str | None = None, all_users: bool = False
) -> Listing[WorkerPoolInfo]:
    """List worker pools with their workers: those with these names or globs, or all."""
    return _pools(user, all_users).status(names)


def pool_logs(name: str, worker_id: int | None = None, *, tail: int | None = None) -> str:
    """Return the log so far of a worker's setup: by default one that failed, or the newest."""
    return _pools().setup_job(name, worker_id).logs(tail)


def pool_down(
    names: str | Iterable[str], *, purge: bool = False, user: str | None = None
) -> Operation[WorkerPoolInfo]:
    """Delete worker pools with their workers, and cancel their jobs. Returns at once."""
    return _pools(user).down(names, purge=purge)


def _pools(user: str | None = None, all_users: bool = False) -> WorkerPools:
    return WorkerPools(client_about(user, all_users).connection)
