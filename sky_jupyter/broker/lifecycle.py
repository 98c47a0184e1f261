"""Keeps a head's autostop policy as recorded, and records its countdown and its hooks' output."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable

from sqlalchemy import select
from sqlalchemy.orm import Session

from node_runtime.client import AgentClient
from node_runtime.lifecycle.messages import (
    BUDGET_HOOK_SECONDS,
    LONG_POLL_SECONDS,
    Answer,
    Policy,
    Question,
    State,
)
from node_runtime.wire import from_json, to_json
from sky_jupyter.broker import preemption
from sky_jupyter.broker.autostop import is_autodown, stop_saves
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.racing import first_of, until_row
from sky_jupyter.broker.saving.holding import has_only_copy
from sky_jupyter.providers import Capability, Node, NodeState, Provider
from sky_jupyter.records import ClusterStatus
from sky_jupyter.state.models import Cluster, Job, Secret, Target
from sky_jupyter.state.queries import IS_ACTIVE, cluster_by_id, has_jobs, jobs_of
from sky_jupyter.state.signals import Waiter

# Lets a hook's timeout, and the ending of its processes, pass before we give up on the node.
_HOOK_SLACK_SECONDS = 60
_ENDING_REASONS = {
    "stop": "It was idle, and is stopping itself.",
    "down": "It was idle, and is deleting itself.",
}
_OVER_BUDGET = "Its share of the budget is used up, and it is ending."


def has_last_words(session: Session, cluster: Cluster) -> bool:
    """Whether a cluster that is about to end is worth connecting to first."""
    has_policy = cluster.used and bool(cluster.hooks_id or cluster.autostop)
    return has_policy or has_jobs(session, cluster.id, IS_ACTIVE, Job.released.is_(True))


def hook_seconds(parts: Parts, session: Session, cluster: Cluster) -> float:
    """How long the hooks for the cluster's target may take, or 0 if none is to run."""
    # One that was started only for its results has run them already.
    if cluster.purge or not cluster.used or cluster.fetching_job == cluster.last_job_number:
        return 0
    hooks = _policy(parts, session, cluster).hooks
    seconds = sum(hook.timeout_seconds for hook in hooks if _event(cluster) in hook.events)
    if seconds and cluster.budget_until is not None:
        left = cluster.budget_until + BUDGET_HOOK_SECONDS - parts.now()
        seconds = min(seconds, max(left, 0))
    return seconds and seconds + _HOOK_SLACK_SECONDS


def can_reach(provider: Provider, node: Node) -> bool:
    is_readable = Capability.SHARED_HOST in provider.capabilities
    return node.state is NodeState.RUNNING or (node.state is NodeState.STOPPED and is_readable)


class LifecycleSync:
    def __init__(
        self,
        parts: Parts,
        cluster_id: str,
        head: AgentClient,
        wake_cluster: Callable[[str], None] | None = None,
    ) -> None:
        self._wake_cluster = wake_cluster
        self._parts = parts
        self._cluster_id = cluster_id
        self._head = head
        self._nudges = Waiter()
        self.known: State | None = None
        self._awaited_job: str | None = None

    def nudge(self) -> None:
        self._nudges.wake()

    async def run(self) -> None:
        while True:
            if (question := self._question()) is None:
                await self._nudges.wait()
                continue
            body = json.dumps(to_json(question)).encode()
            asking = self._ask("", body, 2 * LONG_POLL_SECONDS)
            await first_of(asking, self._until_outdated(question))

    async def run_hooks(self, target: Target) -> None:
        """Return when they have run, or when the cluster is to be purged."""
        with self._parts.database.write() as session:
            cluster = session.get_one(Cluster, self._cluster_id)
            seconds = hook_seconds(self._parts, session, cluster)
            if cluster.target is not target or not seconds:
                return
            question = Question(policy=_policy(self._parts, session, cluster))
            cluster.reason = f"Running its {_event(cluster)} hooks. `down --purge` skips them."
        await self._ask("", json.dumps(to_json(question)).encode(), None)
        purged = until_row(self._parts, Cluster, self._cluster_id, lambda row: row.purge)
        await first_of(self._ask(f"/hooks/{_event(cluster)}", b"", seconds), purged)

    async def ask_once(self) -> int:
        """Record the head's state, and return the highest job id that it knows."""
        return (await self._ask("", b"{}", None)).last_job

    async def _ask(self, route: str, body: bytes, timeout_seconds: float | None) -> Answer:
        path = f"/v1/lifecycle{route}"
        text = await self._head.call("POST", path, body, timeout_seconds=timeout_seconds)
        answer = from_json(Answer, json.loads(text))
        self._record(answer)
        return answer

    async def _until_outdated(self, asked: Question) -> None:
        while True:
            # Only autodown needs to hear, promptly, that results have arrived here.
            if self._awaited_job:
                ended = until_row(
                    self._parts, Job, self._awaited_job, lambda it: it.status.is_final
                )
                await first_of(self._nudges.wait(), ended)
            else:
                await self._nudges.wait()
            if self._question() != asked:
                return

    def _question(self) -> Question | None:
        """None for a cluster that has never had autostop or hooks."""
        with self._parts.database.read() as session:
            cluster = cluster_by_id(session, self._cluster_id)
            if not cluster.policy_version:
                return None
            is_told = self.known is not None and self.known.version == cluster.policy_version
            deletes = is_autodown(cluster)
            first_active, job_id = _first_active(session, cluster) if deletes else (0, None)
            self._awaited_job = job_id
            collected = first_active - 1 if first_active else cluster.last_job_number
            if deletes and has_only_copy(session, cluster.id):
                collected = 0
            return Question(
                known=self.known if is_told else None,
                policy=None if is_told else _policy(self._parts, session, cluster),
                collected_through=collected if deletes else 0,
            )

    def _record(self, answer: Answer) -> None:
        state = answer.state
        if state == self.known:
            return
        with self._parts.database.write() as session:
            cluster = session.get_one(Cluster, self._cluster_id)
            # An older agent takes the version, and drops the deadline that came with it.
            if cluster.budget_until is None or state.budget_until is not None:
                cluster.told_policy_version = state.version
            # The node's clock may be anywhere.
            cluster.autostop_at = state.ends_at and self._parts.now() + state.ends_at - answer.now
            if cluster.status is ClusterStatus.UP and state.ending != cluster.autostopped:
                reason = (
                    _OVER_BUDGET
                    if state.is_over_budget
                    else _ENDING_REASONS.get(state.ending or "")
                )
                cluster.reason = state.ending and reason
            cluster.autostopped = state.ending
            cluster.hook_log = state.hook_log or cluster.hook_log
            if state.has_notice:
                preemption.record(session, cluster, preemption.FROM_THE_NODE, self._parts.now())
            if cluster.offer.get("ends_itself"):
                _note_trouble(session, cluster, state.trouble)
        self.known = state
        if self._wake_cluster and (
            state.is_due or state.has_notice or cluster.fetching_job is not None
        ):
            self._wake_cluster(self._cluster_id)


def _first_active(session: Session, cluster: Cluster) -> tuple[int, str | None]:
    active = select(Job.number, Job.id).where(Job.cluster_id == cluster.id, IS_ACTIVE)
    query = active.where(Job.session_name.is_(None)).order_by(Job.number).limit(1)
    number, job_id = session.execute(query).first() or (0, None)
    return number, job_id


def _note_trouble(session: Session, cluster: Cluster, trouble: str | None) -> None:
    warning = trouble and (
        f"Its head cannot end its own bill. {trouble} "
        "Until that is mended, autostop and budgets act only while the broker is on."
    )
    cluster.autostop_warning = warning
    if warning:
        told = IS_ACTIVE | (Job.number == cluster.last_job_number)
        for job in jobs_of(session, cluster.id, told):
            job.notes = list(dict.fromkeys([*job.notes, warning]))


def _policy(parts: Parts, session: Session, cluster: Cluster) -> Policy:
    policy = Policy()
    if cluster.hooks_id:
        sealed = session.get_one(Secret, cluster.hooks_id)
        policy = from_json(Policy, parts.vault.reveal(sealed))
    if autostop := cluster.autostop:
        policy = dataclasses.replace(
            policy,
            idle_seconds=autostop["idle_minutes"] * 60,
            down=autostop["down"],
            wait_for=autostop["wait_for"],
        )
    until = cluster.budget_until
    return dataclasses.replace(
        policy,
        version=cluster.policy_version,
        budget_until=until,
        # A duration, since the node's clock may be anywhere.
        budget_seconds=None if until is None else until - parts.now(),
        stop_saves=stop_saves(cluster),
    )


def _event(cluster: Cluster) -> str:
    return "stop" if cluster.target is Target.STOPPED else "down"
