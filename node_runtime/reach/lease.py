"""Ending what a client has stopped asking about."""

from __future__ import annotations

import asyncio
from collections.abc import Callable


class Lease:
    def __init__(self, seconds: float, on_expiry: Callable[[], None]) -> None:
        self._seconds = seconds
        self._on_expiry = on_expiry
        self._timer = asyncio.get_running_loop().call_later(seconds, on_expiry)

    def renew(self) -> None:
        self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(self._seconds, self._on_expiry)

    def cancel(self) -> None:
        self._timer.cancel()
