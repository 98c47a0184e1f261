"""Find and end a node's processes: those that carry its id, and their descendants."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection

import psutil

from node_runtime.environment.variables import NODE_ID_VARIABLE
from node_runtime.host.errors import Fault, HostError
from node_runtime.supervisor.processes import Process, host_table

_DEADLINE_SECONDS = 20


def node_processes(node_ids: Collection[str]) -> list[psutil.Process]:
    """Return the live ones, never the caller, with those that lack the id after their parents."""
    if not node_ids:
        return []
    # Through psutil, going over every process of the host would cost several times as much.
    table = host_table()
    marks = {os.fsencode(f"{NODE_ID_VARIABLE}={each}") for each in node_ids}
    found: list[Process] = []
    children: dict[int, list[Process]] = {}
    for process in filter(None, map(table.look_up, table.pids())):
        if marks.isdisjoint(table.environment(process.pid)):
            children.setdefault(process.parent, []).append(process)
        else:
            found.append(process)
    for process in found:
        found.extend(children.pop(process.pid, []))
    handles = []
    for process in (each for each in found if each.pid != os.getpid()):
        with contextlib.suppress(psutil.Error):
            handle, present = psutil.Process(process.pid), table.look_up(process.pid)
            # Its number may have gone to another meanwhile.
            if present and present.identity == process.identity:
                handles.append(handle)
    return handles


def end_processes(node_ids: Collection[str]) -> None:
    """Return once none is left, or raise `HostError` naming those that would not end."""
    deadline = time.monotonic() + _DEADLINE_SECONDS
    # A process shows no environment for an instant during `exec`, so one empty look is not proof.
    while doomed := _freeze(node_ids, deadline) or _freeze(node_ids, deadline):
        # Children first: if we die here, those without the id can still be found by their parents.
        for process in reversed(doomed):
            with contextlib.suppress(psutil.Error):
                process.kill()
        _wait_until_gone(doomed, deadline)


def _freeze(node_ids: Collection[str], deadline: float) -> list[psutil.Process]:
    """Suspend them until no new one appears, so that none can fork or be orphaned unseen."""
    frozen: list[psutil.Process] = []
    while time.monotonic() < deadline or not frozen:
        known = set(frozen)
        fresh = [process for process in node_processes(node_ids) if process not in known]
        if not fresh:
            break
        for process in fresh:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        frozen += fresh
    return frozen


def _wait_until_gone(processes: list[psutil.Process], deadline: float) -> None:
    while time.monotonic() < deadline:
        if not (processes := list(filter(_is_alive, processes))):
            return
        time.sleep(0.005)
    pids = ", ".join(str(process.pid) for process in processes[:10])
    raise HostError(
        Fault.UNKNOWN_OUTCOME,
        f"The node's processes did not end in {_DEADLINE_SECONDS} seconds (pid {pids}).",
        fix="They may run under sudo, or be stuck on a disk or a GPU. End them, and try again.",
    )


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process shows as a zombie while its other threads still hold its ports and GPUs.
        ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return not ended and process.is_running()
    except psutil.Error:
        return False
