"""How long ago something was last going on."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

_ASK_AGAIN_SECONDS = 3


class Tracker:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._open = 0
        self._last_at = time.time()

    def touch(self, at: float | None = None) -> None:
        self._last_at = max(self._last_at, at or time.time())
        self._on_change()

    @contextlib.contextmanager
    def during(self) -> Iterator[None]:
        self._open += 1
        self._on_change()
        try:
            yield
        finally:
            self._open -= 1
            self.touch()

    @property
    def quiet_seconds(self) -> float | None:
        return None if self._open else time.time() - self._last_at

    def count_elsewhere(self, quiet_seconds: float | None) -> None:
        """Take in another node's. What is open there counts until that node is asked again."""
        ago = -_ASK_AGAIN_SECONDS if quiet_seconds is None else quiet_seconds
        self.touch(time.time() - ago)

    @property
    def quiet_since(self) -> float | None:
        return None if self._open else self._last_at
