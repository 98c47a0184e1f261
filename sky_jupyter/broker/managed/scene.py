"""One managed job's rows, in one transaction."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from sky_jupyter.broker.managed import story_notes
from sky_jupyter.broker.managed.blueprint import Blueprint
from sky_jupyter.broker.managed.gate import Gate
from sky_jupyter.broker.managed.recovery import Policy
from sky_jupyter.broker.parts import Parts
from sky_jupyter.managed_submission import Group
from sky_jupyter.spec import Resources
from sky_jupyter.spec.lifecycle import JobRecovery
from sky_jupyter.state.managed_models import Attempt, ManagedJob, Stage
from sky_jupyter.state.managed_queries import stages_of
from sky_jupyter.state.models import Cluster, Job


@dataclass(frozen=True)
class Run:
    """An attempt, with its job and its cluster."""

    attempt: Attempt
    job: Job

    @property
    def cluster(self) -> Cluster:
        return self.job.cluster

    @property
    def has_own_cluster(self) -> bool:
        """Otherwise it is on a pool's worker."""
        return self.cluster.parent_id == self.attempt.managed_id

    @property
    def is_open(self) -> bool:
        return self.attempt.outcome is None


@dataclass(frozen=True)
class Desk:
    """What the steps of every managed job share."""

    parts: Parts
    gate: Gate
    wake: Callable[[str], None]
    wake_cluster: Callable[[Cluster], None]

    @contextlib.contextmanager
    def write(self, managed_id: str) -> Iterator[Scene]:
        with self.parts.database.write() as session:
            scene = Scene(self, session, session.get_one(ManagedJob, managed_id))
            yield scene
        scene.wake_the_touched()


class Scene:
    def __init__(self, desk: Desk, session: Session, job: ManagedJob) -> None:
        self.desk, self.parts, self.session, self.job = desk, desk.parts, session, job
        self.now = desk.parts.now()
        self.stages = stages_of(session, job.id)
        tried = select(Attempt, Job).join(Job, Job.id == Attempt.job_id).order_by(Attempt.number)
        uncleared = tried.where(Attempt.managed_id == job.id, Attempt.is_cleared.is_(False))
        self.runs = [Run(*pair) for pair in session.execute(uncleared)]
        # What to wake once this is committed, and the moments at which to look again.
        self.clusters_to_wake: set[Cluster] = set()
        self.jobs_to_wake: set[str] = set()
        self.due: list[float] = []

    @functools.cached_property
    def blueprint(self) -> Blueprint:
        return Blueprint.of(self.session, self.parts.vault, self.job)

    @property
    def group(self) -> Group | None:
        is_possible = len(self.stages) > 1 and not any(each.after for each in self.stages)
        return self.blueprint.submitted.group if is_possible else None

    def runs_of(self, stage: Stage) -> list[Run]:
        """Those that are not cleared, oldest first."""
        mine = (each for each in self.runs if each.attempt.stage_id == stage.id)
        return [each for each in mine if not each.attempt.is_cleared]

    def policy(self, stage: Stage, cluster: Cluster | None = None) -> Policy:
        """Each candidate may have its own job_recovery. The one that was chosen counts."""
        request = self.blueprint.requests[stage.number]
        if cluster and cluster.parent_id == self.job.id:
            written = Resources(**cluster.wanted).job_recovery
        else:
            written = next(filter(None, (it.job_recovery for it in request.task.resources)), None)
        get = request.config.get
        return Policy(
            written or JobRecovery(), get("jobs.retry_seconds"), get("jobs.max_wait_seconds")
        )

    def note(self, stage: Stage | None, text: str) -> None:
        story_notes.note(self.parts, self.session, self.job, stage, text)

    def wake_the_touched(self) -> None:
        for cluster in self.clusters_to_wake:
            self.desk.wake_cluster(cluster)
        for managed_id in self.jobs_to_wake:
            self.desk.wake(managed_id)
