"""Reading and trimming the event log."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from sky_jupyter.state.models import Event

KEPT_EVENTS = 10_000
PAGE_SIZE = 500


def latest_cursor(session: Session) -> int:
    return session.scalar(select(func.max(Event.seq))) or 0


def can_resume(session: Session, cursor: int) -> bool:
    """False once an event after the cursor has been trimmed, or if it is from another state."""
    oldest = session.scalar(select(func.min(Event.seq))) or 1
    return oldest - 1 <= cursor <= latest_cursor(session)


def events_after(session: Session, cursor: int, owner: str, ids: Sequence[str]) -> list[Event]:
    query = select(Event).where(Event.seq > cursor, Event.owner == owner)
    if ids:
        query = query.where(Event.object_id.in_(ids))
    return list(session.scalars(query.order_by(Event.seq).limit(PAGE_SIZE)))


def trim(session: Session) -> None:
    session.execute(delete(Event).where(Event.seq <= latest_cursor(session) - KEPT_EVENTS))
