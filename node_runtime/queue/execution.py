"""Takes one job through its steps, from wherever it had got to."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable

from node_runtime.buckets.errors import BucketError
from node_runtime.queue.job import Job, JobStore
from node_runtime.steps.reasons import failure_reason
from node_runtime.steps.runner import StepRunner
from node_runtime.steps.step import Outcome, Placement, Step, StepKind, Verdict
from node_runtime.steps.stopping import until_done_or_stopped
from node_runtime.wire import TIME_IS_UP, AgentConfig, Cause, JobSpec, JobStatus

logger = logging.getLogger(__name__)

PLACING_BUCKETS = "Putting its buckets in place."
DRAINING = "Waiting for its writes to reach their buckets."

_FINAL_STATUSES = {
    Verdict.SUCCEEDED: JobStatus.SUCCEEDED,
    Verdict.FAILED: JobStatus.FAILED,
    Verdict.STOPPED: JobStatus.CANCELLED,
    Verdict.BROKEN: JobStatus.FAILED_DRIVER,
}


class Execution:
    """Each status is saved before its step starts, and a step starts at most once. So a new
    agent resumes a job by carrying it out again."""

    def __init__(
        self,
        job: Job,
        config: AgentConfig,
        steps: StepRunner,
        store: JobStore,
        on_progress: Callable[[Job], None],
    ) -> None:
        self.job = job
        self.stop = asyncio.Event()
        if job.is_cancelling:
            self.stop.set()
        self._placement = Placement(rank=0, ips=[config.internal_ip], gpus=job.reserved_gpus)
        self._steps = steps
        self._store = store
        self._on_progress = on_progress

    async def carry_out(self) -> None:
        """Return with the job in a final status, which is not yet saved."""
        job = self.job
        try:
            outcome = await self._run_steps(self._store.read_spec(job.id))
        except Exception as error:
            logger.exception("Job %d could not be carried out", job.id)
            await self._steps.abandon(job.id)
            reason = failure_reason("run the job", getattr(error, "errno", None), str(error))
            outcome = Outcome(Verdict.BROKEN, reason)
        status = _FINAL_STATUSES[outcome.verdict]
        if status is JobStatus.FAILED and job.status is JobStatus.SETTING_UP:
            status = JobStatus.FAILED_SETUP
        if outcome.verdict in (Verdict.FAILED, Verdict.BROKEN):
            is_warned = self._steps.notice.is_given and outcome.cause != Cause.NODE_LOST
            job.cause = Cause.PREEMPTED if is_warned else outcome.cause
        job.end(status, outcome.reason, outcome.exit_code, time.time())

    async def _run_steps(self, spec: JobSpec) -> Outcome:
        job = self.job
        if job.status is JobStatus.PENDING and (early_end := await self._prepare(spec)):
            return early_end
        if job.status is JobStatus.SETTING_UP:
            outcome = await self._run_step(spec, "setup")
            if outcome.verdict is not Verdict.SUCCEEDED or not spec.run:
                return outcome
            self._explain(None)
            self._enter(JobStatus.RUNNING)
        if not spec.run:
            return Outcome(Verdict.SUCCEEDED, exit_code=0)
        if spec.run_limit_seconds is None:
            return await self._run_step(spec, "run")
        return await self._run_at_most(spec, spec.run_limit_seconds)

    async def _run_at_most(self, spec: JobSpec, seconds: float) -> Outcome:
        job = self.job
        if job.due_at is None:
            job.due_at = time.time() + seconds
            self._store.save(job)
        timer = asyncio.get_running_loop().call_later(job.due_at - time.time(), self._call_time)
        try:
            return await self._run_step(spec, "run")
        finally:
            timer.cancel()

    def _call_time(self) -> None:
        if not self.job.is_cancelling:
            self.job.is_cancelling, self.job.cancelled_for = True, TIME_IS_UP
            self.stop.set()

    async def _prepare(self, spec: JobSpec) -> Outcome | None:
        """Take the job past PENDING, or return how it ends instead."""
        if failure := await self._steps.prepare(self.stop):
            return Outcome(Verdict.BROKEN, failure)
        try:
            await self._place_buckets(spec)
        except BucketError as error:
            return Outcome(Verdict.BROKEN, str(error))
        if self.stop.is_set():
            return Outcome(Verdict.STOPPED)
        self._begin(spec)
        return None

    async def _place_buckets(self, spec: JobSpec) -> None:
        if self.stop.is_set() or not (spec.buckets or self._steps.buckets.has_mounts()):
            return
        self._explain(PLACING_BUCKETS)
        placed = asyncio.ensure_future(self._steps.place_buckets(spec))
        await until_done_or_stopped(placed, self.stop)
        if not placed.cancel():
            self.job.add_notes(placed.result())

    def _explain(self, reason: str | None) -> None:
        if not self.job.is_cancelling and self.job.reason != reason:
            self.job.reason = reason
            self._on_progress(self.job)

    def _begin(self, spec: JobSpec) -> None:
        status = JobStatus.RUNNING
        if spec.setup is not None:
            decision = self._steps.decide_setup(spec.setup)
            self.job.add_notes([decision.note])
            status = JobStatus.SETTING_UP if decision.is_needed else status
        self.job.add_notes(self._steps.caveats(Step(spec, "run", self._placement)))
        self.job.started_at, self.job.reason = time.time(), None
        self._enter(status)

    def _enter(self, status: JobStatus) -> None:
        self.job.status = status
        self._store.save(self.job)
        self._on_progress(self.job)

    async def _run_step(self, spec: JobSpec, kind: StepKind) -> Outcome:
        step = Step(spec, kind, self._placement)
        outcome = await self._steps.run(step, self.stop, lambda: self._explain(DRAINING))
        self.job.add_notes(outcome.notes)
        return outcome
