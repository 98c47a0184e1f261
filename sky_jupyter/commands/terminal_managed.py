"""Follows a managed job, or a batch of them, in a terminal."""

from __future__ import annotations

import threading

from sky_jupyter.client.managed_job import ManagedJob
from sky_jupyter.client.managed_job_batch import ManagedBatch
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.managed_views import describe_outcome, describe_progress, spell_ids
from sky_jupyter.commands.terminal_job import Watcher, receive_results
from sky_jupyter.managed_records import ManagedJobInfo

# More than this many ids make a command too long to read.
_SPELLED_IDS = 20


class ManagedWatcher(Watcher[ManagedJobInfo]):
    def _tell_status(self, info: ManagedJobInfo) -> None:
        describe = describe_outcome if info.status.is_final else describe_progress
        self._printer.say(describe(info))

    def _spell(self, verb: str) -> str:
        return self._front.spell("jobs", verb, str(self._job.id))


class BatchWatcher:
    """Logs would be a jumble, so each job gets a line when it ends."""

    def __init__(self, front: Frontend, batch: ManagedBatch) -> None:
        self._front, self._batch = front, batch
        self._reported: set[int] = set()

    def run(self, *, detach: bool) -> None:
        front, batch = self._front, self._batch
        for notice in batch.notices:
            front.say(notice.describe(front.prefix))
        for note in batch[0].info.notes:
            front.say(note)
        front.say(f"Managed {spell_ids([job.id for job in batch])}: {batch._tally()}")
        if detach:
            front.say(self._ways_on())
            return
        try:
            for job in batch:
                self._report(job)
            batch._until_ended(None, threading.Event(), self._report)
        except KeyboardInterrupt:
            front.say(f"Stopped watching. The jobs go on.\n{self._ways_on()}")
            raise
        batch._mark_seen()
        batch.raise_for_status()

    def _report(self, job: ManagedJob) -> None:
        # The record of an ended job changes again when its outputs are fetched.
        if job.info.status.is_final and job.id not in self._reported:
            self._reported.add(job.id)
            self._front.say(describe_outcome(job.info))
            receive_results(self._front, job)

    def _ways_on(self) -> str:
        ids = [str(job.id) for job in self._batch]
        chosen = ids if len(ids) <= _SPELLED_IDS else ["--name", self._batch[0].name]
        spell = self._front.spell
        return (
            f"List them: {spell('jobs', 'queue')}\nFollow one: {spell('jobs', 'logs', ids[0])}\n"
            f"Cancel them: {spell('jobs', 'cancel', *chosen)}"
        )
