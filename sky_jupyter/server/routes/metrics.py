"""The stream of a cluster's metrics. Nodes are asked only while it is open, and nothing is kept."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from typing import Any

from node_runtime.errors import AgentRefused, AgentUnreachable
from sky_jupyter.errors import SkyError
from sky_jupyter.records import ClusterInfo, ClusterStatus
from sky_jupyter.server.base import Routes
from sky_jupyter.server.streams import StreamingHandler
from sky_jupyter.state import queries
from sky_jupyter.state.describing import describe_cluster

_INTERVAL_SECONDS = 2
_PATIENCE_SECONDS = 6

Line = dict[str, Any]


class MetricsStream(StreamingHandler):
    """Lines of JSON: in each round the cluster's record, then each node's answer as it comes."""

    async def get(self, name: str) -> None:
        cluster = self._cluster(name)
        self.begin("application/x-ndjson")
        answers: asyncio.Queue[Line] = asyncio.Queue()
        asking: dict[int, asyncio.Task[None]] = {}
        try:
            while True:
                # This raises once the watcher has gone, before any node is asked again.
                await self._send_line({"kind": "cluster", "cluster": vars(cluster)})
                is_up = cluster.status is ClusterStatus.UP and cluster.target == "up"
                for rank in range(cluster.num_nodes if is_up else 0):
                    if rank not in asking or asking[rank].done():
                        asking[rank] = asyncio.create_task(self._report(name, rank, answers))
                await self._pass_on_for_one_round(answers)
                cluster = self._cluster(name)
        finally:
            for task in asking.values():
                task.cancel()

    def _cluster(self, name: str) -> ClusterInfo:
        with self.broker.parts.database.read() as session:
            return describe_cluster(queries.latest_cluster(session, self.owner, name))

    async def _pass_on_for_one_round(self, answers: asyncio.Queue[Line]) -> None:
        deadline = asyncio.get_running_loop().time() + _INTERVAL_SECONDS
        with contextlib.suppress(TimeoutError):
            while True:
                async with asyncio.timeout_at(deadline):
                    line = await answers.get()
                await self._send_line(line)

    async def _send_line(self, line: Line) -> None:
        await self.send(json.dumps(line, default=vars).encode() + b"\n")

    async def _report(self, name: str, rank: int, answers: asyncio.Queue[Line]) -> None:
        sample, trouble = None, None
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                reach = await self.broker.access.reach(self.owner, name, rank)
                sample = json.loads(await reach.agent.call("GET", "/v1/metrics"))
        except (SkyError, AgentUnreachable) as error:
            trouble = error.message
        except TimeoutError:
            trouble = f"The node did not answer in {_PATIENCE_SECONDS} seconds."
        except AgentRefused as refusal:
            renew = f" Stop and start cluster {name!r} to renew it."
            trouble = refusal.message + (renew if refusal.status == 404 else "")
        answers.put_nowait(
            {"kind": "node", "rank": rank, "at": time.time(), "sample": sample, "trouble": trouble}
        )


ROUTES: Routes = [("/clusters/([^/]+)/metrics", MetricsStream)]
