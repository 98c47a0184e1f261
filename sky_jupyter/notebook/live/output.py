"""What live outputs share: following the fleet, saying when they were true, and ending."""

from __future__ import annotations

import abc
import time
from typing import Any

from IPython.core.getipython import get_ipython

from sky_jupyter.client.connection import STOPPED, Connection
from sky_jupyter.client.fleet import FleetState, Follower
from sky_jupyter.commands.text import zoned_timestamp
from sky_jupyter.errors import MAGIC_PREFIX, Run
from sky_jupyter.notebook.display.endings import cause_of
from sky_jupyter.notebook.display.pacing import Pacer

MAX_LIVE = 4
_START = Run("api", "start").spell(MAGIC_PREFIX)

_live: list[LiveOutput] = []


class LiveOutput(abc.ABC):
    # True in a saved notebook too, which has no way to say that it is no longer live.
    while_live = "Follows changes until this page or its kernel closes."

    def __init__(self, cell_id: str | None) -> None:
        self.cell_id = cell_id
        self._pacer = Pacer(self._paint)
        self._follower: Follower | None = None
        self._true_at = time.time()
        self._is_away = self._has_ended = False

    @abc.abstractmethod
    def take(self, state: FleetState) -> None:
        """Keep what is to be shown of `state`."""

    @abc.abstractmethod
    def draw(self, remark: str, *, is_last: bool = False) -> int:
        """Send what has changed, and return about how many characters that took."""

    def as_of(self, remark: str) -> str:
        return f"As of {zoned_timestamp(self._true_at)}. {remark}"

    def start(self, connection: Connection) -> None:
        with self._pacer.lock:
            self.draw(self.while_live)
            self._follower = Follower(connection, self._pacer.request)
            _live.append(self)
        # Another output may have had the stream open, in which case no snapshot will come.
        self._pacer.request()
        for older in _live[:-MAX_LIVE]:
            older.end(f"Only the latest {MAX_LIVE} tables are. Run this cell again to follow it.")
        events = get_ipython().events  # type: ignore[union-attr]
        if _end_those_of_cell not in events.callbacks["pre_run_cell"]:
            events.register("pre_run_cell", _end_those_of_cell)

    def end(self, why: str) -> None:
        with self._pacer.lock:
            if self._has_ended or self._follower is None:
                return
            self._has_ended = True
            self._pacer.stop()
            self._catch_up(self._follower)
            self._follower.close()
            _live.remove(self)
            self.draw(f"No longer live. {why}", is_last=True)

    def _paint(self) -> int:
        assert self._follower
        fleet = self._follower.fleet
        if error := fleet.failure:
            self.end(cause_of(error))
            return 0
        self._catch_up(self._follower)
        if fleet.away == STOPPED:
            return self.draw(f"The broker was stopped. This catches up after: {_START}")
        if away := fleet.away:
            return self.draw(f"The broker is away ({away}). This catches up when it is back.")
        return self.draw(self.while_live)

    def _catch_up(self, follower: Follower) -> None:
        was_away = self._is_away
        self._is_away = bool(follower.fleet.away or follower.fleet.failure)
        if not (was_away and self._is_away) and (state := follower.state()):
            self._true_at = time.time()
            self.take(state)


def end_all(why: str) -> None:
    for output in list(_live):
        output.end(why)


def _end_those_of_cell(about_to_run: Any) -> None:
    for output in list(_live):
        if output.cell_id and output.cell_id == about_to_run.cell_id:
            output.end("Its cell was run again.")
