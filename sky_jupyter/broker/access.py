"""Reaching into a node of a cluster that is up: for shells, copies and forwarded ports."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass

from node_runtime.client import AgentClient
from sky_jupyter.broker.links import Links
from sky_jupyter.broker.parts import Parts
from sky_jupyter.errors import ClusterNotUp, NotFound, Run
from sky_jupyter.providers import Node, Provider
from sky_jupyter.state import queries
from sky_jupyter.state.models import Cluster, Target

# A broker that has just started needs a moment to reach its clusters again.
_LINK_PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Reach:
    cluster_id: str
    provider: Provider
    node: Node
    # Shared with the broker, so never closed by the caller.
    agent: AgentClient


class Access:
    def __init__(self, parts: Parts, links: Links) -> None:
        self._parts = parts
        self._links = links

    async def reach(self, owner: str, cluster_name: str, rank: int = 0) -> Reach:
        cluster = self._cluster(owner, cluster_name)
        if not 0 <= rank < cluster.num_nodes:
            raise NotFound(
                f"Cluster {cluster.name!r} has no node {rank}.",
                fix=f"Its ranks are 0 to {cluster.num_nodes - 1}.",
            )
        signals = self._parts.database.signals
        with signals.listen(cluster.id) as changes, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINK_PATIENCE_SECONDS):
                while (link := self._links.get(cluster.id)) is None:
                    await changes.wait()
                    cluster = self._cluster(owner, cluster_name)
                provider = self._parts.providers.get(cluster.provider)
                for node, agent in zip(link.nodes, link.agents, strict=True):
                    if node.rank == rank:
                        return Reach(cluster.id, provider, node, agent)
        raise ClusterNotUp(
            f"Cluster {cluster.name!r} cannot be reached. {cluster.reason or ''}".strip(),
            fix=Run("status", cluster.name),
        )

    def _cluster(self, owner: str, name: str) -> Cluster:
        with self._parts.database.read() as session:
            cluster = queries.latest_cluster(session, owner, name)
        if cluster.target is Target.DOWN:
            raise queries.no_such_cluster(name, ())
        if cluster.target is Target.STOPPED:
            raise ClusterNotUp(f"Cluster {name!r} is stopped.", fix=Run("start", name))
        return cluster
