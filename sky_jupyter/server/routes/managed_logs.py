"""What is told of a managed job: its logs, and its timeline."""

from __future__ import annotations

import asyncio

from node_runtime import frames
from sky_jupyter.broker.managed.story_log import StoryLog
from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.server.routes.managed import JOB
from sky_jupyter.server.streams import (
    AFTER_OUTPUT_SECONDS,
    HEARTBEAT_SECONDS,
    StreamingHandler,
    job_frame,
    log_frame_head,
)
from sky_jupyter.timeline_svg import timeline_svg

# Each look costs a few queries, and each turn between stages side by side costs a row.
_BETWEEN_LOOKS_SECONDS = 0.02
_BETWEEN_TURNS_SECONDS = 0.5


class _LogHandler(StreamingHandler):
    async def open_log(self, job: ManagedJobInfo) -> tuple[StoryLog, int]:
        stage, controller = self.get_query_argument("stage", None), self.flag("controller", False)
        log = StoryLog(self.broker.parts, job, stage, controller)
        if (tail := self.number("tail")) is None:
            return log, self.number("offset") or 0
        log.catch_up()
        return log, await log.tail_offset(tail)


class ManagedLog(_LogHandler):
    async def get(self, key: str) -> None:
        log, offset = await self.open_log(self.broker.listings.managed_job(self.owner, key))
        log.catch_up()
        await self.answer_with_text(data for _, data in log.read(offset))


class ManagedFollow(_LogHandler):
    async def get(self, key: str) -> None:
        job = self.broker.listings.managed_job(self.owner, key)
        wait = self.flag("wait", True)
        log, offset = await self.open_log(job)
        self.begin(frames.CONTENT_TYPE)
        self.write(log_frame_head(offset))
        signals = self.broker.parts.database.signals
        shown = None
        with signals.listen(job.uid) as job_changes:
            while True:
                # Read before the log: a job is final only once its whole log is here.
                if job_changes.take() or shown is None:
                    job = self.broker.listings.managed_job(self.owner, job.uid)
                has_turned = log.catch_up()
                blocks = log.read(offset)
                with signals.listen(job.uid, *log.topics) as changes:
                    if job != shown and not job.status.is_final:
                        await self.send(job_frame(shown := job))
                    pause: float = HEARTBEAT_SECONDS
                    for start, data in blocks:
                        offset, pause = await self.send_log(start, [data]), AFTER_OUTPUT_SECONDS
                    if job.status.is_final or not wait:
                        break
                    is_crowded = has_turned and len(log.topics) > 1
                    await asyncio.sleep(
                        _BETWEEN_TURNS_SECONDS if is_crowded else _BETWEEN_LOOKS_SECONDS
                    )
                    while not await changes.wait(pause):
                        await self.send(log_frame_head(offset))
                        pause = HEARTBEAT_SECONDS
        self.finish_frames(job)


class Timeline(BrokerHandler):
    def get(self, key: str) -> None:
        theme = self.theme()
        job = self.broker.listings.managed_job(self.owner, key)
        picture = timeline_svg(job, self.broker.parts.now(), theme)
        self.finish(picture, set_content_type="image/svg+xml")


ROUTES: Routes = [
    (rf"{JOB}/log", ManagedLog),
    (rf"{JOB}/follow", ManagedFollow),
    (rf"{JOB}/timeline\.svg", Timeline),
]
