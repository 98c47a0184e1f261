"""Fetches the last results from a head that stopped itself while nobody was listening."""

from __future__ import annotations

import asyncio
import contextlib

from node_runtime.client import AgentClient
from node_runtime.wire import JobStatus
from sky_jupyter.broker.feed_reader import FeedReader
from sky_jupyter.broker.lifecycle import LifecycleSync
from sky_jupyter.broker.parts import Parts
from sky_jupyter.providers import Node, Provider
from sky_jupyter.state.models import Cluster, Job
from sky_jupyter.state.queries import IS_ACTIVE, has_jobs, jobs_of

# A stopped node has nothing new to say, so silence means that it has said everything.
_SILENCE_SECONDS = 5


async def collect(parts: Parts, cluster: Cluster, provider: Provider, head: Node) -> None:
    """Leaves an agent on the node, for the caller's `stop` or `terminate` to end."""
    (agent,) = await parts.agents.connect(provider, [head], cluster.offer["cpus"], None)
    try:
        last_job = await LifecycleSync(parts, cluster.id, agent).ask_once()
        with parts.database.write() as session:
            # These came as it was stopping, and it refused them.
            refused = (Job.status == JobStatus.INIT, Job.number > last_job)
            for job in jobs_of(session, cluster.id, *refused, Job.cancel_wanted.is_(False)):
                job.released = False
        with contextlib.suppress(TimeoutError):
            await _read_feed(parts, cluster.id, agent)
    finally:
        agent.close()


async def _read_feed(parts: Parts, cluster_id: str, agent: AgentClient) -> None:
    reader = FeedReader(parts, cluster_id)
    async with contextlib.aclosing(agent.feed(reader.request())) as batches:
        while _awaits_reports(parts, cluster_id):
            reader.record(await asyncio.wait_for(anext(batches), _SILENCE_SECONDS))


def _awaits_reports(parts: Parts, cluster_id: str) -> bool:
    with parts.database.read() as session:
        return has_jobs(session, cluster_id, IS_ACTIVE, Job.released.is_(True))
