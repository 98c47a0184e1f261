"""Slurm tells of no change, so each site is polled: once for all our jobs, and ever more rarely."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from sky_jupyter.providers.contract import ProviderError
from sky_jupyter.providers.tasks import shared

_FIRST_PAUSE_SECONDS = 0.5
# Well within the notice of a time limit.
_LONGEST_PAUSE_SECONDS = 30


class Watch:
    def __init__(self, look: Callable[[], Awaitable[bool]]) -> None:
        """`look` returns whether anything is left to watch."""
        self._look = look
        self._hurried = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def begin(self) -> None:
        if self._task is None or self._task.done():
            self._task = shared(self._keep_looking())

    def hurry(self) -> None:
        """Something is changing."""
        self._hurried.set()

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _keep_looking(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause - _FIRST_PAUSE_SECONDS):
                    await self._hurried.wait()
            is_hurried = self._hurried.is_set()
            self._hurried.clear()
            pause = _FIRST_PAUSE_SECONDS if is_hurried else min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
            with contextlib.suppress(ProviderError):
                if not await self._look():
                    return
