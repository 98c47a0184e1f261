"""A stage's last whole checkpoint: who may replace it, and handing it to the next attempt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from node_runtime.checkpoints.messages import arrival
from node_runtime.wire import Checkpoint, to_json
from sky_jupyter.broker.managed import story_notes
from sky_jupyter.broker.parts import Parts
from sky_jupyter.state.managed_models import Attempt, ManagedJob, Stage
from sky_jupyter.state.models import Job


def restore(
    stage: Stage,
    managed_job: ManagedJob,
    job: Job,
    *,
    quiet_seconds: float,
    clean_exit_codes: Sequence[int],
) -> None:
    """Have an attempt's job start from the stage's checkpoint, and keep those that it writes.

    May be repeated until the job is handed over. With one of `clean_exit_codes`, a script asks
    to be restarted from what it has just written.
    """
    if managed_job.checkpoint is None:
        return
    wanted = Checkpoint(managed_job.checkpoint, quiet_seconds, list(clean_exit_codes))
    job.checkpoint = to_json(wanted)
    _hand_to(job, stage)


def _hand_to(job: Job, stage: Stage) -> None:
    trees = stage.checkpoint["trees"] if stage.checkpoint else {}
    job.trees = job.trees | {arrival(job.number, int(rank)): it for rank, it in trees.items()}


def publish(session: Session, job: Job, trees: Mapping[int, str], written_at: float) -> bool:
    """Return whether the trees, by rank, became the checkpoint. A fenced attempt's never do."""
    attempt = session.scalar(select(Attempt).where(Attempt.job_id == job.id))
    if attempt is None or attempt.is_fenced:
        return False
    stage = session.get_one(Stage, attempt.stage_id)
    by_rank = {str(rank): tree_id for rank, tree_id in trees.items()}
    kept = stage.checkpoint["trees"] if stage.checkpoint else {}
    # What was only put back is no news, and a rank that has emptied its folder is not done.
    if by_rank == kept or kept.keys() - by_rank.keys():
        return False
    stage.checkpoint = {"attempt": attempt.number, "at": written_at, "trees": by_rank}
    attempt.checkpoint_at = written_at
    # After a notice the next attempt is made at once, and its job waits for this one's end.
    jobs = select(Job).join(Attempt, Attempt.job_id == Job.id).where(Job.spec_id.is_not(None))
    later = jobs.where(Attempt.stage_id == stage.id, Attempt.number > attempt.number)
    for waiting in session.scalars(later).all():
        _hand_to(waiting, stage)
    return True


def warn(parts: Parts, session: Session, job_id: str, lead: str, note: str | None) -> None:
    """Put a note on an attempt's managed job, in place of any that starts with `lead`."""
    if attempt := session.scalar(select(Attempt).where(Attempt.job_id == job_id)):
        job = session.get_one(ManagedJob, attempt.managed_id)
        others = [each for each in job.notes if not each.startswith(lead)]
        job.notes = [*others, note] if note else others
        if note:
            story_notes.note(parts, session, job, session.get_one(Stage, attempt.stage_id), note)


def kept_trees(session: Session) -> set[str]:
    """Those that a restart may still need."""
    unended = select(Stage.checkpoint).join(ManagedJob).where(ManagedJob.ended_at.is_(None))
    kept = session.scalars(unended.where(Stage.checkpoint.is_not(None)))
    return {tree_id for each in kept if each for tree_id in each["trees"].values()}
