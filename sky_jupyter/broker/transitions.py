"""The changes of state that several callers make, each inside the caller's transaction."""

from __future__ import annotations

from sqlalchemy.orm import Session

from node_runtime.wire import JobReport, JobStatus
from sky_jupyter.broker import phases
from sky_jupyter.broker.bill.usage import end_usage
from sky_jupyter.broker.saving import holding
from sky_jupyter.phase_records import Phase
from sky_jupyter.records import ClusterStatus
from sky_jupyter.state.describing import describe_attempt
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.queries import IS_ACTIVE, has_jobs, jobs_of
from sky_jupyter.state.vault import discard_secret

TIMED_OUT = "It was not up within provision.timeout_seconds."
_WAITING = "Waiting for the cluster."
_UNREAD = "Its cluster stopped before its result was collected. `start {name}` collects it."


def apply_report(session: Session, job: Job, report: JobReport, now: float) -> None:
    if report.status is JobStatus.RUNNING and job.running_at is None:
        job.running_at = now
    if report.status is JobStatus.SETTING_UP and job.status is not report.status:
        phases.mark(session, job.id, Phase.SETUP, now)
    # When we asked for the end, we know the reason better than the node does.
    ended_by_itself = report.status.is_final and report.status is not JobStatus.CANCELLED
    is_lost = _is_lost(job)
    if ended_by_itself or not job.cancel_wanted:
        job.reason = report.reason
    job.status = report.status
    if is_lost and report.status in (JobStatus.CANCELLED, JobStatus.FAILED_DRIVER):
        job.status, job.reason = JobStatus.FAILED_DRIVER, job.cluster.end_reason
    job.notes = [*job.notes, *(note for note in report.notes if note not in job.notes)]
    job.exit_code, job.cause = report.exit_code, report.cause or job.cause
    job.failed_rank, job.failure_tail = report.failed_rank, report.failure_tail
    job.started_at = report.started_at or job.started_at
    job.ended_at = report.ended_at
    if report.status is not JobStatus.INIT:
        _discard_spec(session, job)


def end_job(session: Session, job: Job, status: JobStatus, reason: str | None, now: float) -> None:
    """For a job that is known not to be running."""
    if holding.is_held(job):
        holding.give_up(job, reason or "Its cluster has ended.")
        phases.end_saving(session, job, now)
    elif not job.status.is_final:
        job.status, job.reason, job.ended_at = status, reason, now
        _discard_spec(session, job)


def want_cancel(session: Session, job: Job, reason: str | None, now: float) -> None:
    """Only the user's own cancellation, which has no `reason`, cuts the saving of folders short."""
    if holding.is_held(job):
        if reason is None:
            holding.call_off(job)
            phases.end_saving(session, job, now)
    elif not job.released:
        end_job(session, job, JobStatus.CANCELLED, reason, now)
    elif not job.status.is_final and not job.cancel_wanted:
        job.cancel_wanted, job.reason = True, reason


def end_released_jobs(session: Session, cluster: Cluster, reason: str, now: float) -> None:
    """For when the provider has confirmed that the nodes no longer run."""
    for job in jobs_of(session, cluster.id, IS_ACTIVE, Job.released.is_(True)):
        if job.cancel_wanted and not job.held_report:
            status = JobStatus.FAILED_DRIVER if _is_lost(job) else JobStatus.CANCELLED
            end_job(session, job, status, job.reason, now)
        else:
            end_job(session, job, JobStatus.FAILED_DRIVER, reason, now)


def end_stopped_jobs(session: Session, cluster: Cluster, now: float) -> None:
    """As above, but a job may have ended well unheard, and then the disk has its result."""
    if not (cluster.unread or has_jobs(session, cluster.id, holding.IS_HELD)):
        end_released_jobs(session, cluster, "Its cluster stopped.", now)
        return
    cluster.unread = True
    for job in jobs_of(session, cluster.id, IS_ACTIVE, Job.released.is_(True)):
        if job.cancel_wanted and not job.held_report:
            end_job(session, job, JobStatus.CANCELLED, job.reason, now)
        elif job.status is JobStatus.INIT:
            # Handing it over again is harmless, if it did arrive.
            job.released = False
        elif job.session_name and not job.held_report:
            end_job(session, job, JobStatus.CANCELLED, "Its cluster stopped.", now)
        else:
            job.reason = _UNREAD.format(name=cluster.name)


def fail_unreleased_jobs(session: Session, cluster: Cluster, reason: str, now: float) -> None:
    for job in jobs_of(session, cluster.id, IS_ACTIVE, Job.released.is_(False)):
        end_job(session, job, JobStatus.FAILED_DRIVER, reason, now)


def waiting_for(cluster: Cluster) -> str | None:
    """The reason to give a job that cannot go to its cluster yet."""
    if cluster.status is ClusterStatus.UP:
        return None
    return f"{_WAITING} {cluster.reason or ''}".strip()


def is_new(cluster: Cluster) -> bool:
    """Whether it has never been up or stopped, so that nobody can have put anything on it."""
    return not (cluster.used or cluster.restarting or cluster.node_ips)


def want_up(cluster: Cluster, deadline: float) -> None:
    if cluster.status is ClusterStatus.STOPPED:
        cluster.restarting = True
    if cluster.target is not Target.UP:
        cluster.target, cluster.status, cluster.reason = Target.UP, ClusterStatus.INIT, "Starting."
    if cluster.status is not ClusterStatus.UP:
        cluster.up_deadline = deadline


def mark_up(session: Session, cluster: Cluster) -> None:
    if cluster.status is ClusterStatus.UP:
        return
    cluster.status, cluster.reason, cluster.failing_since = ClusterStatus.UP, None, None
    cluster.up_deadline, cluster.restarting, cluster.autostopped = None, False, None
    cluster.fallbacks, cluster.attempts, cluster.troubled_since = [], [], {}
    cluster.retry, cluster.paused_until, cluster.unread = None, None, False
    for job in jobs_of(session, cluster.id, IS_ACTIVE):
        job.released = not job.is_withheld
        if job.reason and job.reason.startswith(_WAITING):
            job.reason = None


def want_end(
    session: Session, cluster: Cluster, target: Target, now: float, because: str | None = None
) -> None:
    """Ask for the cluster to be stopped or deleted, which cancels its jobs."""
    if cluster.target is target:
        return
    stopping, cluster.failing_since = target is Target.STOPPED, None
    cluster.target, cluster.status, cluster.up_deadline = target, ClusterStatus.INIT, None
    cluster.reason, cluster.end_reason = "Stopping." if stopping else "Being deleted.", because
    reason = f"Its cluster was {'stopped' if stopping else 'taken down'}."
    cluster.retry, cluster.paused_until = None, None
    for job in jobs_of(session, cluster.id, IS_ACTIVE):
        if not (stopping and cluster.unread and job.released):
            want_cancel(session, job, reason, now)
    phases.enter(session, cluster, Phase.WAIT, now)


def call_off_launch(session: Session, cluster: Cluster, now: float) -> None:
    """After a cancellation: nobody waits any longer for a machine to be found."""
    is_sought = cluster.up_deadline is not None and (is_new(cluster) or cluster.retry)
    if is_sought and not has_jobs(session, cluster.id, IS_ACTIVE):
        target = Target.DOWN if is_new(cluster) else Target.STOPPED
        want_end(session, cluster, target, now, because="Its launch was cancelled.")


def hold_up(session: Session, cluster: Cluster, reason: str, now: float, *, is_final: bool) -> None:
    """Show why the cluster is not at its target, and give up on a start that cannot succeed."""
    cluster.status, cluster.reason = ClusterStatus.INIT, reason
    if cluster.up_deadline is not None and (is_final or now > cluster.up_deadline):
        timed_out = "" if is_final else f"{TIMED_OUT} "
        give_up(session, cluster, timed_out + reason, now)
        return
    for job in jobs_of(session, cluster.id, IS_ACTIVE, Job.cancel_wanted.is_(False)):
        job.reason = waiting_for(cluster)


def give_up(session: Session, cluster: Cluster, reason: str, now: float) -> None:
    """Undo a launch or a start. Nothing that may hold a user's data, or run a job, is touched."""
    if cluster.attempts and not cluster.used:
        reason = _with_attempts(cluster, reason)
    fail_unreleased_jobs(session, cluster, reason, now)
    cluster.up_deadline, cluster.pending_ports, cluster.reason = None, [], reason
    cluster.retry, cluster.paused_until = None, None
    if cluster.restarting:
        want_end(session, cluster, Target.STOPPED, now, because=reason)
    elif not cluster.used:
        want_end(session, cluster, Target.DOWN, now, because=reason)


def _with_attempts(cluster: Cluster, reason: str) -> str:
    last = reason if cluster.leaving else f"{describe_attempt(cluster)}: {reason}"
    lines = "".join(f"\n- {each}" for each in (*cluster.attempts, last))
    return f"It came up in none of the places that were tried:{lines}"


def forget_cluster(session: Session, cluster: Cluster, reason: str | None, now: float) -> None:
    lost = f"Its cluster is gone. {reason or ''}".strip()
    end_released_jobs(session, cluster, lost, now)
    fail_unreleased_jobs(session, cluster, lost, now)
    end_usage(session, cluster, now)
    discard_hooks(session, cluster)
    cluster.target, cluster.status = Target.DOWN, ClusterStatus.DELETED
    cluster.reason, cluster.trees = reason, {}
    cluster.live_name, cluster.deleted_at, cluster.observed_at = None, now, now


def discard_hooks(session: Session, cluster: Cluster) -> None:
    if cluster.hooks_id:
        discard_secret(session, cluster.hooks_id)
        cluster.hooks_id = None


def _is_lost(job: Job) -> bool:
    """Whether we asked for its end only because its cluster had lost a node."""
    return job.cancel_wanted and bool(job.cluster.trouble) and job.reason == job.cluster.end_reason


def _discard_spec(session: Session, job: Job) -> None:
    if job.spec_id:
        discard_secret(session, job.spec_id)
        job.spec_id, job.trees = None, {}
