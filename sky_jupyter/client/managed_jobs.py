"""The verbs for managed jobs, as blocking calls."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from node_runtime.wire import from_json
from sky_jupyter.client.arguments import is_several, optional_name, positive
from sky_jupyter.client.listing import Listing, read_listing
from sky_jupyter.client.managed_job import ManagedJob, send_cancel
from sky_jupyter.client.managed_job_batch import ManagedBatch
from sky_jupyter.client.managed_jobs_query import Query
from sky_jupyter.client.operation import Operation
from sky_jupyter.errors import NotFound, Run, UsageError
from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.managed_submission import ManagedAdmitted, output_targets
from sky_jupyter.plan_records import Plan
from sky_jupyter.submission import Output

if TYPE_CHECKING:
    from sky_jupyter.client.client import Client, Outputs
    from sky_jupyter.spec import Dag, Task, TaskFile


class ManagedJobs:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._connection = client.connection

    def launch(
        self,
        work: Task | TaskFile | Dag,
        name: str | None = None,
        *,
        num_jobs: int | None = None,
        outputs: Outputs | None = None,
        **options: Any,
    ) -> ManagedJob | ManagedBatch:
        """`options` are those of `submit_managed`. With `num_jobs`, even of 1, it is a batch."""
        from sky_jupyter.client.managed_submitting import submit_managed

        declared = self._client._declare(outputs)
        admitted = submit_managed(
            self._client, work, name, num_jobs=num_jobs, outputs=declared, **options
        )
        if declared:
            self._await_results(admitted, declared)
        if num_jobs is None and len(admitted.jobs) == 1:
            return ManagedJob(self._connection, admitted.jobs[0], admitted.notices)
        return ManagedBatch(self._connection, admitted.jobs, admitted.notices)

    def plan(
        self,
        work: Task | TaskFile | Dag,
        name: str | None = None,
        *,
        outputs: Outputs | None = None,
        **options: Any,
    ) -> Plan:
        """Make every check of `launch`, and return its plan. Nothing is recorded or uploaded."""
        from sky_jupyter.client.managed_submitting import plan_managed

        declared = self._client._declare(outputs)
        return plan_managed(self._client, work, name, outputs=declared, **options)

    def queue(self, **filters: Any) -> Listing[ManagedJobInfo]:
        """`filters` are those of `Query.of`."""
        return self.select(Query.of(**filters))

    def select(self, query: Query) -> Listing[ManagedJobInfo]:
        found = self._connection.get("/managed", **query.parameters)
        return read_listing(ManagedJobInfo, found)

    def find(self, job_id: int | None = None, name: str | None = None) -> ManagedJob:
        """By its number, or the newest of a name, or the newest of all."""
        if job_id is not None and name is not None:
            raise UsageError("A managed job is found by its id or its name, not both.")
        if job_id is not None:
            found = self._connection.get(f"/managed/{positive('A job id', job_id)}")
            return ManagedJob(self._connection, from_json(ManagedJobInfo, found))
        name = optional_name("name", name)
        for info in self.queue(name=name and glob.escape(name), limit=1):
            return ManagedJob(self._connection, info)
        if name is None:
            raise NotFound("There are no managed jobs.", fix=Run("help", "jobs", "launch"))
        raise NotFound(f"No managed job is named {name!r}.", fix=Run("jobs", "queue", "--all"))

    def cancel(
        self,
        job_ids: int | Iterable[int] | None = None,
        *,
        name: str | None = None,
        pool: str | None = None,
        all: bool = False,
        stage: int | str | None = None,
        force: bool = False,
    ) -> Operation[ManagedJobInfo]:
        if [job_ids is not None, name is not None, pool is not None, all is True].count(True) != 1:
            raise UsageError("Say which jobs to cancel in one way: ids, a name, a pool, or all.")
        name, pool = optional_name("name", name), optional_name("pool", pool)
        given: Any = job_ids if is_several(job_ids) else [] if job_ids is None else [job_ids]
        ids = [positive("A job id", each) for each in given]
        if job_ids is not None and not ids:
            return Operation(self._connection, "cancel", list[ManagedJobInfo]())
        which = {"ids": ids, "name": name, "pool": pool, "all": all}
        return send_cancel(self._connection, which, stage, force)

    def _await_results(self, admitted: ManagedAdmitted, outputs: list[Output]) -> None:
        from sky_jupyter.client.results.tickets import Tickets

        tickets = Tickets(self._connection)
        for rank, job in enumerate(admitted.jobs):
            targets = output_targets(outputs, rank, len(admitted.jobs))
            tickets.issue(job.uid, targets, is_managed=True)
        self._client.await_results()
