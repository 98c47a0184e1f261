"""Which managed jobs a listing holds: asked of the broker, and then kept current from events."""

from __future__ import annotations

import contextlib
import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from node_runtime.wire import from_json
from sky_jupyter.client.arguments import is_several, optional_name, positive
from sky_jupyter.client.connection import Connection
from sky_jupyter.errors import SkyError, UsageError
from sky_jupyter.managed_records import ManagedJobInfo, ManagedJobStatus

if TYPE_CHECKING:
    from sky_jupyter.client.fleet import FleetState

DEFAULT_LIMIT = 50

_PEEK_SECONDS = 5
# Ids go into the URL, which has a limit.
_IDS_IN_ONE_QUESTION = 200


@dataclass(frozen=True)
class Query:
    only_active: bool
    statuses: Sequence[str]
    name: str | None
    pool: str | None
    since: float | None
    limit: int | None

    @classmethod
    def of(
        cls,
        *,
        skip_finished: bool = False,
        status: str | Iterable[str] = (),
        name: str | None = None,
        pool: str | None = None,
        since: float | None = None,
        limit: int | None = DEFAULT_LIMIT,
    ) -> Query:
        return cls(
            bool(skip_finished),
            _read_statuses(status if is_several(status) else [status]),  # type: ignore[list-item]
            optional_name("name", name),
            optional_name("pool", pool),
            since,
            None if limit is None else positive("limit", limit),
        )

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            "active": self.only_active,
            "status": list(self.statuses),
            "name": self.name,
            "pool": self.pool,
            "since": self.since,
            "limit": self.limit or 0,
        }

    def matches(self, job: ManagedJobInfo) -> bool:
        return (
            not (self.only_active and job.status.is_final)
            and (not self.statuses or job.status in self.statuses)
            and (self.name is None or fnmatch.fnmatchcase(job.name, self.name))
            and self.pool in (None, job.pool)
            and job.submitted_at >= (self.since or 0)
        )


class LiveQuery:
    """A snapshot has only the jobs that are active, so those that have ended are kept here."""

    def __init__(
        self, connection: Connection, query: Query, listed: Iterable[ManagedJobInfo]
    ) -> None:
        self._connection, self._query = connection, query
        self._known = {job.uid: job for job in listed}

    def __call__(self, fleet: FleetState) -> list[ManagedJobInfo]:
        current = {job.uid: job for job in fleet.all_managed_jobs}
        self._look_up(
            [it for it in self._known.values() if not (it.status.is_final or it.uid in current)]
        )
        self._known |= current
        found = filter(self._query.matches, self._known.values())
        return sorted(found, key=lambda job: -job.id)[: self._query.limit]

    def _look_up(self, ended_unheard: list[ManagedJobInfo]) -> None:
        with contextlib.suppress(SkyError):
            for start in range(0, len(ended_unheard), _IDS_IN_ONE_QUESTION):
                ids = [job.id for job in ended_unheard[start : start + _IDS_IN_ONE_QUESTION]]
                for each in self._connection.peek("/managed", _PEEK_SECONDS, id=ids, limit=0) or ():
                    self._known[each["uid"]] = from_json(ManagedJobInfo, each)


def _read_statuses(texts: Iterable[str]) -> list[str]:
    """Names in any case, and several to a text with commas between."""
    names = [name.strip().upper() for text in texts for name in str(text).split(",")]
    for name in names:
        if name not in ManagedJobStatus.__members__:
            raise UsageError(
                f"{name!r:.60} is not a status of managed jobs.",
                fix=f"They are {', '.join(ManagedJobStatus)}.",
            )
    return names
