"""Managed jobs as tables and sentences."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.text import count, duration, span, timestamp
from sky_jupyter.commands.views import Column, Table, moment

if TYPE_CHECKING:
    from sky_jupyter.managed_records import ManagedJobInfo, StageInfo
    from sky_jupyter.records import JobInfo


def elapsed(job: JobInfo | ManagedJobInfo | StageInfo) -> str | None:
    if job.started_at is None:
        return None
    return duration((job.ended_at or time.time()) - job.started_at)


def elapsed_or_start(job: JobInfo | ManagedJobInfo | StageInfo) -> str | None:
    is_running = job.started_at and not job.ended_at
    return f"since {timestamp(job.started_at)}" if is_running else elapsed(job)


def cost(job: ManagedJobInfo) -> str | None:
    """What it has cost until now. None for a free one."""
    from sky_jupyter.cost_records import spell_usd, spent_by

    usd = spent_by(time.time(), job.settled_usd, job.billing_since, job.hourly_usd)
    return spell_usd(usd) if usd else None


def _dated_cost(job: ManagedJobInfo) -> str | None:
    is_rising = job.billing_since is not None and cost(job)
    return f"{cost(job)} by {timestamp(time.time())}" if is_rising else cost(job)


def current_stage(job: ManagedJobInfo) -> StageInfo | None:
    """The one that says most about the job: at work, else at fault, else next, else last."""

    def rank(stage: StageInfo) -> int:
        if not stage.status.is_final:
            return 2 if stage.status == "PENDING" else 0
        return 1 if stage.status.startswith("FAILED") else 3

    first = min(job.stages, key=rank, default=None)
    return job.stages[-1] if first and rank(first) == 3 else first


def _stages(job: ManagedJobInfo) -> str | None:
    if len(job.stages) < 2 or (stage := current_stage(job)) is None:
        return None
    done = f"{sum(each.status == 'SUCCEEDED' for each in job.stages)}/{len(job.stages)} done"
    return done if stage.status in ("SUCCEEDED", "CANCELLED") else f"{done}, at {stage.name}"


def _resources(job: ManagedJobInfo) -> str | None:
    stage = current_stage(job)
    return stage.resources if stage else None


def _infra(stage: StageInfo | None) -> str | None:
    return stage.attempts[-1].infra if stage and stage.attempts else None


def _lost(job: ManagedJobInfo) -> str | None:
    return span(job.lost_seconds) if job.lost_seconds else None


def describe_progress(job: ManagedJobInfo) -> str:
    begun = [it.name for it in job.stages if it.status != "PENDING" and not it.status.is_final]
    stages = f" in {', '.join(begun)}" if begun and len(job.stages) > 1 else ""
    reason = f" ({job.reason})" if job.reason else ""
    return f"Managed job {job.id} ({job.name}): {job.status}{stages}{reason}"


def describe_outcome(job: ManagedJobInfo) -> str:
    """One line for a job that has ended. A failure's reason comes with its error."""
    facts = [
        job.started_at and job.ended_at and f"took {span(job.ended_at - job.started_at)}",
        job.recoveries and f"recovered {count(job.recoveries, 'time')}",
        _lost(job) and f"{_lost(job)} lost to preemption",
        cost(job) and f"cost about {cost(job)}",
    ]
    known = ", ".join(str(each) for each in facts if each)
    return f"Managed job {job.id} ({job.name}): {job.status}" + (f" ({known})" if known else "")


def spell_ids(ids: Sequence[int]) -> str:
    """Such as "job 3", "jobs 3, 7" or "jobs 3 to 90"."""
    ordered = sorted(ids)
    if len(ids) > 2 and ordered[-1] - ordered[0] == len(ids) - 1:
        return f"jobs {ordered[0]} to {ordered[-1]}"
    return f"job{'s' * (len(ids) != 1)} {', '.join(map(str, ordered))}"


MANAGED_COLUMNS = (
    Column("ID"),
    Column("Name"),
    Column("Status"),
    Column("Stages", _stages, sparse=True),
    moment("Submitted", "submitted_at"),
    Column("Duration", elapsed, lasting=elapsed_or_start),
    Column("Recoveries"),
    Column("Lost", _lost, sparse=True),
    Column("Cost", cost, sparse=True, lasting=_dated_cost),
    Column("Resources", _resources),
    Column("Pool", sparse=True),
    Column("Infra", lambda job: _infra(current_stage(job)), verbose=True),
    Column("Priority", verbose=True),
    Column("Notebook", verbose=True, sparse=True),
    Column("Reason", sparse=True),
)
MANAGED_TABLE = Table(*MANAGED_COLUMNS, empty="No managed jobs.")

# Its records are those of `stage_rows`.
STAGE_TABLE = Table(
    Column("Job", lambda row: row[0].id),
    Column("Stage", lambda row: row[1].id),
    Column("Name", lambda row: row[1].name),
    Column("Status", lambda row: row[1].status),
    Column("After", lambda row: ", ".join(map(str, row[1].after)), sparse=True),
    Column("Duration", lambda row: elapsed(row[1]), lasting=lambda row: elapsed_or_start(row[1])),
    Column("Recoveries", lambda row: row[1].recoveries),
    Column("Resources", lambda row: row[1].resources),
    Column("Infra", lambda row: _infra(row[1])),
    Column("Reason", lambda row: row[1].reason, sparse=True),
    empty="No stages.",
)


def stage_rows(jobs: Sequence[ManagedJobInfo]) -> list[tuple[ManagedJobInfo, StageInfo]]:
    return [(job, stage) for job in jobs if len(job.stages) > 1 for stage in job.stages]


def summary(jobs: Sequence[ManagedJobInfo]) -> str:
    active = [job for job in jobs if not job.status.is_final]
    running = sum(job.status == "RUNNING" for job in active)
    recovering = sum(job.status == "RECOVERING" for job in active)
    hourly_usd = sum(job.hourly_usd for job in active if job.billing_since is not None)
    return (
        f"{count(len(active), 'active managed job')}, {running:,} running, "
        f"{recovering:,} recovering; ${hourly_usd:,.2f} an hour"
    )
