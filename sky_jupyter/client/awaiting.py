"""Lets a blocking call be awaited, so that the SDK is written once."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[threading.Event], T]) -> T:
    """Run `work` on a thread of its own. The event tells it that nobody waits any more.

    Not the loop's executor: waits last for hours, and its few threads would queue them.
    """
    import asyncio
    import concurrent.futures

    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    abandoned = threading.Event()

    def run() -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                result = work(abandoned)
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    threading.Thread(target=run, name="sky-jupyter-await", daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        abandoned.set()
