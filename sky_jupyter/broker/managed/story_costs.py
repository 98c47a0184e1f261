"""What a managed job has cost, and how much time preemptions have taken from it.

Neither looks at the clock, so a step that changes nothing writes nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from sky_jupyter.broker.managed.judging import LOSSES
from sky_jupyter.cost_records import spent_by
from sky_jupyter.state.managed_models import Attempt, ManagedJob, Stage
from sky_jupyter.state.models import Cluster

# The dollars settled, since when more is added, and how many an hour.
_Bill = tuple[float, float | None, float]


def settle(session: Session, job: ManagedJob, attempts: Sequence[Attempt]) -> None:
    bills = list(_shares(attempts) if job.pool_id else _own_bills(session, job))
    latest = max((since for _, since, _ in bills if since is not None), default=None)
    job.settled_usd = sum(spent_by(latest or 0, *bill) for bill in bills)
    job.hourly_usd = sum(hourly for _, since, hourly in bills if since is not None)
    job.billing_since = latest


def lost_seconds(stage: Stage, attempts: Sequence[Attempt]) -> float:
    """From the last checkpoint before each loss of a machine, until `run` began again."""
    total, since, until = 0.0, None, 0.0
    for attempt in attempts:
        if since is not None and attempt.running_at is not None:
            total, since = total + max(attempt.running_at - since, 0), None
        if since is None and attempt.outcome in LOSSES:
            since = attempt.checkpoint_at or attempt.running_at or attempt.created_at
        until = attempt.ended_at or until
    return total if since is None else total + max((stage.ended_at or until) - since, 0)


def _own_bills(session: Session, job: ManagedJob) -> Iterator[_Bill]:
    used = select(Attempt.cluster_id).where(Attempt.managed_id == job.id)
    columns = (Cluster.spent_usd, Cluster.billing_since, Cluster.offer, Cluster.num_nodes)
    query = select(*columns).where(Cluster.id.in_(used)).order_by(Cluster.id)
    for spent, since, offer, num_nodes in session.execute(query):
        yield spent, since, offer["hourly_usd"] * num_nodes


def _shares(attempts: Sequence[Attempt]) -> Iterator[_Bill]:
    """A worker bills whether or not it has a job, so a job pays only for its part and time."""
    for attempt in attempts:
        if attempt.ended_at is not None:
            yield spent_by(attempt.ended_at, 0, attempt.created_at, attempt.hourly_usd), None, 0
        elif attempt.hourly_usd:
            yield 0, attempt.created_at, attempt.hourly_usd
