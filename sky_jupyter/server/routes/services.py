"""The routes for services."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from node_runtime import frames
from sky_jupyter.errors import NotFound, Run, UsageError
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler, is_whole_number
from sky_jupyter.server.routes.clusters import DownBody
from sky_jupyter.server.streams import HEARTBEAT_SECONDS, StreamingHandler, log_frame_head
from sky_jupyter.service_records import OwnCertificate, ServiceSubmission
from sky_jupyter.state.service_models import Service


@dataclass(frozen=True)
class PurgeBody:
    purge: bool = False


@dataclass(frozen=True)
class RollbackBody:
    token: str
    version: int | None = None
    mode: str | None = None


@dataclass(frozen=True)
class RotateBody:
    token: str
    grace_seconds: float = 0


@dataclass(frozen=True)
class ShareBody:
    seconds: float


class Services(BrokerHandler):
    def get(self) -> None:
        names = self.get_query_arguments("name")
        found = self.listed(lambda owner: self.broker.listings.services(owner, names))
        self.answer(self.page.of(found, lambda each: each.id))

    async def post(self) -> None:
        submission = self.body(ServiceSubmission)
        self.answer(await self.broker.services.admission.admit(self.owner, submission))


class ServicesDown(BrokerHandler):
    def post(self) -> None:
        body = self.body(DownBody)
        self.answer(self.broker.services.control.down(self.owner, body.names, purge=body.purge))


class ReplicaDown(BrokerHandler):
    def post(self, name: str, number: str) -> None:
        control, purge = self.broker.services.control, self.body(PurgeBody).purge
        self.answer(control.down_replica(self.owner, name, int(number), purge=purge))


class Rollback(BrokerHandler):
    async def post(self, name: str) -> None:
        admission, body = self.broker.services.admission, self.body(RollbackBody)
        await admission.approve_rollback(self.owner, name, body.token, body.version)
        self.answer(admission.roll_back(self.owner, name, body.token, body.version, body.mode))


class Credentials(BrokerHandler):
    def get(self, name: str) -> None:
        self.answer(self.broker.services.control.credentials(self.owner, name))


class Rotate(BrokerHandler):
    async def post(self, name: str) -> None:
        control, body = self.broker.services.control, self.body(RotateBody)
        self.answer(await control.rotate(self.owner, name, body.token, body.grace_seconds))


class Share(BrokerHandler):
    def post(self, name: str) -> None:
        seconds = self.body(ShareBody).seconds
        self.answer(self.broker.services.control.share(self.owner, name, seconds))


class Certificate(BrokerHandler):
    async def post(self, name: str) -> None:
        own = self.body(OwnCertificate)
        self.answer(await self.broker.services.control.set_certificate(self.owner, name, own))


class Traffic(BrokerHandler):
    async def get(self, name: str) -> None:
        self.answer(await self.broker.services.control.traffic(self.owner, name, self.since()))


class Log(StreamingHandler):
    async def get(self, name: str) -> None:
        service = self.broker.services.control.latest(self.owner, name)
        source, wait = self.get_query_argument("source"), self.flag("wait", True)
        if source == "balancer":
            await self._from_gateway(service, wait)
        elif source == "controller":
            await self._from_here(service, None, wait)
        elif is_whole_number(source):
            await self._from_here(service, int(source), wait)
        else:
            raise UsageError(f"source must be controller, balancer or a replica's id: {source!r}.")
        self.finish_frames()

    async def _from_here(self, service: Service, replica: int | None, wait: bool) -> None:
        control, signals = self.broker.services.control, self.broker.parts.database.signals
        view, offset = control.log_view(service.id, replica), self.number("offset") or 0
        if (tail := self.number("tail")) is not None:
            offset = await asyncio.to_thread(view.tail_offset, tail)
        self.begin(frames.CONTENT_TYPE)
        with signals.listen(service.id, view.topic) as changes:
            while True:
                await self.send(log_frame_head(offset))
                view = control.log_view(service.id, replica)
                offset = await self.send_log(offset, view.read(offset))
                if view.is_whole or not wait:
                    return
                await changes.wait(HEARTBEAT_SECONDS)

    async def _from_gateway(self, service: Service, wait: bool) -> None:
        control, tail = self.broker.services.control, self.number("tail")
        offset = None if tail is not None else self.number("offset") or 0
        if (found := await control.balancer_log(service.id, offset, tail, 0)) is None:
            raise NotFound(
                f"The load balancer's log went with service {service.name!r}.",
                fix=Run("serve", "logs", service.name, "--controller"),
            )
        self.begin(frames.CONTENT_TYPE)
        while found is not None:
            start, data = found
            await self.send(log_frame_head(start, len(data)), data)
            if not (wait or data):
                return
            seconds = HEARTBEAT_SECONDS if wait else 0
            found = await control.balancer_log(service.id, start + len(data), None, seconds)


_NAME = "([^/]+)"

ROUTES: Routes = [
    ("/services", Services),
    ("/services/down", ServicesDown),
    (f"/services/{_NAME}/replicas/([0-9]{{1,18}})/down", ReplicaDown),
    (f"/services/{_NAME}/rollback", Rollback),
    (f"/services/{_NAME}/credentials", Credentials),
    (f"/services/{_NAME}/rotate", Rotate),
    (f"/services/{_NAME}/share", Share),
    (f"/services/{_NAME}/certificate", Certificate),
    (f"/services/{_NAME}/traffic", Traffic),
    (f"/services/{_NAME}/log", Log),
]
