"""The broker tells a head of its workers, and the head has them run steps."""

from __future__ import annotations

import json
import typing

from node_runtime.agent.handler import Handler, parse
from node_runtime.cluster.messages import JobIds, Order, Roster
from node_runtime.errors import AgentRefused
from node_runtime.queue.admission import check_spec
from node_runtime.steps.step import Step, StepKind
from node_runtime.wire import to_json


class RosterHandler(Handler):
    def post(self) -> None:
        self.require_head()
        roster = parse(Roster, self.take_body())
        if not all(isinstance(each.node, int) and each.node > 0 for each in roster.workers):
            raise AgentRefused(400, "Workers are numbered from 1.")
        self.parts.crew.learn(roster)


class WorkerHandler(Handler):
    def prepare(self) -> None:
        super().prepare()
        if self.parts.config.head_id is None:
            raise AgentRefused(409, "This node is a head, whose steps come from its own queue.")

    def take_order(self) -> Order:
        order = parse(Order, self.take_body())
        _check_ids([order.job_id])
        if order.kind not in typing.get_args(StepKind):
            raise AgentRefused(400, "A step is `setup` or `run`.")
        if order.step and (order.step.job.id, order.step.kind) != (order.job_id, order.kind):
            raise AgentRefused(400, "The order and its step do not match.")
        return order


class PrepareHandler(WorkerHandler):
    async def post(self) -> None:
        step = parse(Step, self.take_body())
        check_spec(step.job)
        self.answer(await self.parts.host.prepare(step))


class FollowHandler(WorkerHandler):
    async def post(self) -> None:
        progress, data = await self.parts.host.follow(self.take_order())
        self.set_header("Content-Type", "application/octet-stream")
        self.write(json.dumps(to_json(progress)).encode() + b"\n" + data)


class EndHandler(WorkerHandler):
    async def post(self) -> None:
        self.write(json.dumps(await self.parts.host.end(self.take_order())))


class ReleaseHandler(WorkerHandler):
    async def post(self) -> None:
        over = parse(JobIds, self.take_body()).ids
        _check_ids(over)
        self.answer(JobIds(await self.parts.host.release(over)))


def _check_ids(job_ids: list[int]) -> None:
    if not all(isinstance(each, int) and each > 0 for each in job_ids):
        raise AgentRefused(400, "A job's id must be a whole number from 1.")


ROUTES: dict[str, type[Handler]] = {
    "/v1/workers": RosterHandler,
    "/v1/steps/prepare": PrepareHandler,
    "/v1/steps/follow": FollowHandler,
    "/v1/steps/end": EndHandler,
    "/v1/steps/release": ReleaseHandler,
}
