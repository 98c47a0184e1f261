"""Waiting for work that a stop cuts short."""

from __future__ import annotations

import asyncio
from typing import Any


async def until_done_or_stopped(work: asyncio.Future[Any], stop: asyncio.Event) -> None:
    """The work goes on after a stop, unless the caller cancels it."""
    stopped = asyncio.ensure_future(stop.wait())
    await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
