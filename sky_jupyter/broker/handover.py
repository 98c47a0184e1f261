"""Getting recorded jobs and cancellations to the node. Doing either twice changes nothing."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

from sqlalchemy import or_
from sqlalchemy.orm import Session

from node_runtime.client import AgentClient
from node_runtime.errors import AgentRefused
from node_runtime.files.errors import TransferError
from node_runtime.files.push import push_tree
from node_runtime.lifecycle.messages import ENDING_STATUS
from node_runtime.wire import Checkpoint, JobSpec, JobStatus, from_json
from sky_jupyter.broker import phases, results, transitions
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.storage import staging
from sky_jupyter.broker.storage.placing import Placed, place
from sky_jupyter.errors import SkyError
from sky_jupyter.phase_records import Phase
from sky_jupyter.state import probes
from sky_jupyter.state.models import Cluster, Job, Secret
from sky_jupyter.state.queries import (
    IS_ACTIVE,
    IS_UNDER_WAY,
    has_jobs,
    jobs_of,
)
from sky_jupyter.state.signals import Waiter

_PROGRESS_EVERY_SECONDS = 0.5
# How long a job gets to load its code before an edit replaces it.
_READING_SECONDS = 10


class _Withdrawn(Exception):
    """The job was cancelled while its files were on their way."""


class Handover:
    def __init__(
        self, parts: Parts, cluster_id: str, agent: AgentClient, wake_cluster: Callable[[str], None]
    ) -> None:
        self._parts = parts
        self._cluster_id = cluster_id
        self._agent = agent
        self._wake_cluster = wake_cluster
        self._submissions = Waiter()
        self._cancellations = Waiter()
        self._progress_at = 0.0
        # Phases of the job in hand. They go with its next write, to spare a commit.
        self._begun: list[tuple[Phase, float]] = []

    def nudge(self) -> None:
        self._submissions.wake()
        self._cancellations.wake()

    async def submit_jobs(self) -> None:
        """One at a time and in order, so that the queue's order is the order of submission."""
        last_number = 0
        while True:
            while job := self._next_job(last_number):
                await self._submit(job)
                last_number = job.number
            await self._submissions.wait()

    async def cancel_jobs(self) -> None:
        asked: set[int] = set()
        while True:
            jobs = self._parts.database.probe(probes.JOBS_TO_CANCEL, self._cluster_id)
            wanted = {job.number for job in jobs}
            # Newest first, or each cancellation would make room for a job that is next to go.
            for number in sorted(wanted - asked, reverse=True):
                await self._agent.cancel(number)
            asked = wanted
            await self._cancellations.wait()

    def _next_job(self, after: int) -> Job | None:
        database = self._parts.database
        if not (due := database.probe(probes.NEXT_JOB_TO_HAND_OVER, self._cluster_id, after=after)):
            return None
        with database.read() as session:
            return session.get_one(Job, due[0].id)

    async def _submit(self, job: Job) -> None:
        if job.cancel_wanted:
            return
        self._begun = []
        try:
            for other_id in job.replaces:
                await self._wait_for_end(job, other_id, ", which it replaces, to end.")
            await self._let_rivals_save(job)
            await self._let_earlier_jobs_read(job)
            await self._push_files(job)
            placed = await self._place_buckets(job)
            await self._agent.submit(self._take_spec(job, placed))
        except _Withdrawn:
            return
        except (AgentRefused, TransferError) as refusal:
            if isinstance(refusal, AgentRefused) and refusal.status == ENDING_STATUS:
                # It is stopping itself. The job waits for the cluster's next step.
                raise
            self._fail(job, str(refusal))

    async def _let_rivals_save(self, job: Job) -> None:
        """The node would start it before the folder is read, and both would get its files."""
        with self._parts.database.read() as session:
            rivals = results.rivals(session, job)
        for other, path in rivals:
            why = f" to end and {path} to be saved, since both write there."
            await self._wait_for_end(job, other.id, why)

    async def _wait_for_end(self, job: Job, other_id: str, why: str) -> None:
        database = self._parts.database
        with database.signals.listen(other_id, job.id) as changes:
            while True:
                with database.read() as session:
                    other = session.get_one(Job, other_id)
                if other.status.is_final:
                    return
                self._explain(job, f"Waiting for job {other.number}{why}")
                await changes.wait()

    async def _let_earlier_jobs_read(self, job: Job) -> None:
        """Jobs share the workdir, so an edit must not arrive before those ahead have started."""
        present = job.cluster.fingerprints
        if all(present.get(where, new) == new for where, new in job.fingerprints.items()):
            return
        database = self._parts.database
        while other := self._last_job_yet_to_read(job):
            with database.signals.listen(other.id, job.id) as changes:
                self._explain(
                    job, f"Its files have changed, and wait for job {other.number} to get started."
                )
                changes.take()
                await changes.wait(1)

    def _last_job_yet_to_read(self, job: Job) -> Job | None:
        is_starting = or_(
            Job.running_at.is_(None), Job.running_at > self._parts.now() - _READING_SECONDS
        )
        with self._parts.database.read() as session:
            earlier = (IS_UNDER_WAY, Job.number < job.number, is_starting)
            jobs = jobs_of(session, self._cluster_id, *earlier)
        return next((each for each in reversed(jobs) if each.fingerprints), None)

    async def _push_files(self, job: Job) -> None:
        if job.trees:
            self._begun.append((Phase.FILES, self._parts.now()))
        # A user's own job has kept its trees here since its admission.
        if job.trees and job.parent_id:
            with _failing_the_job():
                await staging.restore(self._parts, job.owner, list(job.trees.values()))
        self._progress_at = asyncio.get_running_loop().time()
        for destination, tree_id in job.trees.items():
            progress = functools.partial(self._show_progress, job, destination)
            await push_tree(
                self._agent.call, self._parts.files, tree_id, destination, progress=progress
            )

    async def _place_buckets(self, job: Job) -> Placed:
        if job.mounts:
            self._begun.append((Phase.BUCKETS, self._parts.now()))
        with _failing_the_job():
            return await place(self._parts, self._agent, job, functools.partial(self._explain, job))

    def _show_progress(self, job: Job, destination: str, sent: int, total: int) -> None:
        now = asyncio.get_running_loop().time()
        if now - self._progress_at >= _PROGRESS_EVERY_SECONDS:
            self._progress_at = now
            self._explain(job, f"Copying {destination}: {sent >> 20:,} of {total >> 20:,} MB.")

    def _explain(self, job: Job, reason: str) -> None:
        with self._parts.database.write() as session:
            _still_wanted(session.get_one(Job, job.id)).reason = reason
            self._mark_begun(session, job)

    def _mark_begun(self, session: Session, job: Job) -> None:
        for phase, at in self._begun:
            phases.mark(session, job.id, phase, at)
        self._begun = []

    def _take_spec(self, job: Job, placed: Placed) -> JobSpec:
        """Also records that the cluster's disk is in use, before that can become true."""
        with self._parts.database.write() as session:
            row = _still_wanted(session.get_one(Job, job.id))
            row.cluster.used = True
            self._begun.append((Phase.QUEUE, self._parts.now()))
            self._mark_begun(session, job)
            row.cluster.trees = row.cluster.trees | row.trees
            row.cluster.fingerprints = row.cluster.fingerprints | row.fingerprints
            sealed = session.get_one(Secret, row.spec_id)
            spec = from_json(JobSpec, self._parts.vault.reveal(sealed))
            return dataclasses.replace(
                spec,
                destinations=[*row.trees, *placed.destinations],
                buckets=placed.direct,
                rclone=placed.rclone,
                checkpoint=from_json(Checkpoint, row.checkpoint) if row.checkpoint else None,
            )

    def _fail(self, job: Job, reason: str) -> None:
        now = self._parts.now()
        with self._parts.database.write() as session:
            row = session.get_one(Job, job.id)
            self._mark_begun(session, job)
            # A job that the node has reported after all is the node's to end.
            if row.status is JobStatus.INIT:
                transitions.end_job(session, row, JobStatus.FAILED_DRIVER, reason, now)
            cluster = session.get_one(Cluster, self._cluster_id)
            is_undone = not cluster.used and not has_jobs(session, cluster.id, IS_ACTIVE)
            if is_undone:
                transitions.give_up(session, cluster, reason, now)
        if is_undone:
            self._wake_cluster(self._cluster_id)


@contextlib.contextmanager
def _failing_the_job() -> Iterator[None]:
    """A store's refusal is no reason to break the link."""
    try:
        yield
    except SkyError as error:
        raise TransferError(error.describe().replace("\n", " ")) from error


def _still_wanted(job: Job) -> Job:
    if job.cancel_wanted or job.status is not JobStatus.INIT:
        raise _Withdrawn
    return job
