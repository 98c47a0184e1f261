"""The broker's side of managed jobs, put together."""

from __future__ import annotations

from collections.abc import Callable

from sqlalchemy import select

from sky_jupyter.broker.managed.admission import ManagedAdmission
from sky_jupyter.broker.managed.control import ManagedControl
from sky_jupyter.broker.managed.gate import Gate
from sky_jupyter.broker.managed.pools.worker_pools import WorkerPools
from sky_jupyter.broker.managed.scene import Desk
from sky_jupyter.broker.managed.steps import ManagedSteps
from sky_jupyter.broker.managed.story_callbacks import Callbacks
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.reconciler import Reconciler
from sky_jupyter.state.managed_models import MANAGED_JOB, Attempt, ManagedJob
from sky_jupyter.state.managed_queries import IS_UNFINISHED
from sky_jupyter.state.models import Cluster


class ManagedJobs:
    def __init__(self, parts: Parts, wake_cluster: Callable[[Cluster], None]) -> None:
        self._desk = desk = Desk(parts, Gate(self.wake), self.wake, wake_cluster)
        self._reconciler = Reconciler(ManagedSteps(desk).step)
        self._callbacks = Callbacks(parts)
        self.admission = ManagedAdmission(parts, self.wake)
        self.control = ManagedControl(desk)
        self.pools = WorkerPools(parts, wake_cluster, self.wake)

    def start(self) -> None:
        is_launching = (Cluster.parent_kind == MANAGED_JOB, Cluster.up_deadline.is_not(None))
        launches = select(Cluster.owner, Attempt.stage_id).join_from(Attempt, Cluster)
        in_turn = (ManagedJob.priority.desc(), ManagedJob.number)
        with self._desk.parts.database.read() as session:
            under_way = launches.where(Attempt.outcome.is_(None), *is_launching)
            for owner, stage_id in session.execute(under_way):
                self._desk.gate.resume(owner, stage_id)
            unfinished = select(ManagedJob.id).where(IS_UNFINISHED).order_by(*in_turn)
            for managed_id in session.scalars(unfinished):
                self.wake(managed_id)
        self._callbacks.start()
        self.pools.start()

    async def close(self) -> None:
        """Attempts go on, and are recovered when a broker is back."""
        await self.pools.close()
        await self._reconciler.close()
        await self._callbacks.close()

    def wake_all(self) -> None:
        with self._desk.parts.database.read() as session:
            for managed_id in session.scalars(select(ManagedJob.id).where(IS_UNFINISHED)):
                self.wake(managed_id)
        self.pools.start()

    def wake(self, managed_id: str) -> None:
        self._reconciler.wake(managed_id)
