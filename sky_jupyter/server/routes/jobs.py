"""The routes for the jobs of clusters, and their logs."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from node_runtime import frames
from sky_jupyter.broker.log_mirror import log_topic
from sky_jupyter.records import JobInfo
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.server.streams import (
    AFTER_OUTPUT_SECONDS,
    HEARTBEAT_SECONDS,
    StreamingHandler,
    job_frame,
    log_frame_head,
)
from sky_jupyter.submission import Submission


@dataclass(frozen=True)
class CancelBody:
    cluster: str
    ids: list[int]


class Jobs(BrokerHandler):
    def get(self) -> None:
        names, only_active = self.get_query_arguments("cluster"), self.flag("active", False)
        jobs = self.broker.listings.jobs
        self.answer(
            self.paged(lambda owner, page: jobs(owner, names, page, only_active=only_active))
        )

    async def post(self) -> None:
        review = self.review()
        self.answer(await self.broker.admission.admit(self.owner, self.body(Submission), review))


class JobsFind(BrokerHandler):
    def get(self) -> None:
        cluster = self.get_query_argument("cluster")
        self.answer(self.broker.listings.find_job(self.owner, cluster, self.number("id")))


class JobsCancel(BrokerHandler):
    def post(self) -> None:
        body = self.body(CancelBody)
        self.answer(self.broker.control.cancel(self.owner, body.cluster, body.ids))


class OneJob(BrokerHandler):
    def get(self, uid: str) -> None:
        self.answer(self.broker.listings.job(self.owner, uid))


class JobCancel(BrokerHandler):
    def post(self, uid: str) -> None:
        self.answer(self.broker.control.cancel_job(self.owner, uid))


class JobSeen(BrokerHandler):
    def post(self, uid: str) -> None:
        self.broker.control.mark_seen(self.owner, uid)
        self.answer({})


class _LogHandler(StreamingHandler):
    async def start_of(self, job: JobInfo) -> int:
        if (tail := self.number("tail")) is None:
            return self.number("offset") or 0
        logs = self.broker.parts.logs
        return await asyncio.to_thread(logs.tail_offset, job.cluster_id, job.id, tail)


class JobLog(_LogHandler):
    async def get(self, uid: str) -> None:
        job = self.broker.listings.job(self.owner, uid)
        offset = await self.start_of(job)
        await self.answer_with_text(self.broker.parts.logs.read(job.cluster_id, job.id, offset))


class JobFollow(_LogHandler):
    async def get(self, uid: str) -> None:
        job = self.broker.listings.job(self.owner, uid)
        wait, offset = self.flag("wait", True), await self.start_of(job)
        self.begin(frames.CONTENT_TYPE)
        self.write(log_frame_head(offset))
        signals = self.broker.parts.database.signals
        shown = None
        with (
            signals.listen(uid) as job_changes,
            signals.listen(uid, log_topic(job.cluster_id, job.id)) as changes,
        ):
            while True:
                # Read before the log: a job is final only once its whole log is here.
                if shown is None or job_changes.take():
                    job = self.broker.listings.job(self.owner, uid)
                if job != shown and not job.status.is_final:
                    await self.send(job_frame(shown := job))
                pieces = self.broker.parts.logs.read(job.cluster_id, job.id, offset)
                before, offset = offset, await self.send_log(offset, pieces)
                if job.status.is_final or not wait:
                    break
                pause = AFTER_OUTPUT_SECONDS if offset > before else HEARTBEAT_SECONDS
                while not await changes.wait(pause):
                    await self.send(log_frame_head(offset))
                    pause = HEARTBEAT_SECONDS
        self.finish_frames(job)


_UID = "([0-9a-f]{32})"

ROUTES: Routes = [
    ("/jobs", Jobs),
    ("/jobs/find", JobsFind),
    ("/jobs/cancel", JobsCancel),
    (f"/jobs/{_UID}", OneJob),
    (f"/jobs/{_UID}/cancel", JobCancel),
    (f"/jobs/{_UID}/seen", JobSeen),
    (f"/jobs/{_UID}/log", JobLog),
    (f"/jobs/{_UID}/follow", JobFollow),
]
