"""The stream of changes to an owner's objects."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sky_jupyter.server import oversight
from sky_jupyter.server.base import Routes
from sky_jupyter.server.streams import (
    HEARTBEAT_SECONDS,
    StreamingHandler,
)
from sky_jupyter.state import event_log
from sky_jupyter.state.signals import owner_topic


class EventStream(StreamingHandler):
    async def get(self) -> None:
        ids, cursor = self.get_query_arguments("id"), self.number("cursor")
        self.begin("text/event-stream")
        signals = self.broker.parts.database.signals
        with signals.listen(*(ids or [owner_topic(self.owner)])) as changes:
            while True:
                cursor = await self._catch_up(cursor, ids)
                while not await changes.wait(HEARTBEAT_SECONDS):
                    await self.send(b": alive\n\n")

    async def _catch_up(self, cursor: int | None, ids: Sequence[str]) -> int:
        while True:
            with self.broker.parts.database.read() as session:
                if cursor is None or not event_log.can_resume(session, cursor):
                    events = None
                else:
                    events = event_log.events_after(session, cursor, self.owner, ids)
                    latest = event_log.latest_cursor(session)
            if events is None:
                cursor, snapshot = self.broker.listings.snapshot(self.owner, ids)
                snapshot = oversight.outline(snapshot) if self.is_outlined else snapshot
                await self.send(_event(cursor, "snapshot", json.dumps(snapshot, default=vars)))
                return cursor
            await self.send(*(self._told(each.seq, each.kind, each.data) for each in events))
            if len(events) < event_log.PAGE_SIZE:
                return latest
            cursor = events[-1].seq

    def _told(self, cursor: int, kind: str, data: str) -> bytes:
        told = oversight.outline_event(kind, data) if self.is_outlined else data
        return b"" if told is None else _event(cursor, kind, told)


def _event(cursor: int, kind: str, data: str) -> bytes:
    return f"id: {cursor}\nevent: {kind}\ndata: {data}\n\n".encode()


ROUTES: Routes = [("/events", EventStream)]
