"""What is told of a managed job as it goes. Each call joins the transaction of the change."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy.orm import Session

from sky_jupyter.broker.managed import story_callbacks, story_costs
from sky_jupyter.broker.managed.story_notes import note
from sky_jupyter.broker.parts import Parts
from sky_jupyter.managed_records import ManagedJobStatus
from sky_jupyter.state.managed_models import Attempt, ManagedJob, Stage
from sky_jupyter.state.managed_queries import attempts_of, stages_of
from sky_jupyter.state.story_models import Story

CANCELLED = "It was cancelled."


def account(parts: Parts, session: Session, job: ManagedJob) -> None:
    """Bring the cost and the lost time up to date, and tell of each stage's new status.

    The first call must come while the job still has its spec.
    """
    stages, attempts = stages_of(session, job.id), attempts_of(session, job.id)
    story_costs.settle(session, job, attempts)
    job.lost_seconds = sum(
        story_costs.lost_seconds(stage, _of_stage(stage, attempts)) for stage in stages
    )
    story = session.get(Story, job.id)
    if story is None:
        scripts_id = story_callbacks.keep_scripts(parts, session, job, stages)
        story = Story(managed_id=job.id, told={}, scripts_id=scripts_id)
        session.add(story)
    for stage in stages:
        before = story.told.get(str(stage.number), ManagedJobStatus.PENDING)
        if stage.status != before:
            story.told = {**story.told, str(stage.number): stage.status}
            note(parts, session, job, stage, f"{stage.status}. {news_in(stage.reason)}")
            tried = _of_stage(stage, attempts)
            story_callbacks.owe(parts, session, job, story, stage, tried[-1] if tried else None)
    if job.ended_at is not None:
        story_callbacks.discard_scripts(session, story)


def news_in(reason: str | None) -> str:
    """What a reason adds to the status that it follows."""
    return "" if reason in (None, CANCELLED) else str(reason)


def _of_stage(stage: Stage, attempts: Sequence[Attempt]) -> list[Attempt]:
    return [each for each in attempts if each.stage_id == stage.id]
