"""Opens the way from the gateway to each replica, and learns whether one is exposed beside it."""

from __future__ import annotations

import asyncio
import logging
import math
import weakref
from typing import cast
from urllib.parse import urlsplit

from node_runtime.errors import AgentError, AgentRefused
from node_runtime.serve.messages import RelayPlan, Role, Route
from node_runtime.wire import from_json, to_json
from sky_jupyter.broker.link import Link
from sky_jupyter.broker.links import Links
from sky_jupyter.broker.loopback import LOOPBACK
from sky_jupyter.broker.serving import health, plans, reach
from sky_jupyter.broker.serving.scene import Stage
from sky_jupyter.nodes import gateways
from sky_jupyter.providers import (
    Capability,
    EndpointProvider,
    ErrorKind,
    Node,
    Offer,
    ProviderError,
)
from sky_jupyter.service_records import ReplicaStatus
from sky_jupyter.state.service_models import Replica, Service

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 15
# For a cloud to take a new firewall rule, and again for the rule to take effect.
_FIREWALL_SECONDS = 60


class _NoWay(Exception):
    """A node has answered, and its answer is no."""


class Routes:
    def __init__(self, stage: Stage, links: Links) -> None:
        self._stage, self._links = stage, links
        # Whether each link's replica was ready when last asked. A new link may mean a new agent
        # on another port, and only a replica that is ready has shown where it listens.
        self._asked = weakref.WeakKeyDictionary[Link, bool]()
        self._let_in_at = weakref.WeakKeyDictionary[Link, float]()

    async def open(self, service_id: str, gateway: Link) -> bool:
        """Return whether all that were due could be asked."""
        with self._stage.read(service_id) as scene:
            service, replicas = scene.service, scene.replicas
        asking = (
            self._open_one(service, replica, link, gateway)
            for replica in replicas
            if replica.ended_at is None and replica.status is not ReplicaStatus.PROVISIONING
            if replica.route or replica.role != Role.DRAINING
            if (link := self._links.get(replica.cluster_id))
            if self._asked.get(link) != (replica.status is ReplicaStatus.READY)
        )
        return all(await asyncio.gather(*asking))

    async def _open_one(
        self, service: Service, replica: Replica, link: Link, gateway: Link
    ) -> bool:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                route, exposed_on = await self._ask(service, replica, link, gateway)
            async with asyncio.timeout(_FIREWALL_SECONDS):
                route = await self._let_in(replica, link, route)
            if route.node_id and replica.route is None:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await _require_reach(gateway, route)
        except _NoWay as refusal:
            waited = self._stage.parts.now() - self._let_in_at.get(link, -math.inf)
            if replica.route is None and waited > _FIREWALL_SECONDS:
                self._fail(replica, str(refusal))
            return False
        except (AgentError, ProviderError, TimeoutError) as error:
            log.warning("Service %s: no way to replica %d: %r", service.name, replica.number, error)
            return False
        with self._stage.write(service.id) as scene:
            if (row := scene.session.get_one(Replica, replica.id)).ended_at is None:
                row.route, row.exposed_on = to_json(route), exposed_on
        self._asked[link] = replica.status is ReplicaStatus.READY
        return True

    async def _ask(
        self, service: Service, replica: Replica, link: Link, gateway: Link
    ) -> tuple[Route, str | None]:
        node = link.nodes[0]
        port = replica.fixed_port or node.task_port
        if port is None:
            raise _NoWay("Its node keeps no port for tasks.")
        is_beside = reach.share_a_host(gateway.nodes[0], node)
        on_network = not (is_beside or reach.is_loopback(node.internal_ip))
        plan = RelayPlan(plans.gateway_name(service), port, on_network)
        try:
            relay = await gateways.open_relay(link.agents[0], plan)
        except AgentRefused as refusal:
            raise _NoWay(f"Its node cannot relay for the gateway. {refusal}") from refusal
        relayed = Route(node.internal_ip, relay.agent_port, node.id)
        return Route(LOOPBACK, port) if is_beside else relayed, relay.exposed_on

    async def _let_in(self, replica: Replica, link: Link, route: Route) -> Route:
        """Open the agent's port in the replica's firewall, if it has one. Return the way there."""
        parts, head = self._stage.parts, link.nodes[0]
        with self._stage.read(replica.service_id) as scene:
            offer = from_json(Offer, scene.cluster(replica).offer)
            gateway = from_json(Offer, scene.gateway.offer)
        if not parts.providers.can(offer.provider, Capability.FIREWALL):
            return route
        provider = cast(EndpointProvider, parts.providers.get(offer.provider))
        if replica.route is None or from_json(Route, replica.route).port != route.port:
            await _open_port(provider, head, route.port)
            self._let_in_at.setdefault(link, parts.now())
        if reach.are_neighbours(offer, gateway):
            return route
        found = (await provider.endpoints(head, [route.port]))[route.port]
        if found.address is None:
            raise _NoWay(f"The gateway has no way to its node. {found.note or ''}".strip())
        address = urlsplit(f"//{found.address}")
        return Route(address.hostname or "", address.port or route.port, route.node_id)

    def _fail(self, replica: Replica, reason: str) -> None:
        with self._stage.write(replica.service_id) as scene:
            if (row := scene.session.get_one(Replica, replica.id)).ended_at is None:
                health.fail(scene, row, ReplicaStatus.FAILED_PROVISION, reason, blame=True)


async def _open_port(provider: EndpointProvider, head: Node, port: int) -> None:
    try:
        await provider.open_ports([head], [port])
    except ProviderError as error:
        if error.kind in (ErrorKind.UNKNOWN_OUTCOME, ErrorKind.THROTTLED):
            raise
        # Trying for ever would pay for a replica that can never be ready.
        cause = f"{error} {error.fix or ''}".strip()
        raise _NoWay(f"Its agent's port could not be opened to the gateway. {cause}") from error


async def _require_reach(gateway: Link, route: Route) -> None:
    if obstacle := await gateways.check_reach(gateway.agents[0], route.host, route.port):
        raise _NoWay(
            f"The gateway cannot reach its node at {route.host}:{route.port}: "
            f"{obstacle.rstrip('.')}. Let the gateway through that host's firewall, or put it "
            "beside the replicas with --gateway."
        )
