"""Keeps a service's gateway there, at the same URL, and serving by the latest plan."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping

from node_runtime.client import AgentClient
from node_runtime.errors import AgentRefused, AgentUnreachable
from node_runtime.serve.messages import GatewayPlan, GatewayReport, ReportRequest
from node_runtime.wire import from_json
from sky_jupyter.broker import transitions
from sky_jupyter.broker.access import Access
from sky_jupyter.broker.link import Link
from sky_jupyter.broker.links import Links
from sky_jupyter.broker.placement import Choice
from sky_jupyter.broker.serving import gateway_address, gateway_site, plans
from sky_jupyter.broker.serving.entrances import Entrances, service_url
from sky_jupyter.broker.serving.scene import Scene, Stage
from sky_jupyter.broker.serving.trust import url_host, with_names
from sky_jupyter.errors import SkyError
from sky_jupyter.nodes import gateways
from sky_jupyter.providers import Capability, Offer
from sky_jupyter.records import ClusterStatus
from sky_jupyter.service_records import GatewayOptions
from sky_jupyter.spec import Resources
from sky_jupyter.state.models import Cluster, Target

_REPORT_PATIENCE_SECONDS = 15
_ADDRESS_POLL_SECONDS = 2
# A gateway that has never served is made this many times before its version fails.
_FIRST_ATTEMPTS = 3
_LONGEST_PAUSE_SECONDS = 300


class Withdrawn(Exception):
    """The service was taken down or updated during the step."""


class GatewayAway(Exception):
    """The gateway is not there to be asked. With no reason, it is about to be."""

    def __init__(self, reason: str | None, *, is_failing: bool = False, seconds: float = 5) -> None:
        self.reason, self.is_failing, self.seconds = reason, is_failing, seconds


class GatewayKeeper:
    def __init__(self, stage: Stage, links: Links, wheels: gateways.Gateways) -> None:
        self._stage, self._parts, self._links, self._wheels = stage, stage.parts, links, wheels
        self.entrances = Entrances(stage, Access(stage.parts, links))

    async def link(self, service_id: str) -> Link:
        """Raises `GatewayAway`, having done what is due to bring it back."""
        with self._stage.read(service_id) as scene:
            cluster, is_new = scene.gateway, scene.service.endpoint is None
        self.entrances.restore(scene.service)
        link = self._links.get(cluster.id)
        if link and cluster.target is Target.UP and cluster.status is ClusterStatus.UP:
            if awaited := await self.entrances.find(service_id, link):
                raise GatewayAway(awaited, seconds=_ADDRESS_POLL_SECONDS)
            return link
        if cluster.deleted_at is not None:
            await self._make_again(service_id, cluster)
        elif cluster.status is ClusterStatus.STOPPED:
            self._start_again(service_id)
        elif cluster.status is ClusterStatus.UP:
            raise GatewayAway(None)
        elif cluster.failing_since is not None or cluster.troubled_since or not is_new:
            is_failing = cluster.failing_since is not None
            raise GatewayAway(f"Its gateway: {cluster.reason}", is_failing=is_failing, seconds=60)
        raise GatewayAway(f"Its gateway is being {'made' if is_new else 'brought back'}.")

    async def publish(
        self,
        service_id: str,
        link: Link,
        challenges: Mapping[str, str],
        known: GatewayReport | None = None,
    ) -> GatewayReport:
        """Return a report at the revision of the present plan."""
        with self._stage.write(service_id) as scene:
            if not scene.is_wanted:
                raise Withdrawn
            self._renew_names(scene, link)
            plan = plans.next_plan(scene, challenges)
        report = known or await self._report(link.agents[0])
        if report is None or report.revision != plan.revision:
            report = await self._apply(service_id, link.agents[0], plan, is_running=bool(report))
        return report

    def note_serving(self, scene: Scene) -> None:
        service = scene.service
        service.gateway_failures = 0
        if service.endpoint is None:
            host = url_host(scene.trust(), service.addresses)
            service.endpoint = service_url(service, host)
            scene.note(f"The gateway listens at {service.endpoint}. {service.audience}")

    async def _report(self, agent: AgentClient) -> GatewayReport | None:
        try:
            async with asyncio.timeout(_REPORT_PATIENCE_SECONDS):
                return await gateways.read_report(agent, ReportRequest())
        except TimeoutError:
            raise AgentUnreachable(f"It did not answer in {_REPORT_PATIENCE_SECONDS} s.") from None
        except AgentRefused as refusal:
            if refusal.status not in (404, 503):
                raise
            return None

    async def _apply(
        self, service_id: str, agent: AgentClient, plan: GatewayPlan, *, is_running: bool
    ) -> GatewayReport:
        if not is_running:
            await self._wheels.prepare(agent)
        try:
            report = await gateways.apply_plan(agent, plan)
        except AgentRefused as refusal:
            with self._stage.write(service_id) as scene:
                # Someone took the port after it was chosen. No URL is out yet, so it can move.
                if refusal.status == 409 and scene.service.endpoint is None and scene.is_wanted:
                    scene.take_down(scene.gateway)
                    scene.gateway.end_reason = refusal.message
            raise
        if report.revision != plan.revision:
            # It has seen a later revision than we have, as after a restore from a backup.
            with self._stage.write(service_id) as scene:
                scene.service.plan_revision = report.revision + 1
            raise GatewayAway(None, seconds=0)
        return report

    def _renew_names(self, scene: Scene, link: Link) -> None:
        service, node = scene.service, link.nodes[0]
        if not service.addresses:
            offer = from_json(Offer, scene.gateway.offer)
            is_here = self._parts.providers.is_embedded(offer.provider)
            service.addresses = gateway_address.addresses(
                service.host, offer, node, is_here=is_here
            )
            service.gateway_machine = node.details.get("host")
        trust = scene.trust()
        if (renewed := with_names(trust, service.addresses, scene.now)) is not trust:
            scene.set_trust(renewed)
            scene.note(f"A certificate is issued for {', '.join(service.addresses)}.")

    def _start_again(self, service_id: str) -> None:
        with self._stage.write(service_id) as scene:
            cluster, service = scene.gateway, scene.service
            if not scene.is_wanted:
                raise Withdrawn
            self._require_due(scene, cluster, cluster.observed_at)
            service.gateway_failures += 1
            seconds = scene.blueprint(scene.newest).request.config.provision_timeout_seconds
            transitions.want_up(cluster, scene.now + seconds)
            scene.to_wake.append(cluster.id)
            scene.note("The gateway was found stopped, and is started again.")

    async def _make_again(self, service_id: str, old: Cluster) -> None:
        with self._stage.write(service_id) as scene:
            service, request = scene.service, scene.blueprint(scene.newest).request
            is_hopeless = service.endpoint is None and self._give_up(scene, old)
        if is_hopeless:
            raise GatewayAway(f"Its gateway: {old.reason}", is_failing=True, seconds=300)
        self._require_due(scene, old, old.deleted_at)
        wanted = Resources(**old.wanted)
        choice = Choice(from_json(Offer, old.offer), wanted, old.account)
        if service.endpoint is None:
            with contextlib.suppress(SkyError):
                options = from_json(GatewayOptions, service.options)
                choice = await gateway_site.choose_gateway(
                    self._parts, request, options, service.id
                )
        with self._stage.write(service_id) as scene:
            if not scene.is_wanted:
                raise Withdrawn
            service = scene.service
            is_given = self._parts.providers.can(old.provider, Capability.ENDPOINTS)
            if service.endpoint is None or is_given:
                service.addresses, service.gateway_machine = [], None
            service.gateway_failures += 1
            cluster = gateway_site.add_gateway(self._parts, scene.session, service, choice, request)
            scene.to_wake.append(cluster.id)
            scene.note(f"The gateway is gone, and is made again. {old.reason or ''}")

    def _give_up(self, scene: Scene, old: Cluster) -> bool:
        """The next version, such as the cell run again, gets its own attempts."""
        if scene.service.gateway_failures >= _FIRST_ATTEMPTS - 1:
            scene.service.gateway_failures = 0
            scene.fail_version(scene.newest, f"Its gateway could not be made. {old.reason or ''}")
        return scene.goal is None

    def _require_due(self, scene: Scene, cluster: Cluster, ended_at: float | None) -> None:
        failures = scene.service.gateway_failures
        pause = min(2 ** min(failures, 10) - 1, _LONGEST_PAUSE_SECONDS)
        if (left := (ended_at or 0) + pause - self._parts.now()) > 0:
            raise GatewayAway(f"Its gateway: {cluster.reason}", is_failing=True, seconds=left)
