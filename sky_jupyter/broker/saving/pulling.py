"""One try at getting one folder from its nodes to its keeper."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import Callable, Sequence

from node_runtime.client import AgentClient
from node_runtime.errors import AgentUnreachable
from node_runtime.files.pull import Pulled, pull_tree
from node_runtime.ranks import node_name
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.racing import first_of
from sky_jupyter.broker.saving.contract import Folder, Keeper, Saved
from sky_jupyter.nodes.agents import NodeAgent
from sky_jupyter.state.models import Job

# Each has two packs in memory.
_NODES_AT_ONCE = 4
_PROGRESS_EVERY_SECONDS = 1
# Well within the time for which the store spares a tree that nothing refers to.
_TOUCH_EVERY_SECONDS = 60


async def nodes_of(job: Job, head: AgentClient) -> Sequence[int]:
    """The ranks in the cluster of the nodes that run a job, in the order of its own."""
    everyone = range(job.cluster.num_nodes)
    if job.num_nodes >= len(everyone):
        return everyone
    answer = await head.call("GET", f"/v1/jobs/{job.number:d}/nodes")
    return [rank for rank in everyone if rank in json.loads(answer)] or [0]


def agent_of(agents: Sequence[AgentClient], rank: int) -> AgentClient:
    """The list has no gap where a node is gone."""
    for place, agent in enumerate(agents):
        if (agent.node.rank if isinstance(agent, NodeAgent) else place) == rank:
            return agent
    raise AgentUnreachable("It no longer exists.")


class Pulling:
    """A job's folder, and what was last kept of it."""

    def __init__(
        self, parts: Parts, agents: Sequence[AgentClient], job: Job, keeper: Keeper, folder: Folder
    ) -> None:
        self.folder = folder
        self.kept: Saved | None = None
        # The nodes that did not answer last time, and why.
        self.silent: dict[int, str] = {}
        self._parts = parts
        self._agents = agents
        self._job = job
        self._keeper = keeper
        self._pulled: dict[int, Pulled] = {}
        self._progress: dict[int, tuple[int, int]] = {}
        self._shown_at = 0.0
        self._room = asyncio.Semaphore(_NODES_AT_ONCE)

    async def save(
        self,
        *,
        is_final: bool,
        show: Callable[[str], None] | None = None,
        may_be_partial: bool = False,
    ) -> None:
        """With `may_be_partial`, what answers is kept although another node does not."""
        await first_of(self._save(is_final, show, may_be_partial), self._touch_trees())

    async def _save(
        self, is_final: bool, show: Callable[[str], None] | None, may_be_partial: bool
    ) -> None:
        self.silent, self._progress, self._shown_at = {}, {}, self._parts.now()
        pulls = [self._pull(rank, show) for rank in await self._ranks()]
        for error in await asyncio.gather(*pulls, return_exceptions=True):
            if error:
                raise error
        if self.silent and (not may_be_partial or len(self.silent) == len(pulls)):
            raise AgentUnreachable(self.silent[min(self.silent)])
        pulled = {rank: it for rank, it in sorted(self._pulled.items()) if rank not in self.silent}
        trees = {rank: it.tree_id for rank, it in pulled.items()}
        left_out = {rank: it.left_out for rank, it in pulled.items() if it.left_out}
        saved = Saved(trees, is_final, left_out)
        if is_final or (trees and saved != self.kept):
            with self._parts.database.read() as session:
                job = session.get_one(Job, self._job.id)
            await self._keeper.keep(job, self.folder, saved)
            self.kept = saved

    async def _ranks(self) -> Sequence[int]:
        if self.folder.outlasts_job:
            return range(self._job.cluster.num_nodes)
        return await nodes_of(self._job, self._agents[0])

    async def _pull(self, rank: int, show: Callable[[str], None] | None) -> None:
        earlier = self._pulled.get(rank)
        try:
            async with self._room:
                pulled = await pull_tree(
                    agent_of(self._agents, rank).call,
                    self._parts.files,
                    self.folder.path,
                    known_id=earlier.tree_id if earlier else None,
                    progress=functools.partial(self._advance, rank, show),
                )
        except AgentUnreachable as error:
            self.silent[rank] = f"Node {node_name(rank)}: {error}" if rank else str(error)
            return
        if pulled:
            self._pulled[rank] = pulled
        else:
            self._pulled.pop(rank, None)

    def _advance(
        self, rank: int, show: Callable[[str], None] | None, received: int, total: int
    ) -> None:
        self._progress[rank] = received, total
        received, total = map(sum, zip(*self._progress.values(), strict=True))
        self._parts.database.require_free_bytes(total - received)
        if show and self._parts.now() - self._shown_at >= _PROGRESS_EVERY_SECONDS:
            self._shown_at = self._parts.now()
            show(f"Saving {self.folder.path}: {received >> 20:,} of {total >> 20:,} MB.")

    async def _touch_trees(self) -> None:
        while True:
            await asyncio.sleep(_TOUCH_EVERY_SECONDS)
            for pulled in list(self._pulled.values()):
                await asyncio.to_thread(self._parts.files.missing, pulled.tree_id)
