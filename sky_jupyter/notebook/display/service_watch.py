"""Follow a service's new version, or one of its logs, into a cell's output."""

from __future__ import annotations

import contextlib
import itertools
import threading

from sky_jupyter.client import Reconnecting
from sky_jupyter.client.rollout import ReplicaOutput
from sky_jupyter.client.service import ServiceHandle
from sky_jupyter.client.service_log import ServiceLog
from sky_jupyter.errors import MAGIC_PREFIX, SkyError
from sky_jupyter.service_records import ServiceInfo

from .endings import in_foreground
from .service_cards import LogCard, RolloutCard
from .widget_view import WidgetView

_REPLAY_WAIT_SECONDS = 5


class RolloutWatch:
    """Shows its card when it is made, so that the caller can put more beneath it."""

    def __init__(self, service: ServiceHandle, *, detach: bool) -> None:
        self._service, self._detach = service, detach
        self._card = RolloutCard(service)
        self._view = WidgetView(self._card, None, is_waited_for=not detach)
        self._logging: int | None = None
        self._view.open()

    def run(self) -> None:
        """Unless detached, wait for the version, and raise `ServiceFailed` if it failed."""
        if self._detach:
            thread = threading.Thread(target=self._run_quietly, name="sky-rollout", daemon=True)
            thread.start()
            if self._card.rollout.is_over:
                # So that a notebook that ends with this cell saves the result.
                thread.join(_REPLAY_WAIT_SECONDS)
            return
        message = f"Service {self._service.name} goes on. Only the watching stopped."
        in_foreground(self._view, self._stream, f"{message}\n{self._card.ways_back}")
        self._view.close("")
        self._service.raise_for_status()

    def _run_quietly(self) -> None:
        footer = ""
        try:
            self._stream()
            self._service.raise_for_status()
        except SkyError as error:
            footer = error.describe(MAGIC_PREFIX)
        except Exception as error:
            footer = f"Stopped watching. {error!r}\n{self._card.ways_back}"
        self._view.close(footer)

    def _stream(self) -> None:
        with contextlib.closing(self._service.follow(with_log=True, outwait_stop=True)) as updates:
            for update in updates:
                away = update if isinstance(update, Reconnecting) else None
                self._card.reconnecting = away.reason if away else None
                if isinstance(update, ReplicaOutput):
                    self._copy(update)
                elif isinstance(update, ServiceInfo) and self._card.rollout.is_over:
                    break
                self._view.refresh()
        self._card.finish()

    def _copy(self, output: ReplicaOutput) -> None:
        if output.replica_id != self._logging:
            gap = "" if self._logging is None else "\n"
            self._logging = output.replica_id
            self._view.write(f"{gap}\x1b[0;1mReplica {output.replica_id}\x1b[0m\n".encode())
        self._view.write(output.data)


def watch_log(log: ServiceLog, *, follow: bool) -> None:
    pieces = log.follow(wait=follow)
    # Before anything is shown, so that a wrong name gives only its error.
    first = next(pieces, b"")
    card = LogCard(log)
    view = WidgetView(card, None)
    view.open()

    def stream() -> None:
        for piece in itertools.chain([first], pieces):
            card.reconnecting = piece.reason if isinstance(piece, Reconnecting) else None
            if isinstance(piece, bytes) and piece:
                view.write(piece)
            view.refresh()

    with contextlib.closing(pieces):
        in_foreground(view, stream, f"Only the watching stopped.\n{card.ways_back}")
    view.close("The log has ended." if follow else f"This is the log so far.\n{card.ways_back}")
