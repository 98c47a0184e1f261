"""Work that several callers wait for, and work on several hosts, sites or regions at once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from sky_jupyter.providers.contract import ErrorKind, ProviderError

T = TypeVar("T")


def shared(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start work whose failure may find nobody still waiting."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


async def joined(task: asyncio.Task[T], host: str) -> T:
    """Wait for it. Cancelling the wait leaves the work, and cancelling the work is an error."""
    await asyncio.wait([task])
    if task.cancelled():
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"The connection to {host} was closed.")
    return task.result()


async def outcome(work: Awaitable[T]) -> T | ProviderError:
    try:
        return await work
    except ProviderError as error:
        return error


async def on_all(works: Iterable[Awaitable[T]]) -> list[T]:
    """Let every one finish, and only then raise for those that failed."""
    outcomes = await asyncio.gather(*map(outcome, works))
    if failures := [each for each in outcomes if isinstance(each, ProviderError)]:
        raise combined(failures)
    return [each for each in outcomes if not isinstance(each, ProviderError)]


def combined(failures: Sequence[ProviderError]) -> ProviderError:
    """One error that names every cause. It may pass only if each of them may."""
    lasting = [each for each in failures if each.kind is not ErrorKind.UNKNOWN_OUTCOME]
    leading = (lasting or failures)[0]
    lines = dict.fromkeys(map(str, failures))
    fixes = list(dict.fromkeys(each.fix for each in lasting or failures if each.fix))
    # One way to make room is enough, whereas each host that refuses us needs its own mending.
    shown = fixes[:1] if leading.kind is ErrorKind.CAPACITY else fixes
    return ProviderError(leading.kind, "\n".join(lines), fix="\n".join(shown) or None)
