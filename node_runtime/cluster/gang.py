"""Takes a job through its steps on several nodes, or on a worker, from wherever it had got to."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from node_runtime.checkpoints.messages import arrival
from node_runtime.cluster.crew import Crew
from node_runtime.cluster.member import Member, NodeLost
from node_runtime.cluster.merged_log import MergedLog
from node_runtime.cluster.messages import Prepared
from node_runtime.cluster.phase import Ending, Phase
from node_runtime.cluster.step_host import StepHost
from node_runtime.errors import AgentRefused
from node_runtime.layout import Layout
from node_runtime.queue.execution import DRAINING, PLACING_BUCKETS, Execution
from node_runtime.queue.job import Job, JobStore
from node_runtime.ranks import node_name
from node_runtime.steps.launch import show_log
from node_runtime.steps.runner import StepRunner
from node_runtime.steps.step import Outcome, Placement, Step, StepKind, Verdict
from node_runtime.steps.stopping import until_done_or_stopped
from node_runtime.wire import AgentConfig, Cause, JobSpec, JobStatus

# Whoever cancels is waiting. This is still enough for the broker to restart an agent.
_CANCEL_PATIENCE_SECONDS = 8


@dataclass(frozen=True)
class Head:
    config: AgentConfig
    layout: Layout
    steps: StepRunner
    host: StepHost
    crew: Crew
    # A job's merged log has grown.
    on_log: Callable[[int], None]


class Gang(Execution):
    """The nodes keep their steps' outcomes, so a new agent asks again and comes to the same end."""

    def __init__(
        self, job: Job, head: Head, store: JobStore, on_progress: Callable[[Job], None]
    ) -> None:
        super().__init__(job, head.config, head.steps, store, on_progress)
        self._head = head
        self._members: dict[int, Member] = {}

    async def _run_steps(self, spec: JobSpec) -> Outcome:
        self._spec = spec
        log_path = self._head.layout.log(spec.id)
        on_growth = functools.partial(self._head.on_log, spec.id)
        log = self._log = MergedLog(log_path, self._store.journal_path(spec.id), on_growth)
        show_log(self._head.layout, spec, log_path, "run.log")
        try:
            return await super()._run_steps(spec)
        finally:
            log.close()
            self._head.host.drop(spec.id)
            self._note_losses()

    async def _prepare(self, spec: JobSpec) -> Outcome | None:
        """Nothing starts until every node has its files and its environment."""
        is_for_all = spec.setup or spec.buckets
        nodes = self._whole_cluster() if is_for_all else self.job.nodes
        steps = {node: self._step("setup", node) for node in nodes if is_for_all}
        steps |= {node: self._step("run", node) for node in self.job.nodes}
        prepared: dict[int, Prepared] = {}
        failures: list[Ending] = []

        async def prepare(node: int) -> None:
            member = self._member(node)
            try:
                prepared[node] = await member.prepare(steps[node], self._head.crew.deliver)
                if failure := prepared[node].failure:
                    raise AgentRefused(500, failure)
            except (NodeLost, AgentRefused) as error:
                failures.append(Ending.of_error(member, steps[node].placement.rank, error))
                self.stop.set()

        for rank, node in enumerate(self.job.nodes):
            if node and (place := arrival(spec.id, rank)) in spec.destinations:
                self._head.crew.owe_one(node, spec.id, place)
        if spec.buckets:
            self._explain(PLACING_BUCKETS)
        everyone = asyncio.ensure_future(asyncio.gather(*map(prepare, nodes)))
        await until_done_or_stopped(everyone, self.stop)
        everyone.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await everyone
        if self.stop.is_set():
            return self._conclude(failures) if failures else Outcome(Verdict.STOPPED)
        self._start({node: prepared[node] for node in nodes})
        return None

    def _start(self, prepared: Mapping[int, Prepared]) -> None:
        job = self.job
        setups = {node: each.setup for node, each in prepared.items() if each.setup}
        self._note({node: [setup.note] for node, setup in setups.items()})
        self._note({node: prepared[node].caveats for node in job.nodes})
        self._note({node: each.bucket_notes for node, each in prepared.items()})
        job.setup_nodes = [node for node, setup in setups.items() if setup.is_needed]
        job.started_at, job.reason = time.time(), None
        self._enter(JobStatus.SETTING_UP if job.setup_nodes else JobStatus.RUNNING)

    async def _run_step(self, spec: JobSpec, kind: StepKind) -> Outcome:
        nodes = self.job.setup_nodes if kind == "setup" else self.job.nodes
        steps = {self._member(node): self._step(kind, node) for node in nodes}
        endings = await Phase(steps, self._log, self.stop).run()
        self._note({ending.member.node: ending.outcome.notes for ending in endings})
        if all(ending.outcome.verdict is Verdict.SUCCEEDED for ending in endings):
            return Outcome(Verdict.SUCCEEDED, exit_code=0)
        return self._conclude(endings)

    def _conclude(self, endings: Sequence[Ending]) -> Outcome:
        # Ranks also fail because a peer was cancelled a moment before them.
        if self.job.is_cancelling:
            return Outcome(Verdict.STOPPED)
        unfinished = [each for each in endings if each.outcome.verdict is not Verdict.SUCCEEDED]
        first = min(unfinished, key=lambda each: (each.outcome.verdict is Verdict.STOPPED, each.at))
        outcome, where = first.outcome, first.member.name
        if outcome.verdict is Verdict.STOPPED:
            reason = "Its processes were ended from outside the job."
            outcome = Outcome(Verdict.BROKEN, reason, cause=Cause.INTERRUPTED)
        # A rank can trip over a lost peer before the head misses it, and that one may still run.
        is_any_lost = any(member.loss for member in self._members.values())
        cause = Cause.NODE_LOST if is_any_lost else outcome.cause
        outcome = dataclasses.replace(outcome, notes=[], cause=cause)
        if len(self._members) == 1:
            return dataclasses.replace(outcome, reason=f"On {where}: {outcome.reason}")
        self.job.failed_rank, self.job.failure_tail = first.rank, first.tail
        reason = f"Rank {first.rank} on {where} failed first. {outcome.reason}"
        return dataclasses.replace(outcome, reason=reason)

    def _step(self, kind: StepKind, node: int) -> Step:
        nodes = self._whole_cluster() if kind == "setup" else self.job.nodes
        places = [self._address(each) for each in nodes]
        ips, gpus = [ip for ip, _ in places], self.job.gpus_on(node)
        placement = Placement(nodes.index(node), ips, gpus, places[0][1], node_name(node))
        return Step(self._spec, kind, placement)

    def _address(self, node: int) -> tuple[str, int | None]:
        known = self._head.crew.workers[node].address if node else self._head.config
        return known.internal_ip, known.task_port

    def _whole_cluster(self) -> list[int]:
        return [0, *sorted(self._head.crew.workers)]

    def _member(self, node: int) -> Member:
        if node not in self._members:
            worker = self._head.crew.workers[node] if node else None
            node_id = worker.address.node_id if worker else self._head.config.node_id
            self._members[node] = Member(
                node, node_id, worker or self._head.host, self._patience, self._explain_wait
            )
        return self._members[node]

    def _patience(self) -> float:
        # The workers of a stopped head have stopped too.
        seconds = 1 if self._head.config.is_stopped else self._spec.node_patience_seconds
        return min(seconds, _CANCEL_PATIENCE_SECONDS) if self.job.is_cancelling else seconds

    def _explain_wait(self) -> None:
        if self.job.is_cancelling:
            return
        silent = ", ".join(member.name for member in self._members.values() if member.is_silent)
        waiting = f"No answer from {silent}. The job fails after {self._patience():g} s of that."
        is_draining = any(member.is_draining for member in self._members.values())
        self.job.reason = waiting if silent else DRAINING if is_draining else None
        self._on_progress(self.job)

    def _note(self, notes: Mapping[int, list[str]]) -> None:
        """Say each thing once, naming the nodes unless it holds for all of them."""
        for note in dict.fromkeys(note for each in notes.values() for note in each):
            names = [node_name(node) for node, each in notes.items() if note in each]
            self.job.add_notes(
                [note if len(names) == len(notes) else f"{', '.join(names)}: {note}"]
            )

    def _note_losses(self) -> None:
        lost = ", ".join(member.name for member in self._members.values() if member.loss)
        if lost and self.job.started_at:
            note = f"No answer from {lost}. What still runs there is ended when it answers again."
            self.job.add_notes([note])
