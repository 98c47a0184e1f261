"""What a job waited for before it ran, and for how long, as far as this display saw it."""

from __future__ import annotations

import time
from dataclasses import dataclass
from html import escape

from sky_jupyter.commands.text import duration, span
from sky_jupyter.records import JobInfo, JobStatus

_WAITS_FOR_CLUSTER = "Waiting for the cluster"
_WAITS_FOR_JOB = ("Waiting for job", "Its files have changed, and wait")
# A job that is older when it is first seen may have been through other steps.
_FRESH_SECONDS = 2


@dataclass
class _Step:
    name: str
    began: float
    ended: float | None = None
    # The job ended in it.
    is_last: bool = False

    @property
    def text(self) -> str:
        if self.ended is None:
            return f"{self.name} {duration(time.time() - self.began)} so far"
        return f"{self.name} {span(self.ended - self.began)}{' (ended here)' * self.is_last}"

    @property
    def kind(self) -> str:
        return "running" if self.ended is None else "cancelled" if self.is_last else "succeeded"


class Steps:
    def __init__(self, job: JobInfo) -> None:
        self._steps: list[_Step] = []
        if name := _step_of(job):
            now = time.time()
            began = min(now, job.submitted_at)
            if now - began > _FRESH_SECONDS and name != "Cluster":
                self._steps.append(_Step("Earlier steps", began, now))
                began = now
            self._steps.append(_Step(name, began))

    def observe(self, job: JobInfo) -> None:
        name, now = _step_of(job), time.time()
        if self._steps and (last := self._steps[-1]).ended is None:
            if last.name == name:
                return
            last.ended = now
            has_run = job.started_at is not None and job.status is not JobStatus.FAILED_SETUP
            last.is_last = job.status.is_final and not has_run
        if name:
            self._steps.append(_Step(name, now))

    def text(self) -> str:
        return " > ".join(step.text for step in self._steps)

    def html(self) -> str:
        items = " ".join(
            f'<span class="sky-status sky-{step.kind}">{escape(step.text)}</span>'
            for step in self._steps
        )
        return f'<div class="sky-steps">{items}</div>' if items else ""


def _step_of(job: JobInfo) -> str | None:
    if job.status is JobStatus.INIT:
        reason = job.reason or ""
        if reason.startswith(_WAITS_FOR_CLUSTER):
            return "Cluster"
        return "Queue" if reason.startswith(_WAITS_FOR_JOB) else "Copying files"
    return {JobStatus.PENDING: "Queue", JobStatus.SETTING_UP: "Setup"}.get(job.status)
