"""Making a stage's next attempt: its cluster, its job and its row, all in one transaction."""

from __future__ import annotations

import dataclasses
import re
import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from sky_jupyter.broker import autostop, failover, launching
from sky_jupyter.broker.bill import budgets
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.managed import checkpoints, recovery
from sky_jupyter.broker.managed.judging import LOSSES
from sky_jupyter.broker.managed.pools import seating
from sky_jupyter.broker.managed.scene import Run, Scene
from sky_jupyter.broker.placement import Choice
from sky_jupyter.errors import BudgetExceeded
from sky_jupyter.managed_records import AttemptOutcome
from sky_jupyter.records import JobStatus
from sky_jupyter.state.describing import describe_attempt, describe_cluster
from sky_jupyter.state.managed_models import MANAGED_JOB, Attempt, Stage
from sky_jupyter.state.models import Cluster, Job
from sky_jupyter.state.queries import live_cluster

_LONGEST_STEM = 24


def request_for(scene: Scene, stage: Stage) -> Request:
    request, job = scene.blueprint.requests[stage.number], scene.job
    told = {
        "SKYPILOT_TASK_ID": stage.task_id,
        "SKYPILOT_TASK_IDS": "\n".join(each.task_id for each in scene.stages),
        "SKYPILOT_MANAGED_JOB_ID": str(job.number),
        "SKYPILOT_JOB_RANK": str(job.rank),
        "SKYPILOT_NUM_JOBS": str(job.num_jobs),
        **({"SKYPILOT_JOBGROUP_NAME": job.name} if scene.group else {}),
    }
    written = request.task.envs.keys() | request.secrets.keys()
    task = request.task.copy().update_envs({it: told[it] for it in told if it not in written})
    submission = dataclasses.replace(
        request.submission,
        token=uuid.uuid4().hex,
        cluster=_cluster_name(scene, stage),
        notebook=job.notebook,
    )
    return dataclasses.replace(request, submission=submission, task=task)


def launch(scene: Scene, stage: Stage, choices: Sequence[Choice]) -> None:
    """Raises BudgetExceeded if none of the choices can be paid for."""
    request = request_for(scene, stage)
    planned = scene.blueprint.submitted.stages[stage.number].planned
    lost = _lost_offer(scene, stage)
    ordered = recovery.in_order(choices, scene.policy(stage), lost, planned)
    choice, *others = _within_budget(scene, request, ordered)
    parent = launching.Parent(MANAGED_JOB, scene.job.id, str(scene.job.number))
    cluster = launching.cluster_for(scene.parts, request, choice, parent)
    job = launching.add_job(scene.parts, scene.session, request, cluster, choice.wanted)
    failover.plan(scene.parts, request, cluster, choice.wanted, others)
    _record(scene, stage, request, job)
    warning = autostop.if_unheard(scene.parts, choice.offer)
    if warning and warning not in scene.job.notes:
        scene.job.notes = [*scene.job.notes, warning]


def seat(scene: Scene, stage: Stage) -> None:
    """Take the seat that its pool has kept for it, or else join the pool's queue."""
    asked = scene.parts, scene.session, scene.job, request_for(scene, stage), stage
    if worker := seating.seat(*asked):
        _record(scene, stage, asked[3], seating.add_job(*asked, worker))


def copy_details(run: Run, now: float) -> None:
    """Failover may have moved it."""
    attempt = run.attempt
    if run.has_own_cluster:
        info = describe_cluster(run.cluster)
        attempt.infra, attempt.hourly_usd = info.infra, info.hourly_usd
    attempt.running_at = attempt.running_at or run.job.running_at
    has_run = run.job.status in (JobStatus.SUCCEEDED, JobStatus.FAILED)
    if attempt.running_at is None and has_run:
        # It began and ended unheard, by a clock that may be anywhere.
        attempt.running_at = min(max(run.job.started_at or now, attempt.created_at), now)


def _record(scene: Scene, stage: Stage, request: Request, job: Job) -> None:
    session, managed, cluster = scene.session, scene.job, job.cluster
    is_withheld = not all(each.attempt.is_fenced for each in scene.runs_of(stage))
    job.is_withheld, job.released = is_withheld, job.released and not is_withheld
    checkpoints.restore(
        stage,
        managed,
        job,
        quiet_seconds=request.config.get("jobs.checkpoint_quiet_seconds"),
        clean_exit_codes=scene.policy(stage, cluster).recovery.recover_on_exit_codes,
    )
    # The attempt refers to rows that must be there first.
    session.flush()
    stage.last_attempt, stage.paused_until = stage.last_attempt + 1, None
    info = describe_cluster(cluster)
    attempt = Attempt(
        id=uuid.uuid4().hex,
        managed_id=managed.id,
        stage_id=stage.id,
        number=stage.last_attempt,
        cluster_id=cluster.id,
        job_id=job.id,
        cluster_name=cluster.name,
        infra=info.infra,
        hourly_usd=info.hourly_usd * (seating.part_taken(session, job) if managed.pool_id else 1),
        created_at=scene.now,
    )
    session.add(attempt)
    scene.runs.append(Run(attempt, job))
    scene.clusters_to_wake.add(cluster)
    scene.note(stage, f"Attempt {attempt.number}: {cluster.name}, on {describe_attempt(cluster)}.")


def _within_budget(scene: Scene, request: Request, choices: list[Choice]) -> list[Choice]:
    """From the first that can be paid for. Each later one is checked when its turn comes."""
    job, refusals = scene.job, dict[float, BudgetExceeded]()
    for at, choice in enumerate(choices):
        hourly_usd = choice.offer.hourly_usd * request.task.num_nodes
        if refusals and hourly_usd >= min(refusals):
            continue
        try:
            budgets.require_room_for(
                scene.parts, scene.session, job.owner, job.notebook, hourly_usd
            )
        except BudgetExceeded as refusal:
            refusals[hourly_usd] = refusal
        else:
            return choices[at:]
    raise refusals[min(refusals)]


def _lost_offer(scene: Scene, stage: Stage) -> dict[str, Any] | None:
    """That of the last attempt that had a machine, if it lost it or is about to."""
    had_one = Attempt.outcome.is_(None) | (Attempt.outcome != AttemptOutcome.NO_MACHINE)
    query = select(Attempt).where(Attempt.stage_id == stage.id, had_one)
    last = scene.session.scalar(query.order_by(Attempt.number.desc()).limit(1))
    if last is None or last.outcome not in (None, *LOSSES):
        return None
    return scene.session.get_one(Cluster, last.cluster_id).offer


def _cluster_name(scene: Scene, stage: Stage) -> str:
    stem = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", stage.name.lower()))
    stem = stem[:_LONGEST_STEM].rstrip("-") or "job"
    name = f"{stem}-{scene.job.number}-{stage.last_attempt + 1}"
    if live_cluster(scene.session, scene.job.owner, name):
        return f"{name}-{uuid.uuid4().hex[:6]}"
    return name
