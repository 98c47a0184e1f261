"""Turns changes to jobs and their logs into frames, for each client that follows them."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import time
from collections.abc import Iterator, Mapping

from node_runtime.frames import frame_head
from node_runtime.layout import Layout
from node_runtime.log_reading import read_from
from node_runtime.queue.job import Job
from node_runtime.wire import HEARTBEAT_SECONDS, FeedRequest, JobReport, JobStatus

HEARTBEAT = frame_head({})
# One job's turn, and roughly all that a slow client can make the agent hold.
_TURN_BYTES = 1 << 19
# So that catching up on a long queue does not keep the loop from other work.
_TURNS_A_BATCH = 256


class Follower:
    """Keeps which jobs have news, never the news itself: that is read when the client is ready."""

    def __init__(self, request: FeedRequest, jobs: Mapping[int, Job], layout: Layout) -> None:
        self._request = request
        self._jobs = jobs
        self._layout = layout
        self._offsets = dict(request.offsets)
        self._reported: dict[int, JobReport] = {}
        self._turns: collections.OrderedDict[int, None] = collections.OrderedDict()
        self._woken = asyncio.Event()
        self._is_heartbeat_due = False

    def notice(self, job_id: int) -> None:
        is_followed = job_id > self._request.after or job_id in self._request.offsets
        if is_followed and job_id in self._jobs:
            self._turns[job_id] = None
            self._woken.set()

    def opening(self) -> bytes:
        """Return the first heartbeat, and every report that need not wait for a log."""
        for job_id in self._jobs:
            self.notice(job_id)
        jobs = (self._jobs[job_id] for job_id in self._turns)
        active = (self._news(job) for job in jobs if not job.status.is_final)
        lost = (_lost(job_id) for job_id in self._request.offsets if job_id not in self._jobs)
        return b"".join([HEARTBEAT, *active, *lost])

    async def next_frames(self) -> bytes:
        """Wait for something to send, which after a quiet spell is a heartbeat."""
        self._is_heartbeat_due = False
        timer = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self.interrupt)
        try:
            while not (frames := self._batch()) and not self._is_heartbeat_due:
                await (asyncio.sleep(0) if self._turns else self._woken.wait())
                self._woken.clear()
            return frames or HEARTBEAT
        finally:
            timer.cancel()

    def interrupt(self) -> None:
        self._is_heartbeat_due = True
        self._woken.set()

    def _batch(self) -> bytes:
        parts: list[bytes] = []
        size = 0
        for _ in range(min(len(self._turns), _TURNS_A_BATCH)):
            turn = self._take_turn(self._jobs[self._turns.popitem(last=False)[0]])
            parts += turn
            if (size := size + sum(map(len, turn))) >= _TURN_BYTES:
                break
        return b"".join(parts)

    def _take_turn(self, job: Job) -> list[bytes]:
        parts = [] if job.status.is_final else [self._news(job)]
        offset = self._offsets.get(job.id, 0)
        if data := self._read_log(job.id, offset):
            parts += [frame_head({"job": job.id, "offset": offset}, len(data)), data]
            self._offsets[job.id] = offset + len(data)
        if len(data) == _TURN_BYTES:
            self._turns[job.id] = None
        elif job.status.is_final:
            parts.append(self._news(job))
        return parts

    def _news(self, job: Job) -> bytes:
        report = job.report()
        if self._reported.get(job.id) == report:
            return b""
        self._reported[job.id] = report
        return frame_head({"report": vars(report)})

    def _read_log(self, job_id: int, offset: int) -> bytes:
        return read_from(self._layout.log(job_id), offset, _TURN_BYTES)


def _lost(job_id: int) -> bytes:
    """The client was told of this job before, and would otherwise wait on it for ever."""
    reason = "The node has no record of this job: its files were deleted, or it lost power."
    report = JobReport(job_id, JobStatus.FAILED_DRIVER, reason, ended_at=time.time())
    return frame_head({"report": vars(report)})


class Followers:
    def __init__(self) -> None:
        self._followers: set[Follower] = set()

    def notice(self, job_id: int) -> None:
        for follower in self._followers:
            follower.notice(job_id)

    @contextlib.contextmanager
    def including(self, follower: Follower) -> Iterator[None]:
        self._followers.add(follower)
        try:
            yield
        finally:
            self._followers.discard(follower)
