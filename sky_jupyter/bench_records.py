"""What clients and the broker say about benchmarks. Fields are only ever added."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from sky_jupyter.errors import LimitExceeded, UsageError
from sky_jupyter.plan_records import Plan
from sky_jupyter.submission import Submission

MAX_CANDIDATES = 32


class BenchmarkStatus(enum.StrEnum):
    RUNNING = "RUNNING"
    # No candidate runs, but a cluster is still there.
    SHUTTING_DOWN = "SHUTTING_DOWN"
    FINISHED = "FINISHED"


@dataclass(frozen=True)
class CandidateInfo:
    # From 1.
    id: int
    # The resources that it asked for.
    name: str
    # Its job's; "MEASURED" if the benchmark's duration ended it; or "NOT_LAUNCHED".
    status: str
    reason: str | None = None
    cluster: str | None = None
    job_uid: str | None = None
    infra: str | None = None
    # What one node had.
    resources: str | None = None
    # Of all its nodes.
    hourly_usd: float | None = None
    steps: int = 0
    # The mean, without the steps of the warm-up.
    seconds_per_step: float | None = None
    usd_per_step: float | None = None
    # If the task gave `total_steps`: that, and what so many steps would take and cost.
    total_steps: int | None = None
    estimated_seconds: float | None = None
    estimated_usd: float | None = None
    # How long `run` has run, and what its cluster has cost from its start.
    run_seconds: float | None = None
    cost_usd: float = 0


@dataclass(frozen=True)
class BenchmarkInfo:
    id: str
    name: str
    status: BenchmarkStatus
    owner: str
    created_at: float
    ended_at: float | None = None
    notebook: str | None = None
    cost_usd: float = 0
    candidates: list[CandidateInfo] = field(default_factory=list)


@dataclass(frozen=True)
class BenchSubmission:
    name: str
    # Random. Sending a token again returns the first benchmark.
    token: str
    # A launch for each candidate. The broker names their clusters.
    submissions: list[Submission]
    duration_minutes: float | None = None


@dataclass(frozen=True)
class BenchAdmitted:
    """The benchmark; or the trees to upload first; or the plan, with a step for each candidate."""

    benchmark: BenchmarkInfo | None = None
    # It was there already, from the same cell.
    is_attached: bool = False
    missing_trees: list[str] = field(default_factory=list)
    plan: Plan | None = None


def check_candidate_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise LimitExceeded(
            f"A benchmark takes at most {MAX_CANDIDATES} candidates, and this one has more.",
            fix="Split it in several.",
        )
    if not count:
        raise UsageError("A benchmark needs at least one candidate.")
