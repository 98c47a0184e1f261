"""The dashboard's rows: a cluster or a job, with the buttons that act on it."""

from __future__ import annotations

import abc
import glob
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from html import escape
from typing import Any, ClassVar, Generic, TypeVar

import ipywidgets

from sky_jupyter.client import Client, Job
from sky_jupyter.commands.text import one_line, timestamp
from sky_jupyter.commands.verbs.autostop import schedule_autostop
from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.notebook.display.endings import cause_of
from sky_jupyter.records import ClusterInfo, JobInfo

R = TypeVar("R", ClusterInfo, JobInfo, ManagedJobInfo)


class Parts:
    """Makes widgets that share one layout and style, since each would open two more."""

    def __init__(self, client: Client, lock: AbstractContextManager[Any]) -> None:
        self.client, self.lock = client, lock
        self._layout, self._button_style = ipywidgets.Layout(), ipywidgets.ButtonStyle()
        self._html_style = ipywidgets.widget_string.HTMLStyle()
        self._open = {self._layout, self._button_style, self._html_style}

    def html(self, value: str, *classes: str) -> ipywidgets.HTML:
        return self._make(ipywidgets.HTML, value, style=self._html_style, _dom_classes=classes)

    def box(self, children: Sequence[ipywidgets.Widget], *classes: str) -> ipywidgets.Box:
        return self._make(ipywidgets.Box, children, _dom_classes=classes)

    def button(self, label: str, tooltip: str) -> ipywidgets.Button:
        traits = {"description": label, "tooltip": tooltip, "style": self._button_style}
        return self._make(ipywidgets.Button, _dom_classes=[f"sky-{label.lower()}"], **traits)

    def is_open(self, widget: ipywidgets.Widget) -> bool:
        return widget in self._open

    def close(self, widgets: Iterable[ipywidgets.Widget]) -> None:
        for widget in widgets:
            self._open.discard(widget)
            widget.close()

    def close_all(self) -> None:
        self.close(list(self._open))

    def _make(self, kind: type[ipywidgets.Widget], *values: object, **traits: object) -> Any:
        widget = kind(*values, layout=self._layout, **traits)
        self._open.add(widget)
        return widget


class Row(abc.ABC, Generic[R]):
    """A button never changes its meaning, since a click can arrive long after it was made."""

    when_empty: ClassVar[str]
    when_too_many: ClassVar[str] = "To choose some: <code>%sky dashboard 'NAME*'</code>"

    def __init__(self, parts: Parts, record: R) -> None:
        self._parts = parts
        self._record: R = record
        self._problem = ""
        self._is_sending = False
        self._is_asking = False
        self._buttons: dict[str, ipywidgets.Button] = {}
        self._text = parts.html("", "sky-title")
        self.box = parts.box([self._text], "sky-row")

    @staticmethod
    @abc.abstractmethod
    def key(record: R) -> str: ...

    @abc.abstractmethod
    def _describe(self) -> tuple[str, Sequence[str | None]]:
        """Its name and its details."""

    @abc.abstractmethod
    def _actions(self) -> dict[str, Callable[[], None]]:
        """What can be done now, by its button's label."""

    def _picture(self) -> str:
        return ""

    def show(self, record: R) -> bool:
        """Return whether anything had to be sent."""
        if (record.status, record.reason) != (self._record.status, self._record.reason):
            self._problem = ""
        self._record = record
        before = self._text.value, self.box.children
        self._draw()
        return before != (self._text.value, self.box.children)

    def close(self) -> None:
        self._parts.close([self.box, self._text, *self._buttons.values()])

    @abc.abstractmethod
    def _question(self) -> str:
        """What is asked before the row's last action, which destroys something."""

    def _ask(self, is_asking: bool) -> None:
        self._is_asking = is_asking
        self._draw()
        # Keep takes that action's place, so a double click destroys nothing.
        self._buttons[list(self._actions())[-1]].focus()

    def _cancelling(self, cancel: Callable[[], object]) -> dict[str, Callable[[], None]]:
        """The actions of a job's row."""
        if self._is_asking:
            return {"End": lambda: self._send("cancel", cancel), "Keep": lambda: self._ask(False)}
        return {"Cancel": lambda: self._ask(True)}

    def _draw(self) -> None:
        (name, details), status = self._describe(), self._record.status
        markup = (
            f'<b class="sky-status sky-{status.lower()}">{status}</b> <b>{_safe(name)}</b> '
            f'<span class="sky-note">{_safe(" · ".join(filter(None, details)))}</span>'
        )
        if self._record.reason:
            markup += f"<div>{_safe(self._record.reason)}</div>"
        markup += self._picture()
        if warning := self._question() if self._is_asking else self._problem:
            markup += f'<div class="sky-warning" role="alert">{_safe(warning)}</div>'
        self._text.value = markup
        self.box.children = [self._text, *map(self._button, self._actions())]

    def _button(self, label: str) -> ipywidgets.Button:
        if label not in self._buttons:
            self._buttons[label] = self._parts.button(label, f"{label} {self._describe()[0]}")
            self._buttons[label].on_click(self._on_click)
        self._buttons[label].disabled = self._is_sending
        return self._buttons[label]

    def _on_click(self, button: ipywidgets.Button) -> None:
        with self._parts.lock:
            action = self._actions().get(button.description)
            if action and self._parts.is_open(self.box) and not self._is_sending:
                action()

    def _send(self, verb: str, request: Callable[[], object]) -> None:
        """Ask from a thread, so that a slow broker does not hold up the kernel."""

        def send() -> None:
            try:
                request()
                cause = ""
            except Exception as error:
                cause = cause_of(error)
            with self._parts.lock:
                self._is_sending, self._problem = False, cause and f"Could not {verb} it. {cause}"
                if self._parts.is_open(self.box):
                    self._draw()

        self._is_sending, self._is_asking, self._problem = True, False, ""
        self._draw()
        threading.Thread(target=send, name="sky-action", daemon=True).start()


class ClusterRow(Row[ClusterInfo]):
    when_empty = "None. A <code>%%sky launch</code> cell makes one."

    @staticmethod
    def key(record: ClusterInfo) -> str:
        return record.id

    def _describe(self) -> tuple[str, Sequence[str | None]]:
        cluster, autostop = self._record, schedule_autostop(self._record)
        return cluster.name, [
            cluster.infra,
            f"{cluster.num_nodes} x {cluster.resources}",
            f"${cluster.hourly_usd:.2f}/h{' when up' * (cluster.status == 'STOPPED')}",
            autostop and f"autostop {autostop}",
            cluster.service and f"part of service {cluster.service}",
            f"for managed job {cluster.managed_job}" if cluster.managed_job else None,
            cluster.pool and f"worker of pool {cluster.pool}",
        ]

    def _question(self) -> str:
        return f"Delete {self._record.name}, with all jobs and files there?"

    def _actions(self) -> dict[str, Callable[[], None]]:
        client, name = self._parts.client, glob.escape(self._record.name)
        if self._record.service or self._record.managed_job or self._record.pool:
            return {}
        if self._is_asking:
            return {
                "Delete": lambda: self._send("delete", lambda: client.down(name)),
                "Keep": lambda: self._ask(False),
            }
        actions: dict[str, Callable[[], None]] = {}
        cluster = self._record
        is_given_up = cluster.target == "up" and cluster.up_deadline is None
        if cluster.status == "STOPPED" or (cluster.status == "INIT" and is_given_up):
            actions["Start"] = lambda: self._send("start", lambda: client.start(name))
        if cluster.target == "up" and cluster.can_stop:
            actions["Stop"] = lambda: self._send("stop", lambda: client.stop(name))
        return {**actions, "Down": lambda: self._ask(True)}


class JobRow(Row[JobInfo]):
    when_empty = "None is waiting or running."

    @staticmethod
    def key(record: JobInfo) -> str:
        return record.uid

    def _describe(self) -> tuple[str, Sequence[str | None]]:
        job = self._record
        since = f"since {timestamp(job.started_at or job.submitted_at)}"
        return f"job {job.id} on {job.cluster}", [job.name, job.resources, since]

    def _actions(self) -> dict[str, Callable[[], None]]:
        job = Job(self._parts.client.connection, self._record)
        return self._cancelling(job.cancel)

    def _question(self) -> str:
        return f"End job {self._record.id} on {self._record.cluster}?"


def _safe(text: str) -> str:
    return escape(one_line(text))
