"""Follow a managed job, or a batch of them, into a cell's output."""

from __future__ import annotations

import contextlib
import threading
import time

from sky_jupyter.client.fleet import Follower
from sky_jupyter.client.managed_job import ManagedJob
from sky_jupyter.client.managed_job_batch import ManagedBatch
from sky_jupyter.client.managed_jobs_query import LiveQuery, Query
from sky_jupyter.commands.text import printable
from sky_jupyter.errors import MAGIC_PREFIX, SkyError

from .batch_card import BatchCard
from .endings import cause_of, in_foreground
from .managed_card import ManagedCard
from .watch import watch_card
from .widget_view import WidgetView

_BETWEEN_LOOKS_SECONDS = 0.5
_REPLAY_WAIT_SECONDS = 5


def watch_managed(
    job: ManagedJob, *, detach: bool = False, tail: int | None = None, follow: bool = True
) -> None:
    """As `watch_job`. A look at the log so far is no reason to stop Run All."""
    watch_card(job, ManagedCard(job), detach, tail, follow, raise_on_failure=follow)


class BatchWatch:
    def __init__(self, batch: ManagedBatch, *, detach: bool) -> None:
        self._batch, self._detach = batch, detach
        self._card = BatchCard(batch)
        cancel = batch.cancel if detach and not self._card.is_over else None
        self._view = WidgetView(self._card, cancel, is_waited_for=not detach)

    def run(self) -> None:
        """Unless detached, wait for all of them, and raise if any failed."""
        self._view.open()
        if self._detach:
            thread = threading.Thread(target=self._run_quietly, name="sky-batch", daemon=True)
            thread.start()
            if self._card.is_over:
                # So that a notebook that ends with this cell saves the result.
                thread.join(_REPLAY_WAIT_SECONDS)
            return
        message = f"{self._card.title} go on. Only the watching stopped.\n{self._card.ways_back}"
        in_foreground(self._view, self._follow, message)
        self._finish()
        self._batch.raise_for_status()

    def _run_quietly(self) -> None:
        try:
            self._follow()
        except Exception as error:
            self._view.close(f"Stopped watching. {cause_of(error)}\n{self._card.ways_back}")
        else:
            self._finish()

    def _follow(self) -> None:
        going = list(self._batch)
        connection = self._batch._connection
        query = LiveQuery(connection, Query.of(limit=None), [job.info for job in going])
        with contextlib.closing(Follower(connection, lambda: None)) as follower:
            while going := [job for job in going if not self._take_if_ended(job)]:
                time.sleep(_BETWEEN_LOOKS_SECONDS)
                if follower.fleet.failure:
                    raise follower.fleet.failure
                self._card.reconnecting = follower.fleet.away
                if (state := follower.state()) and not follower.fleet.away:
                    known = {each.uid: each for each in query(state)}
                    for job in going:
                        job.info = known[job.info.uid]
                self._view.refresh()

    def _take_if_ended(self, job: ManagedJob) -> bool:
        if not job.info.status.is_final:
            return False
        if arrival := job._receive_results(None):
            self._card.results += map(printable, arrival.news(MAGIC_PREFIX))
            self._card.troubles += map(printable, arrival.troubles(MAGIC_PREFIX))
        return True

    def _finish(self) -> None:
        self._view.close(self._card.ways_back)
        # If the broker misses this, the cell only replays the jobs once more.
        with contextlib.suppress(SkyError):
            self._batch._mark_seen()
