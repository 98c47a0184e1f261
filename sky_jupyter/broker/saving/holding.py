"""A job that has ended on its nodes shows as running until its folders are saved.

Its outcome waits in `held_report`, with the folders that are yet to come. A job that ends without
them keeps that record, which tells that its cluster still has the only copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from node_runtime.wire import JobStatus
from sky_jupyter.broker.saving.contract import Folder
from sky_jupyter.state.models import Job
from sky_jupyter.state.queries import IS_ACTIVE, has_jobs

IS_HELD = IS_ACTIVE & Job.held_report.is_not(None)


def is_held(job: Job) -> bool:
    return job.held_report is not None and not job.status.is_final


def has_only_copy(session: Session, cluster_id: str) -> bool:
    """Whether a log or a folder is nowhere else, so that the cluster must not delete itself."""
    return has_jobs(session, cluster_id, Job.log_is_cut.is_(True) | Job.held_report.is_not(None))


def hold(job: Job, folders: Sequence[Folder]) -> None:
    """Take back the end that the job was just given."""
    essential = {folder.path for folder in folders if folder.is_essential}
    job.held_report = {
        "status": job.status.value,
        "reason": job.reason,
        "exit_code": job.exit_code,
        "ended_at": job.ended_at,
        "unsaved": {folder.path: folder.path in essential for folder in folders},
        "has_lost": False,
    }
    job.status, job.exit_code, job.ended_at = JobStatus.RUNNING, None, None
    job.reason = f"Saving {folders[0].path}."


def unsaved(job: Job) -> list[str]:
    return list(job.held_report["unsaved"]) if job.held_report and is_held(job) else []


def settle(job: Job, path: str, failure: str | None = None) -> None:
    """A folder is saved, or never will be. With the last one, the job ends."""
    if not job.held_report or path not in unsaved(job):
        return
    held: dict[str, Any] = job.held_report | {"unsaved": dict(job.held_report["unsaved"])}
    is_essential = held["unsaved"].pop(path)
    if failure:
        held["has_lost"], loss = True, f"{path} was not saved. {failure}"
        if is_essential and held["status"] == JobStatus.SUCCEEDED:
            held["status"], held["reason"] = JobStatus.FAILED_DRIVER.value, loss
            held["exit_code"] = None
        else:
            add_note(job, loss)
    job.held_report = held
    if not held["unsaved"]:
        job.status, job.reason = JobStatus(held["status"]), held["reason"]
        job.exit_code, job.ended_at = held["exit_code"], held["ended_at"]
        job.held_report = held if held["has_lost"] else None


def give_up(job: Job, why: str) -> None:
    for path in unsaved(job):
        settle(job, path, why)


def call_off(job: Job) -> None:
    """The user will do without, so autodown need not spare the cluster either."""
    give_up(job, "Saving was cancelled, so it is only on the cluster.")
    job.held_report = None


def add_note(job: Job, note: str) -> None:
    if note not in job.notes:
        job.notes = [*job.notes, note]
