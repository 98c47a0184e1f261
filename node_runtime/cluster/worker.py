"""A worker, as its head sees it. It offers what a `StepHost` does, across the network."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable

from node_runtime.client import AgentClient
from node_runtime.cluster.messages import JobIds, Order, Prepared, Progress, WorkerAddress
from node_runtime.errors import AgentError
from node_runtime.steps.step import Step
from node_runtime.streams import SocketStream
from node_runtime.wire import Identity, from_json, to_json

logger = logging.getLogger(__name__)

_ANSWER_SECONDS = 5
# Preparing a node, or ending stubborn processes. Whoever waits for these watches `answers`.
_SLOW_ANSWER_SECONDS = 120
_IDLE_CHECK_SECONDS = 10
_RETRY_SECONDS = 1


class Worker:
    def __init__(
        self,
        address: WorkerAddress,
        identity: Identity,
        is_over: Callable[[int], bool],
        on_ready: Callable[[], None],
    ) -> None:
        self.address = address
        self.client = AgentClient(
            self._dial, address.node_id, identity, timeout_seconds=_ANSWER_SECONDS
        )
        # It answers, and runs nothing of a job that ended while it was away.
        self.is_ready = False
        # Counted, so that a head which was itself asleep does not take that for silence.
        self.answers = 0
        self._is_over = is_over
        self._on_ready = on_ready
        self._woken = asyncio.Event()
        self._watcher = asyncio.create_task(self._watch())

    def check_soon(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._watcher.cancel()
        self.client.close()

    async def prepare(self, step: Step) -> Prepared:
        if not self.is_ready:
            await self._settle()
        answer = await self._post("prepare", step, _SLOW_ANSWER_SECONDS)
        return from_json(Prepared, json.loads(answer))

    async def follow(self, order: Order) -> tuple[Progress, bytes]:
        answer = await self._post("follow", order, order.wait_seconds + _ANSWER_SECONDS)
        head, _, data = answer.partition(b"\n")
        return from_json(Progress, json.loads(head)), data

    async def end(self, order: Order) -> list[int]:
        survivors: list[int] = json.loads(await self._post("end", order, _SLOW_ANSWER_SECONDS))
        return survivors

    async def _watch(self) -> None:
        while True:
            self._woken.clear()
            try:
                await self._settle()
            except AgentError as error:
                if self.is_ready:
                    logger.warning("%s", error)
                self.is_ready = False
            pause = _IDLE_CHECK_SECONDS if self.is_ready else _RETRY_SECONDS
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._woken.wait(), pause)

    async def _settle(self) -> None:
        """Have it end and forget whatever it holds of jobs that are over."""
        over: list[int] = []
        while True:
            answer = await self._post("release", JobIds(over), _ANSWER_SECONDS * (4 if over else 1))
            held = from_json(JobIds, json.loads(answer)).ids
            if not (over := [each for each in held if self._is_over(each) and each not in over]):
                break
        if not self.is_ready:
            self.is_ready = True
            self._on_ready()

    async def _post(self, route: str, request: object, timeout_seconds: float) -> bytes:
        body = json.dumps(to_json(request)).encode()
        path = f"/v1/steps/{route}"
        answer = await self.client.call("POST", path, body, timeout_seconds=timeout_seconds)
        self.answers += 1
        return answer

    async def _dial(self) -> SocketStream:
        if not self.address.port:
            raise ConnectionError("the broker has not been able to start it")
        return await SocketStream.open(self.address.host, self.address.port)
