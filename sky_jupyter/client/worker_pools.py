"""The verbs for worker pools, as blocking calls."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from node_runtime.wire import from_json
from sky_jupyter.client.approval import Approval
from sky_jupyter.client.arguments import Names, listed
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.job import Job
from sky_jupyter.client.listing import Listing, read_listing
from sky_jupyter.client.operation import Operation
from sky_jupyter.client.origin import Origin, default_cluster_name, label_from
from sky_jupyter.errors import ClusterNotUp, NotFound, Run, UsageError
from sky_jupyter.managed_records import WorkerPoolInfo, WorkerPoolStatus
from sky_jupyter.plan_records import Plan
from sky_jupyter.records import JobInfo, Notice
from sky_jupyter.submission import Submission
from sky_jupyter.worker_submission import (
    ROLLING,
    WorkerPoolApplied,
    WorkerPoolSubmission,
    worker_cluster,
)

if TYPE_CHECKING:
    from sky_jupyter.client.submitting import Progress
    from sky_jupyter.spec import Config, Task


class Applying(Operation[WorkerPoolInfo]):
    """It is done when a worker of the version that was applied is ready, or none is wanted."""

    def __init__(self, connection: Connection, pool: WorkerPoolInfo, notices: list[Notice]) -> None:
        super().__init__(connection, "apply", [pool], _is_applied)
        self.notices = notices

    def _wait(
        self,
        timeout: float | None,
        on_change: Callable[[WorkerPoolInfo], object] | None,
        abandoned: threading.Event,
    ) -> list[WorkerPoolInfo]:
        (pool,) = super()._wait(timeout, on_change, abandoned)
        if pool.status is WorkerPoolStatus.FAILED:
            raise ClusterNotUp(
                f"Worker pool {pool.name!r} has failed. {pool.reason}",
                fix=Run("jobs", "pool", "logs", pool.name),
            )
        if _is_going(pool):
            raise ClusterNotUp(f"Worker pool {pool.name!r} was taken down meanwhile.")
        return [pool]


class WorkerPools:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def apply(
        self,
        task: Task | None,
        name: str | None,
        *,
        workers: int | None = None,
        mode: str = ROLLING,
        dry_run: bool = False,
        approve: Callable[[Plan], None] | None = None,
        config: Config | None = None,
        origin: Origin | None = None,
        progress: Progress | None = None,
    ) -> Applying | Plan:
        """`approve` is shown a paid pool's plan first, and raises to refuse it."""
        from sky_jupyter.client.submitting import check_is_task, submit

        if workers is not None and (isinstance(workers, bool) or not isinstance(workers, int)):
            raise UsageError(f"The number of workers is a whole number from 0, not {workers!r}.")
        if task is not None:
            check_is_task("jobs.pool_apply", task)
        if name is None:
            name = label_from(task.name) if task and task.name else default_cluster_name()
        token = os.urandom(16).hex()
        approval = Approval(self._connection, approve)

        def send(submission: Submission | None) -> Applying | Plan | list[str]:
            given = WorkerPoolSubmission(name, token, submission, workers, mode)
            applied = approval.submit("/worker-pools", given, WorkerPoolApplied, dry_run=dry_run)
            if applied.plan:
                return applied.plan
            if applied.pool is None:
                return applied.missing_trees
            return Applying(self._connection, applied.pool, applied.notices)

        if task is None:
            answer = send(None)
            assert not isinstance(answer, list)
            return answer
        origin = origin or Origin("sky.jobs.pool_apply()")
        options: dict[str, Any] = {"config": config, "origin": origin, "progress": progress}
        return submit(self._connection, "launch", task, name, send, **options)

    def status(self, names: Names = ()) -> Listing[WorkerPoolInfo]:
        found = self._connection.get("/worker-pools", name=listed(names))
        return read_listing(WorkerPoolInfo, found)

    def down(self, names: Names, *, purge: bool = False) -> Operation[WorkerPoolInfo]:
        if not (patterns := listed(names)):
            raise UsageError("No pool is named.", fix="Give names or globs. '*' is all of them.")
        going = []
        for pool in self.status(patterns):
            path = f"/worker-pools/{quote(pool.name, safe='')}"
            try:
                answer = self._connection.request("DELETE", path, params={"purge": purge})
            except NotFound:
                # It was on its way out already, and has gone meanwhile.
                continue
            going.append(from_json(WorkerPoolInfo, answer.json()))
        return Operation(self._connection, "down", going)

    def setup_job(self, name: str, worker_id: int | None = None) -> Job:
        """The job that sets a worker up: by default, one that failed, or else the newest."""
        if worker_id is None:
            workers = [worker for pool in self.status(name) for worker in pool.workers]
            if not workers:
                raise NotFound(
                    f"Worker pool {name!r} has no worker now.",
                    fix="For an earlier worker's log, give its id.",
                )
            worker_id = max(workers, key=lambda each: (each.status == "FAILED", each.id)).id
        try:
            found = self._connection.get(
                "/jobs/find", cluster=worker_cluster(name, worker_id), id=1
            )
        except NotFound:
            raise NotFound(
                f"There is no worker {worker_id} of a pool {name!r}.",
                fix=Run("jobs", "pool", "status"),
            ) from None
        return Job(self._connection, from_json(JobInfo, found))


def _is_applied(pool: WorkerPoolInfo) -> bool:
    is_ready = any(it.status == "READY" and it.version == pool.version for it in pool.workers)
    is_over = pool.status is WorkerPoolStatus.FAILED or _is_going(pool)
    return is_ready or is_over or not pool.target_workers


def _is_going(pool: WorkerPoolInfo) -> bool:
    return pool.status in (WorkerPoolStatus.SHUTTING_DOWN, WorkerPoolStatus.DELETED)
