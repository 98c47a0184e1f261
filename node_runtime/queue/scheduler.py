"""Starts jobs strictly by priority and then by id, as the node has room for them."""

from __future__ import annotations

import asyncio
import heapq
import logging
import time
from collections.abc import Callable

from node_runtime.errors import AgentRefused
from node_runtime.queue.admission import check_spec
from node_runtime.queue.capacity import Capacity
from node_runtime.queue.execution import Execution
from node_runtime.queue.job import Job, JobStore
from node_runtime.steps.reasons import survivor_notes
from node_runtime.steps.runner import StepRunner
from node_runtime.steps.step import Placement
from node_runtime.wire import AgentConfig, JobSpec, JobStatus

logger = logging.getLogger(__name__)

# Only the first in line has a reason of its own, so a change costs the same in any queue.
_BEHIND_OTHERS = "Waiting for the jobs ahead of it in the queue."
_SAVE_RETRY_SECONDS = 5


class Scheduler:
    def __init__(
        self,
        config: AgentConfig,
        store: JobStore,
        steps: StepRunner,
        on_change: Callable[[int], None],
    ) -> None:
        self.jobs = {job.id: job for job in store.load()}
        self._ip = config.internal_ip
        self._capacity = Capacity(config.cpus, config.gpus)
        self._store = store
        self._steps = steps
        self._on_change = on_change
        self._line: list[tuple[int, int]] = []
        self._first: Job | None = None
        self._executions: dict[int, Execution] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._quiescing = 0
        self._resume()

    def submit(self, spec: JobSpec, text: bytes) -> Job:
        """Queue a job, keeping `text` as its spec. A known id changes nothing."""
        check_spec(spec)
        if spec.id in self.jobs:
            return self.jobs[spec.id]
        job = Job(spec.id, priority=spec.priority, cpus=spec.cpus, gpus=spec.gpus)
        if obstacle := self._capacity.why_never(job):
            raise AgentRefused(409, obstacle)
        self._store.add(job, text)
        self.jobs[job.id] = job
        self._line_up(job)
        self._advance()
        return job

    def cancel(self, job_id: int) -> Job:
        job = self.jobs.setdefault(job_id, Job(job_id))
        if job.status.is_final or job.is_cancelling:
            return job
        if execution := self._executions.get(job_id):
            job.is_cancelling, job.reason = True, "Cancelling: waiting for its processes to end."
            execution.stop.set()
        else:
            job.end(JobStatus.CANCELLED, None, None, time.time())
        self._record(job)
        self._advance()
        return job

    async def quiesce(self) -> None:
        """Cancel every job and end every process. A job submitted meanwhile waits."""
        self._quiescing += 1
        try:
            # Last first, so that an agent killed half-way has let no later job jump the line.
            for job in reversed([job for job in self.jobs.values() if not job.status.is_final]):
                self.cancel(job.id)
                await asyncio.sleep(0)
            if self._tasks:
                await asyncio.wait(self._tasks)
            if survivors := await self._steps.end_everything():
                raise AgentRefused(409, survivor_notes(survivors)[0])
        finally:
            self._quiescing -= 1
            self._advance()

    def _resume(self) -> None:
        for job in self.jobs.values():
            if job.status is JobStatus.PENDING:
                self._line_up_again(job)
            elif not job.status.is_final:
                self._execute(job)
        self._steps.forget_all_but(self._executions)
        self._advance()

    def _line_up_again(self, job: Job) -> None:
        if job.is_cancelling:
            job.end(JobStatus.CANCELLED, None, None, time.time())
        elif obstacle := self._capacity.why_never(job):
            job.end(JobStatus.FAILED_DRIVER, f"The node changed. {obstacle}", None, time.time())
        else:
            self._line_up(job)
            return
        self._record(job)

    def _line_up(self, job: Job) -> None:
        heapq.heappush(self._line, (-job.priority, job.id))
        job.reason = _BEHIND_OTHERS
        self._on_change(job.id)

    def _advance(self) -> None:
        while self._line and self.jobs[self._line[0][1]].status.is_final:
            heapq.heappop(self._line)
        if not self._line:
            return
        job = self.jobs[self._line[0][1]]
        if self._first is not None and self._first is not job and not self._first.status.is_final:
            self._explain(self._first, _BEHIND_OTHERS)
        running = [execution.job for execution in self._executions.values()]
        if obstacle := self._obstacle(job, running):
            self._first = job
            self._explain(job, obstacle)
            return
        # One at a time: the next follows when this one is past its setup.
        heapq.heappop(self._line)
        self._first = None
        job.reserved_gpus = self._capacity.pick_gpus(job, running) or []
        self._explain(job, "Preparing the node's Python environment.")
        self._execute(job)

    def _obstacle(self, job: Job, running: list[Job]) -> str | None:
        if self._quiescing:
            return "Waiting for the node to end its processes."
        for other in running:
            if other.status is JobStatus.SETTING_UP:
                return f"Waiting for the setup of job {other.id}."
            if other.status is JobStatus.PENDING:
                return _BEHIND_OTHERS
        return self._capacity.why_not_now(job, running)

    def _explain(self, job: Job, reason: str) -> None:
        if job.reason != reason:
            job.reason = reason
            self._on_change(job.id)

    def _execute(self, job: Job) -> None:
        placement = Placement(rank=0, ips=[self._ip], gpus=job.reserved_gpus)
        execution = Execution(job, placement, self._steps, self._store, self._on_progress)
        self._executions[job.id] = execution
        task = asyncio.create_task(self._see_through(execution))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _on_progress(self, job: Job) -> None:
        self._on_change(job.id)
        self._advance()

    async def _see_through(self, execution: Execution) -> None:
        await execution.carry_out()
        del self._executions[execution.job.id]
        self._record(execution.job)
        self._advance()

    def _record(self, job: Job) -> None:
        """Tell of a change that stands whether or not the disk takes it just now."""
        self._on_change(job.id)
        try:
            self._store.save(job)
        except OSError as error:
            # A copy-on-write disk may refuse even to overwrite. The steps keep their outcomes.
            logger.warning("Could not save job %d: %s", job.id, error)
            asyncio.get_running_loop().call_later(_SAVE_RETRY_SECONDS, self._record, job)
            return
        if job.status.is_final:
            self._store.drop_spec(job.id)
            self._steps.forget(job.id)
