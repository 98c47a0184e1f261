"""Flags and steps that several commands share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Flag, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend, Progress

if TYPE_CHECKING:
    from sky_jupyter.client import Operation

RETRY = Flag("-r --retry-until-up", "While there is no room, pause and try again.")
YES = Flag("-y --yes", "Never ask for confirmation.")
ASYNC = Flag("--async", "Return as soon as the broker has recorded the request.")
LISTED = Param(
    "CLUSTER", "Names or globs. By default, every cluster.", Kind.CLUSTER, not_blank, repeats=True
)
SERVICE = Param("SERVICE", "The service.", Kind.SERVICE, not_blank, required=True)


@contextlib.contextmanager
def submitting(front: Frontend, *listed_by: str) -> Iterator[Progress]:
    """Show the upload's progress and, after an interrupt, the command that tells what got in."""
    try:
        with front.transferring() as progress:
            yield progress
    except KeyboardInterrupt:
        front.say(f"Stopped while submitting. To see what got in: {front.spell(*listed_by)}")
        raise


@contextlib.contextmanager
def waiting(front: Frontend) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        front.say("Stopped waiting. The broker carries on with the request.")
        raise


def see_through(
    front: Frontend,
    args: Arguments,
    operation: Operation[Any],
    *,
    name_of: Callable[[Any], str],
    doing: str,
    outcome: Callable[[Any], str],
) -> None:
    """Say what an operation is doing and, without `--async`, what it waits for and how it ends."""
    front.say(f"{doing} {', '.join(map(name_of, operation.items))}.")
    if args.has(ASYNC):
        return
    reasons: dict[str, str] = {}

    def report(record: Any) -> None:
        if record.reason and reasons.get(name_of(record)) != record.reason:
            reasons[name_of(record)] = record.reason
            front.say(f"{name_of(record)}: {record.reason}")

    with waiting(front):
        finished = operation.wait(on_change=report)
    for record in finished:
        front.say(outcome(record))
