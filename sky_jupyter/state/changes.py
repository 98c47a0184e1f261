"""From the rows that a transaction changed to the events that tell of them."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import insert
from sqlalchemy.orm import Session

from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.state.describing import describe_cluster, describe_job
from sky_jupyter.state.managed_models import Attempt, ManagedJob, Stage
from sky_jupyter.state.managed_queries import describe_managed_jobs
from sky_jupyter.state.models import Cluster, Event, Job
from sky_jupyter.state.service_models import Replica, Service, Version
from sky_jupyter.state.service_queries import describe_service
from sky_jupyter.state.worker_models import Seat, Worker, WorkerPool
from sky_jupyter.state.worker_queries import describe_pool

_ADD_EVENTS = insert(Event)

# What has events, and what is told of in another's.
Subject = Cluster | Job | Service | ManagedJob | WorkerPool
Part = Version | Replica | Stage | Attempt | Worker | Seat


def note(session: Session, _context: Any, _instances: Any) -> None:
    """For `before_flush`, since a flush forgets what it wrote."""
    changed = session.info.setdefault("changed", {})
    for row in (*session.new, *session.dirty):
        if isinstance(row, Subject | Part) and session.is_modified(row):
            changed[row] = None
    changed.update(dict.fromkeys(row for row in session.deleted if isinstance(row, Seat)))


def write_events(session: Session) -> list[Subject]:
    """Add an event for each subject that the transaction changed, and return those."""
    session.flush()
    rows = session.info.pop("changed", ())
    if changed := list(dict.fromkeys(_subject_of(session, row) for row in rows)):
        session.connection().execute(_ADD_EVENTS, _events(session, changed))
    return changed


def _subject_of(session: Session, row: Subject | Part) -> Subject:
    if isinstance(row, Version | Replica):
        return session.get_one(Service, row.service_id)
    if isinstance(row, Stage | Attempt):
        return session.get_one(ManagedJob, row.managed_id)
    if isinstance(row, Worker | Seat):
        return session.get_one(WorkerPool, row.pool_id)
    return row


def _events(session: Session, changed: list[Subject]) -> list[dict[str, str]]:
    # Together, since a batch changes thousands at once.
    managed = describe_managed_jobs(
        session, [row for row in changed if isinstance(row, ManagedJob)]
    )
    by_id = {each.uid: each for each in managed}
    return [_event(session, row, by_id) for row in changed]


def _event(session: Session, row: Subject, managed: dict[str, ManagedJobInfo]) -> dict[str, str]:
    record: object
    if isinstance(row, Service):
        kind, record = "service", describe_service(session, row)
    elif isinstance(row, ManagedJob):
        kind, record = "managed_job", managed[row.id]
    elif isinstance(row, WorkerPool):
        kind, record = "worker_pool", describe_pool(session, row)
    elif isinstance(row, Job):
        kind, record = "job", describe_job(row)
    else:
        kind, record = "cluster", describe_cluster(row)
    return {
        "owner": row.owner,
        "kind": kind,
        "object_id": row.id,
        "data": json.dumps(record, default=vars),
    }
