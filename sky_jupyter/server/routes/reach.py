"""The route for shells and copies. The agent holds their state, and the broker passes them on."""

from __future__ import annotations

from node_runtime.errors import AgentRefused, AgentUnreachable
from node_runtime.lifecycle.messages import ENDING_STATUS
from sky_jupyter.errors import ClusterNotUp, DiskFull, Run, SkyError, VersionMismatch, WaitTimeout
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler

_CONTENT_TYPE = "application/octet-stream"


class NodeSession(BrokerHandler):
    # Reading is a POST too, so that all of it takes the right to execute.
    async def post(self, name: str, rank: str, step: str) -> None:
        reach = await self.broker.access.reach(self.owner, name, int(rank))
        try:
            answer = await reach.agent.call("POST", f"/v1/{step}", self.request.body)
        except AgentUnreachable as error:
            raise WaitTimeout(error.message, fix=Run("status", name)) from error
        except AgentRefused as refusal:
            raise _explain(refusal, name) from refusal
        self.request.connection.stream.set_nodelay(True)  # type: ignore[union-attr]
        await self.finish(answer, set_content_type=_CONTENT_TYPE)


def _explain(refusal: AgentRefused, name: str) -> SkyError:
    if refusal.status == 404:
        return VersionMismatch(refusal.message, fix=f"Stop and start cluster {name!r} to renew it.")
    if refusal.status == 507:
        return DiskFull(refusal.message, fix="Free some space there and try again.")
    return (ClusterNotUp if refusal.status == ENDING_STATUS else SkyError)(refusal.message)


_STEP = "(?:shells|copies)/[0-9a-f]{32}/[a-z]+/[0-9]{1,18}"

ROUTES: Routes = [(f"/clusters/([^/]+)/nodes/([0-9]{{1,9}})/({_STEP})", NodeSession)]
