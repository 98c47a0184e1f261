"""One step on several nodes at once. When it fails on one, it is ended on all."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from node_runtime.cluster.member import Member, NodeLost
from node_runtime.cluster.merged_log import MergedLog
from node_runtime.cluster.messages import Progress
from node_runtime.errors import AgentRefused
from node_runtime.ranks import line_prefix
from node_runtime.steps.reasons import failure_reason, survivor_notes
from node_runtime.steps.step import Outcome, Step, Verdict
from node_runtime.steps.stopping import until_done_or_stopped
from node_runtime.wire import Cause

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ending:
    member: Member
    rank: int
    outcome: Outcome
    # On the head's monotonic clock.
    at: float
    tail: str | None = None

    @classmethod
    def of_error(cls, member: Member, rank: int, error: Exception) -> Ending:
        reason = str(error)
        if isinstance(error, OSError):
            reason = failure_reason("keep its log on the head", error.errno, reason)
        at = error.since if isinstance(error, NodeLost) else time.monotonic()
        cause = Cause.NODE_LOST if isinstance(error, NodeLost) else None
        return cls(member, rank, Outcome(Verdict.BROKEN, reason, cause=cause), at)


class Phase:
    def __init__(self, steps: Mapping[Member, Step], log: MergedLog, halt: asyncio.Event) -> None:
        self._steps = steps
        self._log = log
        self._halt = halt
        self._endings: dict[Member, Ending] = {}
        self._survivors: dict[Member, list[int]] = {}

    async def run(self) -> list[Ending]:
        """Unless all succeeded, no node that answers has a process of the step left by then."""
        followed = asyncio.gather(*map(self._follow, self._steps))
        await until_done_or_stopped(followed, self._halt)
        if self._halt.is_set():
            await asyncio.gather(*map(self._end, self._steps))
        await followed
        self._log.end_line()
        return [self._with_survivors(self._endings[member]) for member in self._steps]

    async def _follow(self, member: Member) -> None:
        step = self._steps[member]
        rank, is_alone = step.placement.rank, len(step.placement.ips) == 1

        def on_outcome(progress: Progress) -> None:
            assert progress.outcome
            at = time.monotonic() - progress.ended_seconds_ago
            self._record(Ending(member, rank, progress.outcome, at, progress.tail))

        with self._recording_errors(member):
            prefix = b"" if is_alone else line_prefix(member.node, rank)
            await member.follow(step, self._log, prefix, self._halt, on_outcome)

    async def _end(self, member: Member) -> None:
        with self._recording_errors(member):
            self._survivors[member] = await member.end(self._steps[member])

    @contextlib.contextmanager
    def _recording_errors(self, member: Member) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Whatever it is, the other ranks must still be ended and their output kept.
            if not isinstance(error, NodeLost | AgentRefused):
                logger.exception("Following a step on %s failed", member.name)
            self._record(Ending.of_error(member, self._steps[member].placement.rank, error))

    def _record(self, ending: Ending) -> None:
        earlier = self._endings.get(ending.member)
        # A rank that had succeeded did not fail first, whatever became of its node afterwards.
        if earlier is None or (
            earlier.outcome.verdict is Verdict.SUCCEEDED and not self._halt.is_set()
        ):
            self._endings[ending.member] = ending
        if ending.outcome.verdict is not Verdict.SUCCEEDED:
            self._halt.set()

    def _with_survivors(self, ending: Ending) -> Ending:
        if ending.member not in self._survivors or ending.outcome.verdict is not Verdict.SUCCEEDED:
            return ending
        if self._steps[ending.member].kind == "setup":
            return ending
        # Its note of background processes no longer holds.
        notes = survivor_notes(self._survivors[ending.member])
        return dataclasses.replace(ending, outcome=dataclasses.replace(ending.outcome, notes=notes))
