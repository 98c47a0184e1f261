"""Ends steps' processes and containers, whether or not their supervisors still live."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Sequence

from node_runtime.layout import Layout
from node_runtime.steps.folder import StepFolder
from node_runtime.supervisor import protocol
from node_runtime.supervisor.processes import host_table
from node_runtime.supervisor.tree import Tree
from node_runtime.wire import AgentConfig, JobSpec

# How long past the grace period a supervisor may take, before the agent ends its step for it.
SUPERVISOR_PATIENCE_SECONDS = 5


class Reaper:
    """The pids that it returns are of the processes that could not be ended."""

    def __init__(self, config: AgentConfig, layout: Layout, boot: str) -> None:
        self._config = config
        self._layout = layout
        self._boot = boot
        self._table = host_table()

    async def end(self, folder: StepFolder) -> list[int]:
        folder.ask_to_stop()
        grace_seconds = (folder.read_record() or {}).get("grace_seconds", 0)
        deadline = time.monotonic() + grace_seconds + SUPERVISOR_PATIENCE_SECONDS
        while folder.is_supervised() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        survivors = await self.sweep(folder)
        await self.remove_container(folder)
        return survivors

    async def end_everything(self, folders: Sequence[StepFolder]) -> list[int]:
        """These steps, and whatever any other has left on the node."""
        survivors = await asyncio.gather(*map(self.end, folders))
        # Those whose supervisor died have only their marker left to be known by.
        marker = os.fsencode(f"{protocol.STEP_MARKER}={self._layout.steps}{os.sep}")
        strays = Tree(self._table, marker=marker)
        survivors.append(await asyncio.to_thread(strays.end, JobSpec.cancel_grace_seconds))
        if self._layout.engine.exists():
            from node_runtime.containers.record import remove_containers

            await asyncio.to_thread(remove_containers, self._config.home, self._config.node_id)
        return sorted({pid for pids in survivors for pid in pids})

    async def sweep(self, folder: StepFolder) -> list[int]:
        """Do the work of a supervisor that is dead or stuck."""
        record = folder.read_record() or {}
        # After a reboot, the numbers in the record belong to strangers.
        present = record if record.get("boot") == self._boot else {}
        tree = Tree(
            self._table,
            marker=folder.marker,
            known=[present["shell"]] if "shell" in present else [],
            session=present.get("supervisor"),
        )
        return await asyncio.to_thread(tree.end, record.get("grace_seconds", 0))

    async def remove_container(self, folder: StepFolder) -> list[str]:
        """Return notes. Its processes are the engine's children, which a sweep may miss."""
        if not self._layout.engine.exists():
            return []
        from node_runtime.containers.steps import clean_up

        return await asyncio.to_thread(clean_up, folder)
