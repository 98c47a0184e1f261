"""Paint at once when idle, and in batches when busy. Jupyter drops output that comes too fast."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

MIN_INTERVAL_SECONDS = 0.1
CHARACTERS_PER_SECOND = 400_000
# The server's limits are for the whole kernel, so more painters than this share their rate.
_FULL_RATE_PAINTERS = 4

_recent_paints: dict[int, float] = {}
_recent_paints_lock = threading.Lock()


class Pacer:
    """Calls `paint`, which returns how many characters it sent, with `lock` held."""

    def __init__(self, paint: Callable[[], int], *, delay_seconds: float = 0) -> None:
        self.lock = threading.RLock()
        self._paint = paint
        self._due = time.monotonic() + delay_seconds
        self._timer: threading.Timer | None = None
        self._stale = self._stopped = False

    def request(self) -> None:
        """Paint now, or else as soon as it is allowed, without being asked again."""
        with self.lock:
            self._stale = True
            self._paint_when_due()

    def stop(self) -> None:
        """Nothing is painted after this returns."""
        with self.lock:
            self._stopped = True
            if self._timer:
                self._timer.cancel()

    def _paint_when_due(self) -> None:
        if self._stopped or not self._stale:
            return
        wait = self._due - time.monotonic()
        if wait <= 0:
            self._stale = False
            interval = max(MIN_INTERVAL_SECONDS, self._paint() / CHARACTERS_PER_SECOND)
            self._due = time.monotonic() + interval * self._crowding()
        elif self._timer is None:
            self._timer = threading.Timer(wait, self._on_timer)
            self._timer.daemon = True
            self._timer.start()

    def _on_timer(self) -> None:
        with self.lock:
            self._timer = None
            self._paint_when_due()

    def _crowding(self) -> float:
        now = time.monotonic()
        with _recent_paints_lock:
            _recent_paints[id(self)] = now
            for key in [key for key, when in _recent_paints.items() if when < now - 3]:
                del _recent_paints[key]
            return max(1, len(_recent_paints) / _FULL_RATE_PAINTERS)
