"""Follow a job into a cell's output."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING, Protocol

from sky_jupyter.client import Job, Reconnecting
from sky_jupyter.commands.text import printable
from sky_jupyter.errors import MAGIC_PREFIX, SkyError
from sky_jupyter.notebook.busy_kernel import answering_new_pages

from .endings import cause_of, interruption
from .front_end import in_notebook
from .job_cards import Card, WorkCard
from .text_view import TextView

if TYPE_CHECKING:
    from sky_jupyter.client.managed_job import ManagedJob

_REPLAY_WAIT_SECONDS = 2


class View(Protocol):
    def open(self) -> None: ...
    def write(self, data: bytes) -> None: ...
    def refresh(self) -> None: ...
    def close(self, footer: str) -> None: ...


def watch_job(
    job: Job,
    *,
    detach: bool = False,
    tail: int | None = None,
    follow: bool = True,
    raise_on_failure: bool = True,
) -> None:
    """Show a job and its log until it ends, or with `follow=False` as far as it has got.

    Raises `JobFailed` or `JobCancelled`, which stops Run All. An interrupt stops the watching and
    is raised again; the job goes on. With `detach` this returns at once and raises neither.
    """
    card = Card(job.info, [notice.describe(MAGIC_PREFIX) for notice in job.notices])
    watch_card(job, card, detach, tail, follow, raise_on_failure)


def watch_card(
    job: Job | ManagedJob,
    card: WorkCard,
    detach: bool,
    tail: int | None,
    follow: bool,
    raise_on_failure: bool,
) -> None:
    watch = _Watch(job, card, _new_view(job, card, detach), tail, follow)
    if detach:
        watch.run_detached()
        return
    try:
        with answering_new_pages():
            watch.run()
    except KeyboardInterrupt:
        pass
    else:
        if raise_on_failure and card.info.status.is_final:
            job.raise_for_status()
        return
    # Out here it has no chain of causes, which IPython would print in place of the message.
    raise _interruption(card)


def show_live(job: Job) -> None:
    """Show a job that is a cell's value. It does not wait for the job, nor raise for it."""
    watch_job(job, detach=True)


def _new_view(job: Job | ManagedJob, card: WorkCard, detach: bool) -> View:
    if not in_notebook():
        return TextView(card)
    from .widget_view import WidgetView

    return WidgetView(card, job.cancel if detach and not card.info.status.is_final else None)


class _Watch:
    def __init__(
        self, job: Job | ManagedJob, card: WorkCard, view: View, tail: int | None, follow: bool
    ) -> None:
        self._job, self._card, self._view = job, card, view
        self._tail, self._follow = tail, follow

    def run(self) -> None:
        try:
            self._view.open()
            self._stream()
        except BaseException:
            self._view.close("Stopped watching here.")
            raise
        self._finish()

    def run_detached(self) -> None:
        self._view.open()
        if isinstance(self._view, TextView):
            # Output from a thread would run over the prompt.
            self._view.close(self._how_to_go_on())
            return
        # Not in a copy of this context: nbclient takes updates only from the cell that runs now.
        thread = threading.Thread(target=self._run_quietly, name="sky-job-display", daemon=True)
        thread.start()
        if self._card.info.status.is_final:
            # So that a notebook that ends with this cell saves the result.
            thread.join(_REPLAY_WAIT_SECONDS)

    def _run_quietly(self) -> None:
        try:
            self._stream()
        except Exception as error:
            self._view.close(f"Stopped watching. {cause_of(error)}\n{self._how_to_go_on()}")
        else:
            self._finish()

    def _stream(self) -> None:
        for item in self._job.follow(tail=self._tail, wait=self._follow, outwait_stop=True):
            self._card.reconnecting = item.reason if isinstance(item, Reconnecting) else None
            if isinstance(item, bytes):
                self._view.write(item)
            elif item is not None and not isinstance(item, Reconnecting):
                self._card.update(item)
            self._view.refresh()
        if arrival := self._job._receive_results(self._show_receiving):
            self._card.results = list(map(printable, arrival.news(MAGIC_PREFIX)))
            self._card.troubles = list(map(printable, arrival.troubles(MAGIC_PREFIX)))

    def _show_receiving(self, what: str, done_bytes: int, total_bytes: int) -> None:
        amount = f"{done_bytes / 1e6:.0f} of {total_bytes / 1e6:.0f} MB"
        self._card.footer = f"Receiving {printable(what)}: {amount}"
        self._view.refresh()

    def _finish(self) -> None:
        if not self._card.info.status.is_final:
            self._view.close(f"This is the log so far.\n{self._how_to_go_on()}")
            return
        self._view.close("")
        # If the broker misses this, the cell only replays the job once more.
        with contextlib.suppress(SkyError):
            self._job.mark_seen()

    def _how_to_go_on(self) -> str:
        card = self._card
        return f"Its log: {card.command('logs')}" if card.info.status.is_final else card.ways_back


def _interruption(card: WorkCard) -> KeyboardInterrupt:
    if card.info.status.is_final:
        message = f"{card.title} has ended.\nIts log: {card.command('logs')}"
    else:
        message = f"{card.title} goes on. Only the watching stopped.\n{card.ways_back}"
    return interruption(message)
