"""A stand-in for the SDK's `Job`, for streams that a real broker cannot be made to give on cue."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from node_runtime.wire import JobStatus
from sky_jupyter.client import Job, Reconnecting
from sky_jupyter.errors import BrokerUnavailable
from sky_jupyter.notebook.display import show_live, upload_progress, watch_job
from sky_jupyter.records import JobInfo, Notice

__all__ = [
    "BrokerUnavailable",
    "Notice",
    "Reconnecting",
    "ScriptedJob",
    "show_live",
    "silent_until",
    "upload_progress",
    "watch_job",
]


def silent_until(name: str) -> Callable[[], None]:
    """A step that yields nothing, not even a heartbeat, until the test makes the file `name`."""

    def wait() -> None:
        while not Path(name).exists():
            time.sleep(0.01)

    return wait


class ScriptedJob(Job):
    """A step is a dict of changes to the job, a function to call, an error, or an item to yield."""

    def __init__(self, steps: Iterable[object], notices: Iterable[Notice] = (), **fields) -> None:
        now = time.time()
        info = JobInfo(7, "uid", None, JobStatus.RUNNING, "train", "id", "me", "", now, now)
        self.info = dataclasses.replace(info, **fields)
        self.notices = list(notices)
        self.steps = steps
        self.ending: dict[str, object] = {"status": JobStatus.SUCCEEDED, "exit_code": 0}
        self.seen = False
        self.cancel_error: Exception | None = None

    def follow(self, *, tail: int | None = None, wait: bool = True, **_) -> Iterator[object]:
        for step in self.steps:
            if isinstance(step, Exception):
                raise step
            if callable(step):
                step()
            else:
                yield self._change(step) if isinstance(step, dict) else step
        if wait and not self.info.status.is_final:
            yield self._change(self.ending)

    def refresh(self) -> JobInfo:
        return self.info

    def cancel(self) -> None:
        if self.cancel_error:
            raise self.cancel_error
        self.ending = {"status": JobStatus.CANCELLED}
        Path("cancelled").touch()

    def mark_seen(self) -> None:
        self.seen = True

    def _change(self, changes: dict[str, object]) -> JobInfo:
        status = JobStatus(changes.get("status", self.info.status))
        ended_at = time.time() if status.is_final else None
        changes = {**changes, "status": status, "ended_at": ended_at}
        self.info = dataclasses.replace(self.info, **changes)
        return self.info
