"""The agent's HTTP API. Every request may be repeated."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
from dataclasses import dataclass
from types import TracebackType
from typing import Any, TypeVar

from tornado import web
from tornado.iostream import StreamClosedError

from node_runtime import __version__, frames, wire
from node_runtime.agent.feed import Follower, Followers
from node_runtime.agent.transfers import Transfers
from node_runtime.errors import DISK_FULL_ERRNOS, AgentRefused
from node_runtime.layout import Layout
from node_runtime.queue.scheduler import Scheduler

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Parts:
    node_id: str
    layout: Layout
    scheduler: Scheduler
    followers: Followers
    transfers: Transfers


def application(parts: Parts) -> web.Application:
    routes = {
        "/v1/info": InfoHandler,
        "/v1/jobs": SubmitHandler,
        "/v1/jobs/([1-9][0-9]{0,18})/cancel": CancelHandler,
        "/v1/quiesce": QuiesceHandler,
        "/v1/feed": FeedHandler,
        "/v1/files/(plan|chunks|apply)": FilesHandler,
        ".*": UnknownHandler,
    }
    return web.Application(
        [(path, handler, {"parts": parts}) for path, handler in routes.items()],
        log_function=lambda handler: None,
    )


# Streamed, so that the caller is checked before a body is taken in.
@web.stream_request_body
class Handler(web.RequestHandler):
    def initialize(self, parts: Parts) -> None:
        self.parts = parts
        self._received: list[bytes] = []

    def prepare(self) -> None:
        certificate = self.request.get_ssl_certificate()
        names = certificate.get("subjectAltName", ()) if isinstance(certificate, dict) else ()
        if ("DNS", wire.BROKER_NAME) not in names:
            raise AgentRefused(403, "This agent obeys only its broker.")

    def data_received(self, chunk: bytes) -> None:
        self._received.append(chunk)

    def take_body(self) -> bytes:
        received, self._received = self._received, []
        return b"".join(received)

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(json.dumps(wire.to_json(value)))

    def compute_etag(self) -> None:
        return None

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        refusal = _as_refusal(kwargs["exc_info"][1], self.parts.node_id)
        self.set_status(refusal.status)
        self.finish({"message": refusal.message})

    def log_exception(
        self,
        typ: type[BaseException] | None,
        value: BaseException | None,
        tb: TracebackType | None,
    ) -> None:
        if not isinstance(value, AgentRefused | web.HTTPError):
            logger.error("%s failed", self.request.path, exc_info=value)


class InfoHandler(Handler):
    def get(self) -> None:
        unfinished = sum(not job.status.is_final for job in self.parts.scheduler.jobs.values())
        node_id = self.parts.node_id
        self.answer(wire.AgentInfo(node_id, __version__, wire.API_VERSION, os.getpid(), unfinished))


class SubmitHandler(Handler):
    def post(self) -> None:
        body = self.take_body()
        # An earlier job may have emptied the home.
        self.parts.layout.create()
        self.answer(self.parts.scheduler.submit(_parse(wire.JobSpec, body), body).report())


class CancelHandler(Handler):
    def post(self, job_id: str) -> None:
        self.answer(self.parts.scheduler.cancel(int(job_id)).report())


class QuiesceHandler(Handler):
    async def post(self) -> None:
        await self.parts.scheduler.quiesce()


class FilesHandler(Handler):
    async def post(self, operation: str) -> None:
        self.set_header("Content-Type", "application/octet-stream")
        self.write(await self.parts.transfers.perform(operation, self.take_body()))


class FeedHandler(Handler):
    _follower: Follower | None = None

    async def post(self) -> None:
        request = _parse(wire.FeedRequest, self.take_body())
        if not all(
            isinstance(n, int) and n >= 0 for n in (request.after, *request.offsets.values())
        ):
            raise AgentRefused(400, "A feed's offsets and `after` must be whole numbers from 0.")
        follower = self._follower = Follower(request, self.parts.scheduler.jobs, self.parts.layout)
        self.set_header("Content-Type", frames.CONTENT_TYPE)
        with self.parts.followers.including(follower), contextlib.suppress(StreamClosedError):
            self.write(follower.opening())
            while True:
                await self.flush()
                # A client that keeps up never makes the flush wait.
                await asyncio.sleep(0)
                if self._follower is None:
                    return
                self.write(await follower.next_frames())

    def on_connection_close(self) -> None:
        super().on_connection_close()
        if self._follower is not None:
            self._follower.interrupt()
            self._follower = None


class UnknownHandler(Handler):
    def get(self) -> None:
        raise AgentRefused(404, f"Agent {__version__} has no {self.request.path}.")

    post = put = delete = get  # type: ignore[assignment]


def _parse(kind: type[T], body: bytes) -> T:
    try:
        return wire.from_json(kind, json.loads(body))
    except (ValueError, TypeError, AttributeError, RecursionError):
        # The cause could quote the body, which may hold secrets.
        raise AgentRefused(400, f"The request is not a {kind.__name__} in JSON.") from None


def _as_refusal(error: BaseException, node_id: str) -> AgentRefused:
    if isinstance(error, AgentRefused):
        return error
    if isinstance(error, web.HTTPError):
        return AgentRefused(error.status_code, str(error))
    if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
        return AgentRefused(507, f"The disk of node {node_id} is full.")
    return AgentRefused(500, f"The agent of node {node_id} failed: {error!r}")
