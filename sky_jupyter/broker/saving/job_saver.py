"""When each of one job's folders is saved, and what becomes of a try that fails."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import Callable, Mapping, Sequence

from node_runtime.errors import DISK_FULL_ERRNOS, AgentError, AgentRefused
from node_runtime.files.errors import TransferError
from node_runtime.files.offers import Unsettled
from node_runtime.wire import JobStatus
from sky_jupyter.broker import phases
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.racing import first_of
from sky_jupyter.broker.saving import holding
from sky_jupyter.broker.saving.checkpoint_saver import CheckpointSaver
from sky_jupyter.broker.saving.pulling import Pulling
from sky_jupyter.errors import SkyError
from sky_jupyter.state.models import Job
from sky_jupyter.state.outages import DatabaseAway

log = logging.getLogger(__name__)

# For how long tries may fail before a folder is given up.
PATIENCE_SECONDS = 300
_FIRST_RETRY_SECONDS = 1
_LAST_RETRY_SECONDS = 30
_NAMES_SHOWN = 3
_NOT_YET = "{path} could not be saved just now. {cause}"


class JobSaver:
    def __init__(
        self,
        parts: Parts,
        job_id: str,
        pullings: Sequence[Pulling],
        turns: Mapping[str, asyncio.Lock],
        checkpoint: CheckpointSaver | None = None,
    ) -> None:
        """`turns` has a lock for each path, which the cluster's jobs share."""
        self._parts = parts
        self._job_id = job_id
        self._pullings = pullings
        self._turns = turns
        self._checkpoint = checkpoint

    async def run(self) -> None:
        if self._checkpoint:
            await first_of(self._while_running(), self._checkpoint.follow())
        else:
            await self._while_running()
        await self._at_end()

    async def _while_running(self) -> None:
        """Return when the job has ended on its nodes. A save that is under way is finished."""
        now = self._parts.now
        every = {it: seconds for it in self._pullings if (seconds := it.folder.every_seconds)}
        due_at = {it: now() + seconds for it, seconds in every.items()}
        with self._parts.database.signals.listen(self._job_id) as changes:
            while not ((job := self._job()).held_report or job.status.is_final):
                pulling = min(due_at, key=due_at.__getitem__, default=None)
                if pulling and due_at[pulling] <= now():
                    await self._save_meanwhile(pulling)
                    due_at[pulling] = now() + every[pulling]
                else:
                    await changes.wait(due_at[pulling] - now() if pulling else None)

    async def _at_end(self) -> None:
        for path in holding.unsaved(job := self._job()):
            # One try, since the one before it stands and a restart is waiting.
            if self._checkpoint and job.checkpoint and path == job.checkpoint["path"]:
                await self._checkpoint.save()
            failures = [
                await self._insist(it, self._show)
                for it in self._pullings
                if it.folder.path == path
            ]
            with self._parts.database.write() as session:
                row = session.get_one(Job, self._job_id)
                holding.settle(row, path, next(filter(None, failures), None))
                phases.end_saving(session, row, self._parts.now())

    async def once_more(self, show: Callable[[str], None]) -> list[str]:
        """For a job that is over, on a cluster that is about to end. Return what was not saved."""
        losses = []
        for pulling in self._pullings:
            if failure := await self._insist(pulling, show):
                losses.append(f"Later changes to {pulling.folder.path} were not saved. {failure}")
                self._note(losses[-1])
        return losses

    async def _save_meanwhile(self, pulling: Pulling) -> None:
        folder, trouble = pulling.folder, None
        try:
            async with self._turns[folder.path]:
                await pulling.save(is_final=False, may_be_partial=True)
        except Unsettled:
            return
        except Exception as error:
            trouble = _NOT_YET.format(path=folder.path, cause=self._explain(error))
        with self._parts.database.write() as session:
            job = session.get_one(Job, self._job_id)
            is_ours = (job.reason or "").startswith(_NOT_YET.format(path=folder.path, cause=""))
            is_running = job.status is JobStatus.RUNNING and not job.held_report
            if is_running and (is_ours or not (job.reason or job.cancel_wanted)):
                job.reason = trouble

    async def _insist(self, pulling: Pulling, show: Callable[[str], None]) -> str | None:
        """Return why the folder, or a node's part of it, is given up."""
        path, now = pulling.folder.path, self._parts.now
        give_up_at, pause_seconds = math.inf, _FIRST_RETRY_SECONDS
        show(f"Saving {path}.")
        while True:
            # A cluster that has lost a node is billing for nothing, and that node will not be back.
            is_last = now() >= give_up_at or bool(pulling.silent and self._job().cluster.trouble)
            try:
                async with self._turns[path]:
                    await pulling.save(is_final=True, show=show, may_be_partial=is_last)
            except Exception as error:
                cause = self._explain(error)
                if is_last or (isinstance(error, AgentRefused) and error.status < 500):
                    return cause
            else:
                self._note_left_out(pulling)
                return next(iter(pulling.silent.values()), None)
            give_up_at = min(give_up_at, now() + PATIENCE_SECONDS)
            way_out = "" if self._job().status.is_final else " Cancelling the job gives it up."
            show(f"Saving {path} failed, and is being tried again. {cause}{way_out}")
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(2 * pause_seconds, _LAST_RETRY_SECONDS)

    def _note_left_out(self, pulling: Pulling) -> None:
        by_rank = pulling.kept.left_out if pulling.kept else {}
        if paths := sorted({path for each in by_rank.values() for path in each}):
            names = ", ".join(map(repr, paths[:_NAMES_SHOWN]))
            more = f" and {len(paths) - _NAMES_SHOWN:,} more" if paths[_NAMES_SHOWN:] else ""
            self._note(
                f"{pulling.folder.path} was saved without {names}{more}, "
                "which kept changing or may not be read."
            )

    def _explain(self, error: Exception) -> str:
        if isinstance(error, DatabaseAway):
            # No reason to give a folder up: the next link saves it.
            raise error
        if isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:
            error = self._parts.database.disk_full()
        if isinstance(error, SkyError):
            return f"{error.message} {error.fix or ''}".strip()
        if isinstance(error, AgentError | TransferError | OSError):
            return str(error)
        # One job's trouble must not break the link that the cluster's other jobs need.
        log.error("Saving a folder failed.", exc_info=error)
        return f"The broker failed with {type(error).__name__}. Its log says more."

    def _job(self) -> Job:
        with self._parts.database.read() as session:
            return session.get_one(Job, self._job_id)

    def _show(self, reason: str) -> None:
        with self._parts.database.write() as session:
            if holding.is_held(job := session.get_one(Job, self._job_id)):
                job.reason = reason

    def _note(self, note: str) -> None:
        with self._parts.database.write() as session:
            holding.add_note(session.get_one(Job, self._job_id), note)
