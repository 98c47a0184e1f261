"""The statuses and reasons of a managed job and its stages, which follow from their attempts."""

from __future__ import annotations

from sky_jupyter.broker import autostop
from sky_jupyter.broker.managed import order, story
from sky_jupyter.broker.managed.evidence import without_advice
from sky_jupyter.broker.managed.judging import LOSSES, Judgement
from sky_jupyter.broker.managed.scene import Run, Scene
from sky_jupyter.broker.managed.tending import close
from sky_jupyter.managed_records import AttemptOutcome
from sky_jupyter.managed_records import ManagedJobStatus as Status
from sky_jupyter.records import ClusterStatus, JobStatus
from sky_jupyter.state.managed_models import Stage
from sky_jupyter.state.managed_queries import release_spec
from sky_jupyter.state.models import Target

# After `cancel --force`, machines that are going get this long to be confirmed gone.
_FORCED_SECONDS = 10


def show_stage(scene: Scene, stage: Stage, hindrance: str | None = None) -> None:
    """`hindrance` says why it has no attempt that could run, where its own reason does not."""
    if stage.status.is_final:
        return
    runs = scene.runs_of(stage)
    if stage.ending:
        _wind_down(scene, stage, stage.ending)
        return
    current = next((each for each in runs if each.is_open), None)
    if current and current.job.running_at is not None and not current.job.is_withheld:
        stage.status, stage.reason = _while_running(scene, current)
        return
    if stage.recoveries:
        stage.status = Status.RECOVERING
    else:
        stage.status = Status.STARTING if current else Status.PENDING
    if current is None:
        stage.reason = hindrance or stage.reason
    elif current.job.is_withheld and current.cluster.status is ClusterStatus.UP:
        stage.reason = awaiting_fence(scene, runs[0])
    elif not current.job.status.is_final:
        is_setting_up = current.job.status is JobStatus.SETTING_UP
        stage.reason = current.job.reason or ("Running its setup." if is_setting_up else None)


def show_job(scene: Scene) -> None:
    job, stages = scene.job, scene.stages
    starts = [each.started_at for each in stages if each.started_at is not None]
    job.started_at = min(starts, default=None)
    left = [each for each in scene.runs if not each.attempt.is_cleared]
    if not all(each.ending for each in stages):
        job.status, quoted = order.progress(stages)
        job.reason = _quote(scene, quoted)
    elif left or not all(each.status.is_final for each in stages):
        is_cancelling = job.cancel_wanted or _verdict(scene)[0] is Status.CANCELLED
        job.status = Status.CANCELLING if is_cancelling else Status.WINDING_DOWN
        job.reason = _awaiting_deletion(scene, left[0]) if left else None
    else:
        job.status, culprit = _verdict(scene)
        job.reason, job.ended_at = _quote(scene, culprit) if culprit else None, scene.now
    story.account(scene.parts, scene.session, job)
    if job.ended_at is not None:
        release_spec(scene.session, job)


def awaiting_fence(scene: Scene, run: Run) -> str:
    said = (
        f"Waiting until attempt {run.attempt.number}, on {run.cluster.name}, is confirmed to "
        f"have stopped, so that two copies never run. {run.cluster.reason or ''}"
    )
    return f"{said.strip()} `jobs recover {scene.job.number} --force` goes ahead without that."


def abandon_if_forced(scene: Scene) -> None:
    """Its clusters' own steps go on deleting them."""
    job = scene.job
    if job.forced_at is None:
        return
    if scene.now < job.forced_at + _FORCED_SECONDS:
        scene.due.append(job.forced_at + _FORCED_SECONDS)
        return
    job.forced_at = None
    for stage in scene.stages:
        for run in scene.runs_of(stage) if stage.cancel_wanted else ():
            if run.is_open:
                close(scene, stage, run, Judgement(AttemptOutcome.CANCELLED, stage.reason))
            run.attempt.is_fenced = run.attempt.is_cleared = True
            name = run.cluster.name
            said = f"It was not confirmed to have stopped on {name}. `status {name}` shows that."
            job.notes = [*job.notes, said]


def _while_running(scene: Scene, run: Run) -> tuple[Status, str | None]:
    cluster, recover = run.cluster, f"`jobs recover {scene.job.number}`"
    if autostop.stopped_unheard(cluster):
        said = "Its machine stopped while the broker was off, and is started to see how it ended."
        said = f"{said} {cluster.end_reason or ''}".strip()
        return Status.RUNNING, f"{said} {recover} gives it up, and runs the task again."
    if cluster.target is not Target.UP:
        return Status.RECOVERING, without_advice(cluster.end_reason or cluster.reason)
    if cluster.notice_at is not None:
        return Status.RUNNING, cluster.notice
    if cluster.status is not ClusterStatus.UP:
        silent = "It is out of reach, and is not recovered while its machine may still run."
        silent = f"{silent} {cluster.reason or ''}".strip()
        return Status.RUNNING, f"{silent} {recover} gives that machine up."
    return Status.RUNNING, None if run.job.status.is_final else run.job.reason


def _wind_down(scene: Scene, stage: Stage, ending: Status) -> None:
    """The next stage waits for the machine to go, which is when its last writes are in."""
    # One that was lost holds up the job's end, and need not hold up the next stage.
    left = [
        each
        for each in scene.runs_of(stage)
        if not (each.attempt.outcome in LOSSES and each.attempt.is_fenced)
    ]
    if left:
        stage.status = Status.CANCELLING if ending is Status.CANCELLED else Status.WINDING_DOWN
    else:
        stage.status, stage.ended_at = ending, scene.now


def _verdict(scene: Scene) -> tuple[Status, Stage | None]:
    """The group is read only if it can make a difference."""
    is_mixed = len({each.ending for each in scene.stages}) > 1
    return order.verdict(scene.stages, scene.group if is_mixed else None)


def _awaiting_deletion(scene: Scene, run: Run) -> str:
    cluster = run.cluster
    if not run.has_own_cluster:
        said = f"Waiting for it to stop on {cluster.name}."
    else:
        said = f"Waiting for {cluster.name} to be gone. {cluster.reason or ''}".strip()
    if cluster.failing_since is None:
        return said
    return f"{said} `jobs cancel {scene.job.number} --force` ends the job without that."


def _quote(scene: Scene, stage: Stage) -> str | None:
    is_plain = len(scene.stages) == 1 or scene.job.cancel_wanted
    return stage.reason if is_plain else stage.reason and f"{stage.name}: {stage.reason}"
