"""Finds the processes of a step, and ends them."""

from __future__ import annotations

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from node_runtime.supervisor.processes import Process, ProcTable, PsutilTable

    import signal  # isort: skip
else:
    # The public module only adds enums, which are slow to import.
    import _signal as signal

# Tearing down a GPU context can take this long. A hung mount can take for ever.
KILL_PATIENCE_SECONDS = 60


class Tree:
    """The processes that are `known`, or whose environment has an entry that starts with
    `marker`, and all their descendants. One of those in `session` brings in the rest of it.

    It never includes the caller.
    """

    def __init__(
        self,
        table: ProcTable | PsutilTable,
        *,
        marker: bytes | None = None,
        known: Iterable[tuple[int, float]] = (),
        session: int | None = None,
    ) -> None:
        self._table = table
        self._marker = marker
        self._known = set(known)
        self._session = session

    def members(self) -> list[Process]:
        """Return those alive now, oldest first, so that a shell comes before its command."""
        everyone = [each for each in map(self._table.look_up, self._table.pids()) if each]
        found = [each for each in everyone if self._is_root(each)]
        if any(each.session == self._session for each in found):
            found += [each for each in everyone if each.session == self._session]
        members = _with_descendants(found, everyone)
        # Remembered, since one whose parent dies is no longer anyone's descendant.
        self._known.update(each.identity for each in members)
        others = [each for each in members if each.pid != os.getpid()]
        return sorted(others, key=lambda each: (each.started, each.pid))

    def end(self, grace_seconds: float, pause: Callable[[float], object] = time.sleep) -> list[int]:
        """SIGTERM, then SIGKILL, until none is left. Return the pids that could not be ended."""
        asked: set[tuple[int, float]] = set()
        kill_at = time.monotonic() + grace_seconds
        interval = 0.002
        # A listing can miss a process that forks and exits meanwhile, so look twice.
        while members := self.members() or self.members():
            if (overdue := time.monotonic() - kill_at) < 0:
                self._ask_to_end(members, asked)
            else:
                reached = [self._send(each, signal.SIGKILL) for each in members]
                if not any(reached) or overdue > KILL_PATIENCE_SECONDS:
                    return [each.pid for each in members]
            pause(interval)
            interval = min(2 * interval, 0.1)
        return []

    def _is_root(self, process: Process) -> bool:
        if process.identity in self._known:
            return True
        marker = self._marker
        return marker is not None and any(
            (entry + b"\0").startswith(marker) for entry in self._table.environment(process.pid)
        )

    def _ask_to_end(self, members: list[Process], asked: set[tuple[int, float]]) -> None:
        # What a process starts once it has been asked is its clean-up, which is left in peace.
        cleaning_up = {each.pid for each in members} if asked else set()
        for process in members:
            if process.identity not in asked and process.parent not in cleaning_up:
                asked.add(process.identity)
                self._send(process, signal.SIGTERM)
                self._send(process, signal.SIGCONT)

    def _send(self, process: Process, number: int) -> bool:
        """Return False if we may not signal it, as when `sudo` started it."""
        present = self._table.look_up(process.pid)
        try:
            if present is not None and present.identity == process.identity:
                os.kill(process.pid, number)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return True


def _with_descendants(roots: list[Process], everyone: list[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in everyone:
        children.setdefault(process.parent, []).append(process)
    found: dict[int, Process] = {}
    waiting = list(roots)
    while waiting:
        process = waiting.pop()
        found[process.pid] = process
        waiting += children.pop(process.pid, [])
    return list(found.values())
