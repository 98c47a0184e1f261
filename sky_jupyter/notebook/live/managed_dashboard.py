"""`%sky jobs dashboard`: the managed jobs, each with its timeline and a way to cancel it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from sky_jupyter.client import Client
from sky_jupyter.client.fleet import FleetState
from sky_jupyter.client.managed_job import ManagedJob
from sky_jupyter.client.managed_jobs_query import LiveQuery, Query
from sky_jupyter.commands import managed_views
from sky_jupyter.commands.text import count, span
from sky_jupyter.commands.views import Table
from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.timeline_svg import timeline_svg

from .dashboard import Board
from .rows import Row


class ManagedRow(Row[ManagedJobInfo]):
    when_empty = "None. A <code>%%sky jobs launch</code> cell makes one."
    when_too_many = "For all of them: <code>%sky jobs queue --all</code>"
    _drawn: tuple[ManagedJobInfo, str] | None = None

    @staticmethod
    def key(record: ManagedJobInfo) -> str:
        return record.uid

    def _describe(self) -> tuple[str, Sequence[str | None]]:
        job, stage = self._record, managed_views.current_stage(self._record)
        is_billing = job.billing_since is not None
        return f"job {job.id} ({job.name})", [
            f"stage {stage.name}" if stage and len(job.stages) > 1 else None,
            stage.attempts[-1].infra if stage and stage.attempts else None,
            job.pool and f"pool {job.pool}",
            managed_views.elapsed_or_start(job),
            f"recovered {count(job.recoveries, 'time')}" if job.recoveries else None,
            f"{span(job.lost_seconds)} lost" if job.lost_seconds else None,
            f"${job.hourly_usd:.2f}/h" if is_billing else managed_views.cost(job),
        ]

    def _picture(self) -> str:
        job = self._record
        if not (job.recoveries or len(job.stages) > 1):
            return ""
        # Drawn only for its own changes, or every change of another job would send it again.
        if self._drawn is None or self._drawn[0] != job:
            self._drawn = job, f'<div class="sky-timeline">{timeline_svg(job, time.time())}</div>'
        return self._drawn[1]

    def _actions(self) -> dict[str, Callable[[], None]]:
        job = ManagedJob(self._parts.client.connection, self._record)
        return {} if self._record.status.is_final else self._cancelling(job.cancel)

    def _question(self) -> str:
        job = self._record
        return "" if job.status.is_final else f"End managed job {job.id}, and delete its machines?"


class ManagedDashboard(Board):
    def __init__(self, cell_id: str | None, client: Client, jobs: Sequence[ManagedJobInfo]) -> None:
        super().__init__(cell_id, client, {"Managed jobs": ManagedRow})
        self._jobs, self._query = jobs, LiveQuery(client.connection, Query.of(limit=None), jobs)

    def take(self, state: FleetState) -> None:
        self._jobs = self._query(state)

    def headline(self) -> str:
        return managed_views.summary(self._jobs)

    def listings(self) -> list[tuple[Table, Sequence[Any]]]:
        return [(managed_views.MANAGED_TABLE, self._jobs)]
