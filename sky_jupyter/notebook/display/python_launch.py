"""The card of a cluster's Python while it starts. Only a cell that has to wait for it has one."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from html import escape

from sky_jupyter.client import Job, Reconnecting
from sky_jupyter.commands.cell_display import until_it_runs
from sky_jupyter.commands.text import duration, span
from sky_jupyter.errors import MAGIC_PREFIX
from sky_jupyter.plan_records import POLICY_NOTE
from sky_jupyter.records import JobInfo

from .card import remark
from .endings import interruption
from .job_cards import Card
from .widget_view import WidgetView


class _LaunchCard(Card):
    subject = "launch"
    ready_at: float | None = None

    @property
    def title(self) -> str:
        return f"Python on {self.info.cluster}"

    @property
    def elapsed(self) -> str:
        end = self.ready_at or self.info.ended_at
        start = self.info.submitted_at
        return span(max(0, end - start)) if end else duration(time.time() - start)

    @property
    def phase(self) -> str:
        return f"{self.title}: READY" if self.ready_at else super().phase

    @property
    def ways_back(self) -> str:
        return f"To go on, run the cell again.\nCancel it: {self.command('cancel')}"

    def receipt(self) -> dict[str, str]:
        lines = super().receipt()
        return {label: lines[label] for label in ("Where", "Hardware", "Cost") if label in lines}

    def title_html(self) -> str:
        status = self.status_html()
        if self.ready_at:
            status = '<b class="sky-status sky-ready">READY</b>'
        return f"{status} <span>Python on <b>{escape(self.info.cluster)}</b></span> "

    def remarks_html(self) -> str:
        if not self.ready_at:
            return super().remarks_html()
        body = "".join(remark("sky-notice", notice) for notice in self._lasting())
        return f'<div class="sky-remarks">{body}</div>' if body else ""

    def _above_log(self) -> list[str]:
        if not self.ready_at:
            return super()._above_log()
        return [*self._lasting(), f"{self.phase}, {self.elapsed}"]

    def _lasting(self) -> list[str]:
        return [*self.notices, *(it for it in self.info.notes if it.startswith(POLICY_NOTE))]


@contextlib.contextmanager
def showing_launch(job: Job) -> Iterator[None]:
    card = _LaunchCard(job.info, [notice.describe(MAGIC_PREFIX) for notice in job.notices])
    view = WidgetView(card, None)
    try:
        view.open()
        for update in until_it_runs(job):
            card.reconnecting = update.reason if isinstance(update, Reconnecting) else None
            if isinstance(update, bytes):
                view.write(update)
            elif isinstance(update, JobInfo):
                card.update(update)
            view.refresh()
        yield
        card.ready_at = time.time()
    except KeyboardInterrupt:
        message = f"{card.title} goes on starting, but the cell has not run.\n{card.ways_back}"
        raise interruption(message) from None
    finally:
        view.close("")
