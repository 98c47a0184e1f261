"""Finding worker pools, and turning their rows into records."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from sky_jupyter.errors import NotFound, Run
from sky_jupyter.managed_records import WorkerInfo, WorkerPoolInfo
from sky_jupyter.state.describing import describe_cluster
from sky_jupyter.state.models import Cluster
from sky_jupyter.state.queries import matching
from sky_jupyter.state.worker_models import Seat, Worker, WorkerPool, WorkerStatus


def live_pool(session: Session, owner: str, name: str) -> WorkerPool | None:
    query = select(WorkerPool).where(WorkerPool.owner == owner, WorkerPool.live_name == name)
    return session.scalar(query)


def named_pool(session: Session, owner: str, name: str) -> WorkerPool:
    if pool := live_pool(session, owner, name):
        return pool
    raise _no_such_pool(name)


def matching_pools(session: Session, owner: str, patterns: Sequence[str]) -> list[WorkerPool]:
    """All live ones, with no pattern. A name that is no glob must exist."""
    query = select(WorkerPool).where(WorkerPool.owner == owner, WorkerPool.live_name.is_not(None))
    pools = {pool.name: pool for pool in session.scalars(query.order_by(WorkerPool.name))}
    return matching(pools, patterns, lambda name, _: _no_such_pool(name))


def present_workers(session: Session, pool_id: str) -> Sequence[Worker]:
    query = select(Worker).where(Worker.pool_id == pool_id, Worker.gone.is_(False))
    return session.scalars(query.order_by(Worker.number)).all()


def given_seats(session: Session, pool_id: str) -> Sequence[Seat]:
    query = select(Seat).where(Seat.pool_id == pool_id, Seat.worker_id.is_not(None))
    return session.scalars(query.order_by(Seat.number)).all()


def count_waiting(session: Session, pool_id: str) -> int:
    query = select(func.count()).where(Seat.pool_id == pool_id, Seat.worker_id.is_(None))
    return session.scalar(query) or 0


def describe_pool(session: Session, pool: WorkerPool) -> WorkerPoolInfo:
    workers, seats = list(present_workers(session, pool.id)), given_seats(session, pool.id)
    if pool.hindrance and (failed := _last_failure(session, pool)) and failed.gone:
        workers.insert(0, failed)
    return WorkerPoolInfo(
        id=pool.id,
        name=pool.name,
        status=pool.status,
        owner=pool.owner,
        version=pool.version,
        min_workers=pool.size["min_workers"],
        max_workers=pool.size["max_workers"],
        target_workers=pool.target_workers,
        created_at=pool.created_at,
        reason=pool.reason,
        notebook=pool.notebook,
        waiting_jobs=count_waiting(session, pool.id),
        workers=[_describe_worker(session, each, seats) for each in workers],
        deleted_at=pool.deleted_at,
    )


def _last_failure(session: Session, pool: WorkerPool) -> Worker | None:
    query = select(Worker).where(Worker.pool_id == pool.id, Worker.status == WorkerStatus.FAILED)
    query = query.where(Worker.version == pool.version)
    return session.scalar(query.order_by(Worker.number.desc()).limit(1))


def _describe_worker(session: Session, worker: Worker, seats: Sequence[Seat]) -> WorkerInfo:
    cluster = describe_cluster(session.get_one(Cluster, worker.cluster_id))
    return WorkerInfo(
        id=worker.number,
        status=worker.status.value,
        version=worker.version,
        cluster=cluster.name,
        infra=cluster.infra,
        resources=cluster.resources,
        hourly_usd=0 if worker.gone else cluster.hourly_usd,
        reason=worker.reason,
        jobs=[seat.number for seat in seats if seat.worker_id == worker.id],
    )


def _no_such_pool(name: str) -> NotFound:
    return NotFound(f"There is no worker pool {name!r}.", fix=Run("jobs", "pool", "status"))
