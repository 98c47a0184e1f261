"""The routes for seeing inside: a launch's timeline, and the broker itself."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from sky_jupyter.broker.phases import timeline_of
from sky_jupyter.client.broker_process import read_log
from sky_jupyter.phase_drawing import as_svg
from sky_jupyter.phase_records import TimelineInfo
from sky_jupyter.server import monitoring
from sky_jupyter.server.base import INFO_SETTING, Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.state.models import Job
from sky_jupyter.timeline_svg import THEMES


class Info(BrokerHandler):
    def get(self) -> None:
        person = self.person
        self.answer(replace(self.settings[INFO_SETTING], user=person.name, role=person.role.value))


class _TimelineHandler(BrokerHandler):
    def timeline(self, name: str) -> TimelineInfo:
        parts = self.broker.parts
        job = self.broker.listings.find_job(self.owner, name, self.number("job"))
        with parts.database.read() as session:
            return timeline_of(session, session.get_one(Job, job.uid), parts.now())


class Phases(_TimelineHandler):
    def get(self, name: str) -> None:
        self.answer(self.timeline(name))


class Picture(_TimelineHandler):
    def get(self, name: str) -> None:
        theme = self.theme()
        picture = as_svg(self.timeline(name), THEMES[theme] if theme else "currentColor")
        self.finish(picture, set_content_type="image/svg+xml")


class Metrics(BrokerHandler):
    def get(self) -> None:
        text = monitoring.exposition(self.broker.parts.database)
        self.finish(text, set_content_type=monitoring.CONTENT_TYPE)


class OwnLog(BrokerHandler):
    async def get(self) -> None:
        home, tail = self.broker.parts.home, self.number("tail")
        self.answer({"log": await asyncio.to_thread(read_log, home, tail)})


class Description(BrokerHandler):
    def get(self) -> None:
        from sky_jupyter.server.openapi.document import describe_api

        self.answer(describe_api())


ROUTES: Routes = [
    ("/info", Info),
    ("/clusters/([^/]+)/phases", Phases),
    (r"/clusters/([^/]+)/timeline\.svg", Picture),
    ("/metrics", Metrics),
    ("/log", OwnLog),
    (r"/openapi\.json", Description),
]
