"""What a client sends to make or change a worker pool, and what it gets back."""

from __future__ import annotations

from dataclasses import dataclass, field

from sky_jupyter.managed_records import WorkerPoolInfo
from sky_jupyter.plan_records import Plan
from sky_jupyter.records import Notice
from sky_jupyter.submission import Submission

ROLLING = "rolling"
MODES = (ROLLING, "blue_green")


@dataclass(frozen=True)
class WorkerPoolSubmission:
    name: str
    token: str
    # A launch of one worker. Without it, the pool must exist, and only its size changes.
    submission: Submission | None = None
    # In place of the size in the task's `pool` section.
    workers: int | None = None
    mode: str = ROLLING


@dataclass(frozen=True)
class WorkerPoolApplied:
    """The pool; or none, and the trees to upload before the submission is sent again."""

    pool: WorkerPoolInfo | None = None
    missing_trees: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    # In place of the pool, for a dry run or a client that asked to see a paid launch first.
    plan: Plan | None = None


def worker_cluster(pool_name: str, worker_id: int) -> str:
    return f"{pool_name}-worker-{worker_id}"
