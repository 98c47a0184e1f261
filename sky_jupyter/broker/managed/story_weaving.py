"""Joins the logs of a managed job's attempts into one, with a mark wherever the source changes.

No byte is copied. A log is a list of pieces that point into the attempts' own logs, and pieces are
only added, when somebody reads. So an offset means the same to every reader, and after a crash.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from sky_jupyter.broker.log_mirror import LogMirror
from sky_jupyter.broker.managed.judging import LOSSES
from sky_jupyter.broker.managed.story_notes import last_piece
from sky_jupyter.commands.text import one_line, zoned_timestamp
from sky_jupyter.managed_records import AttemptOutcome
from sky_jupyter.records import JobStatus
from sky_jupyter.state.managed_models import Attempt, Stage
from sky_jupyter.state.models import Job
from sky_jupyter.state.story_models import LogPiece

WHOLE_JOB = "job"
_ENDINGS = {
    AttemptOutcome.PREEMPTED: "was preempted",
    AttemptOutcome.NODE_FAILED: "lost a node",
    AttemptOutcome.OUT_OF_MEMORY: "ran out of memory",
    AttemptOutcome.SETUP_FAILED: "failed in its setup",
    AttemptOutcome.SCRIPT_FAILED: "failed",
}


@dataclass(frozen=True)
class Source:
    attempt: Attempt
    stage: Stage
    # Its cluster's id and its job's number there.
    file: tuple[str, int]
    # Nothing more is expected in its log.
    is_complete: bool


def sources_of(session: Session, managed_id: str, log: str) -> list[Source]:
    query = (
        select(Attempt, Stage, Job.number, Job.status)
        .join(Stage, Stage.id == Attempt.stage_id)
        .join(Job, Job.id == Attempt.job_id)
        .where(Attempt.managed_id == managed_id)
        .where(Attempt.outcome.is_distinct_from(AttemptOutcome.NO_MACHINE))
        .order_by(Attempt.created_at, Stage.number, Attempt.number)
    )
    if log != WHOLE_JOB:
        query = query.where(Stage.number == int(log))
    return [
        Source(it, stage, (it.cluster_id, number), it.is_fenced or JobStatus(status).is_final)
        for it, stage, number, status in session.execute(query)
    ]


class Weaver:
    def __init__(
        self, session: Session, logs: LogMirror, managed_id: str, log: str, *, names_stages: bool
    ) -> None:
        self._session, self._logs = session, logs
        self._managed_id, self._log, self._names_stages = managed_id, log, names_stages
        self._last = last_piece(session, managed_id, log)
        self._files: dict[str | None, tuple[str, int]] = {}

    def weave(self, sources: Sequence[Source]) -> bool:
        """Take in whatever is new, and return whether that took a new piece."""
        before = self._last
        self._files = {source.attempt.id: source.file for source in sources}
        taken, ended = self._progress()
        latest: dict[str, list[Attempt]] = {}
        for source in sources:
            attempt, size = source.attempt, self._logs.size(*source.file)
            earlier = latest.setdefault(attempt.stage_id, [])
            if attempt.id not in taken:
                if size or attempt.running_at is not None:
                    self._add(attempt, self._opening(source, earlier), 0, None, taken)
            elif size > taken[attempt.id] and not self._is_open(attempt):
                text = f"{self._subject(source)}, continued."
                self._add(attempt, text, taken[attempt.id], None, taken)
            if source.is_complete and attempt.outcome in _ENDINGS and attempt.id not in ended:
                self._add(attempt, self._ending(source), size, size, taken)
            earlier.append(attempt)
        return self._last is not before

    def _progress(self) -> tuple[dict[str, int], set[str]]:
        """How many bytes of each attempt are in closed pieces, and whose end has been told."""
        reached = func.max(func.coalesce(LogPiece.source_end, LogPiece.source_start))
        rows = self._session.execute(
            select(LogPiece.attempt_id, reached, func.count().filter(LogPiece.is_ending))
            .where(LogPiece.managed_id == self._managed_id, LogPiece.log == self._log)
            .group_by(LogPiece.attempt_id)
        ).all()
        return {str(it[0]): it[1] for it in rows}, {str(it[0]) for it in rows if it[2]}

    def _is_open(self, attempt: Attempt) -> bool:
        last = self._last
        return bool(last and last.attempt_id == attempt.id and last.source_end is None)

    def _add(
        self, attempt: Attempt, text: str, start: int, end: int | None, taken: dict[str, int]
    ) -> None:
        piece = LogPiece(managed_id=self._managed_id, log=self._log, number=0, start=0)
        piece.text = f"[sky] {one_line(text)}\n".encode() if text else b""
        if last := self._last:
            piece.text = self._close(last, taken) + piece.text
            length = len(last.text) + (last.source_end or 0) - last.source_start
            piece.number, piece.start = last.number + 1, last.start + length
        piece.attempt_id, piece.is_ending = attempt.id, end is not None
        piece.source_start, piece.source_end = start, end
        self._session.add(piece)
        self._last = piece

    def _close(self, piece: LogPiece, taken: dict[str, int]) -> bytes:
        """Return what it takes to begin a new line after it."""
        if piece.source_end is not None or piece.attempt_id not in self._files:
            return b""
        file = self._files[piece.attempt_id]
        end = piece.source_end = max(self._logs.size(*file), piece.source_start)
        taken[str(piece.attempt_id)] = end
        is_mid_line = end > piece.source_start and next(self._logs.read(*file, end - 1)) != b"\n"
        return b"\n" * is_mid_line

    def _subject(self, source: Source) -> str:
        number = source.attempt.number
        if not self._names_stages:
            return f"Attempt {number}"
        return f"Stage {source.stage.name}" + f", attempt {number}" * (number > 1)

    def _opening(self, source: Source, earlier: Sequence[Attempt]) -> str:
        attempt = source.attempt
        if not (earlier or self._names_stages or self._last):
            return ""
        text = f"{self._subject(source)} on {attempt.infra}"
        if not earlier:
            return f"{text}."
        is_loss = earlier[-1].outcome in (None, *LOSSES)
        kept_at = max((each.checkpoint_at or 0 for each in earlier), default=0)
        resumed = f", from the checkpoint of {zoned_timestamp(kept_at)}" if kept_at else ""
        return f"{'Recovered' if is_loss else 'Restarted'}. {text}{resumed}."

    def _ending(self, source: Source) -> str:
        attempt = source.attempt
        assert attempt.outcome
        when = f" at {zoned_timestamp(attempt.ended_at)}" if attempt.ended_at else ""
        return f"{self._subject(source)} {_ENDINGS[attempt.outcome]}{when}. {attempt.reason or ''}"
