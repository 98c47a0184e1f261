"""Transactions. Each one that changes a cluster, a job or a service also writes its events.

They run on the broker's event loop and never span an `await`. So there is one writer, events are
numbered in commit order, and a row read in a transaction cannot go stale inside it.
"""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Executable, Row, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from sky_jupyter.errors import DiskFull, SkyError, Unsupported
from sky_jupyter.state import (  # noqa: F401  (tables)
    bench_models,
    changes,
    schema,
    sqlite,
    staging_models,
    storage_models,
    story_models,
    user_models,
)
from sky_jupyter.state.signals import Signals, children_topic, owner_topic

if TYPE_CHECKING:
    from sky_jupyter.state.postgres_hold import Hold

# Left for the small files that the broker and local nodes must write.
_HEADROOM_BYTES = 1 << 20


class Database:
    def __init__(
        self,
        path: Path,
        url: str | None = None,
        prepare: Callable[[Connection], None] = schema.upgrade,
    ) -> None:
        """With a `url`, the rows are in PostgreSQL, and `path` says which disk has the rest."""
        self.signals = Signals()
        self._path = path
        self.hold = _hold(url, path.parent, prepare) if url else None
        self._engine = self.hold.engine if self.hold else sqlite.open_engine(path)
        # A session used after its block must raise. It would otherwise take a connection and keep
        # it, and once none is left the broker's loop stands still.
        self._sessions = sessionmaker(self._engine, expire_on_commit=False, close_resets_only=False)
        event.listen(self._sessions, "before_flush", changes.note)
        if self.hold:
            return
        try:
            with self._translating_errors(), self._engine.begin() as connection:
                prepare(connection)
        except DBAPIError as error:
            raise SkyError(
                f"The state in {path} cannot be read: {error.orig}. Nothing was changed.",
                fix="Restore that file from a backup, or move it away to start afresh.",
            ) from error

    @property
    def outage(self) -> str | None:
        """Why it cannot be used just now."""
        return self.hold.outage if self.hold else None

    def require_hold(self) -> None:
        """Raise DatabaseAway unless this is known to be the only broker of its state."""
        if self.hold:
            self.hold.require()

    def read(self) -> Session:
        """Rows stay readable after the `with` block, as a snapshot."""
        self.require_hold()
        return self._sessions()

    def probe(self, question: Executable, key: str, **values: object) -> Sequence[Row[Any]]:
        """Answer one of `probes` from what is committed, without the cost of a session."""
        self.require_hold()
        with self._engine.connect() as connection:
            return connection.execute(question, {"key": key, **values}).all()

    @contextlib.contextmanager
    def write(self) -> Iterator[Session]:
        self.require_hold()
        with self._translating_errors(), self._sessions.begin() as session:
            yield session
            changed = changes.write_events(session)
        for row in changed:
            self.signals.send(row.id)
            self.signals.send(owner_topic(row.owner))
            if row.parent_id:
                self.signals.send(children_topic(row.parent_id))

    def make_room(self) -> None:
        """Raise unless there is room for new work, and for recording all that becomes of it."""
        self.require_free_bytes(0)
        if not self.hold:
            with self._translating_errors():
                sqlite.reserve_pages(self._engine)

    def require_free_bytes(self, count: int) -> None:
        if shutil.disk_usage(self._path.parent).free < count + _HEADROOM_BYTES:
            raise self.disk_full()

    def disk_full(self) -> DiskFull:
        return DiskFull(
            f"The disk that holds {self._path.parent.parent} is full, or over its quota.",
            fix="Free some space, for example by taking a cluster down, and try again.",
        )

    def close(self) -> None:
        if self.hold:
            self.hold.close()
        self._engine.dispose()

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if sqlite.is_disk_full(error.orig):
                raise self.disk_full() from error
            raise


def require_driver() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise Unsupported(
            "Keeping the state in PostgreSQL needs psycopg, which is not installed.",
            fix="Install it: pip install 'sky-jupyter[postgres]'",
        ) from None


def _hold(url: str, folder: Path, prepare: Callable[[Connection], None]) -> Hold:
    require_driver()
    from sky_jupyter.state.postgres_hold import Hold

    hold = Hold(url, folder)
    hold.take(prepare)
    return hold
