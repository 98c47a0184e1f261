"""One repeatable step from what a service is towards what is wanted of it.

Everything that it decides is written before it is acted on, and it acts only on what is written,
so a restart at any instant goes on from there.
"""

from __future__ import annotations

import asyncio
import contextlib

from node_runtime.errors import AgentError
from node_runtime.serve.messages import GatewayReport, Role
from sky_jupyter.broker.link import Link
from sky_jupyter.broker.links import Links
from sky_jupyter.broker.reconciler import Forget, Retry, Step, Wait
from sky_jupyter.broker.serving import adoption, scaling, summary, teardown, versions
from sky_jupyter.broker.serving.certificates import Renewals
from sky_jupyter.broker.serving.gateway_keeper import GatewayAway, GatewayKeeper, Withdrawn
from sky_jupyter.broker.serving.health import Examination, has_failed
from sky_jupyter.broker.serving.routes import Routes
from sky_jupyter.broker.serving.scene import Scene, Stage
from sky_jupyter.broker.serving.watches import Watches
from sky_jupyter.broker.tags import cluster_tags
from sky_jupyter.errors import SkyError
from sky_jupyter.providers import NodeState, ProviderError, TroubleKind
from sky_jupyter.service_records import ServiceStatus
from sky_jupyter.state.models import Cluster

_RESYNC_SECONDS = 300
_SOON_SECONDS = 2
# A limit is looked at just after it has passed, and not just before.
_SLACK_SECONDS = 0.05
_PROVIDER_PATIENCE_SECONDS = 15
# CONTROLLER_FAILED ends a user's wait, so a fault gets this long to be repaired first.
_GATEWAY_PATIENCE_SECONDS = 60


class ServiceSteps:
    def __init__(
        self,
        stage: Stage,
        links: Links,
        keeper: GatewayKeeper,
        watches: Watches,
        renewals: Renewals,
    ) -> None:
        self._stage, self._links, self._keeper = stage, links, keeper
        self._watches, self._renewals = watches, renewals
        self._routes = Routes(stage, links)
        self.plans_drawn = 0
        # By service id, that count as of the last plan that its gateway took.
        self.published: dict[str, int] = {}
        self._failing_since: dict[str, float] = {}

    async def step(self, service_id: str) -> Step:
        self._watches.follow_children(service_id)
        with self._stage.read(service_id) as scene:
            is_wanted = scene.is_wanted
        try:
            return await self._serve(service_id) if is_wanted else self._take_down(service_id)
        except Withdrawn:
            return Wait(0)
        except GatewayAway as away:
            if away.reason:
                await self._without_gateway(service_id, away.reason, is_failing=away.is_failing)
            is_timed = service_id in self._failing_since
            return Wait(min(away.seconds, _GATEWAY_PATIENCE_SECONDS) if is_timed else away.seconds)
        except (AgentError, ProviderError) as error:
            reason = f"Its gateway: {error} {getattr(error, 'fix', None) or ''}".strip()
            await self._without_gateway(service_id, reason, is_failing=True)
            return Retry()

    async def _serve(self, service_id: str) -> Step:
        gateway = await self._keeper.link(service_id)
        reclaimed = await self._reclaimed(service_id)
        with self._stage.read(service_id) as scene:
            version = scene.service.last_version
        report = await self._publish(service_id, gateway, None)
        with self._stage.write(service_id) as scene:
            _require_current(scene, version)
            self._keeper.note_serving(scene)
            hindrance = self._hindrance(scene, report)
            due = self._examine(scene, report, reclaimed)
            adoption.hand_back(scene)
            scaling.follow_proposal(scene, report)
            if is_settled := hindrance is None:
                scaling.assign_roles(scene)
        if not await self._routes.open(service_id, gateway):
            due.append(_SOON_SECONDS)
        # Before the launches, which may be slow, so that traffic moves at once.
        due += await self._drain(service_id, gateway, report)
        hindrance = hindrance or await scaling.launch_replicas(
            self._stage, service_id, version, gateway
        )
        with self._stage.write(service_id) as scene:
            _require_current(scene, version)
            before = scene.newest.status
            summary.summarise(scene, hindrance.reason if hindrance else None, is_settled=is_settled)
            if scene.newest.status is not before:
                # The gateway has yet to hear that it may now scale to zero.
                due.append(0)
            troubles = self._renewals.trouble(service_id), adoption.failed_trial(scene, report)
            blocked = self._keeper.entrances.restore(scene.service)
            due += [_SOON_SECONDS] if blocked else []
            summary.set_warnings(scene, blocked, *troubles)
            versions.forget_old_versions(scene)
        self._failing_since.pop(service_id, None)
        due.append(hindrance.seconds if hindrance else _RESYNC_SECONDS)
        return Wait(min(due) + _SLACK_SECONDS)

    def _hindrance(self, scene: Scene, report: GatewayReport) -> scaling.Hindrance | None:
        """What must be known before any replica is launched or retired."""
        if not self._renewals.attend(scene) and scene.goal:
            return scaling.Hindrance("Its certificate is being ordered.", _RESYNC_SECONDS)
        if adoption.judge_trials(scene, report):
            return scaling.Hindrance("Its replicas are asked with the new probe.", _SOON_SECONDS)
        return None

    async def _drain(self, service_id: str, gateway: Link, known: GatewayReport) -> list[float]:
        """Send what was decided, and remove the replicas that the gateway is done with."""
        with self._stage.read(service_id) as scene:
            drained = {each.number for each in scene.replicas if each.role == Role.DRAINING}
        report = await self._publish(service_id, gateway, known)
        self._watches.follow_gateway(service_id, gateway.agents[0], known.stamp)
        with self._stage.write(service_id) as scene:
            _require_wanted(scene)
            return scaling.finish_drains(scene, report, drained)

    async def _publish(
        self, service_id: str, gateway: Link, known: GatewayReport | None
    ) -> GatewayReport:
        turn = self.plans_drawn = self.plans_drawn + 1
        challenges = self._renewals.challenges(service_id)
        report = await self._keeper.publish(service_id, gateway, challenges, known)
        self.published[service_id] = turn
        return report

    def _examine(
        self, scene: Scene, report: GatewayReport | None, reclaimed: set[str]
    ) -> list[float]:
        linked = [it.cluster_id for it in scene.replicas if self._links.is_open(it.cluster_id)]
        examination = Examination(scene, report, linked, reclaimed)
        examination.run()
        # Its provider may know that the machine is gone long before its link times out.
        scene.to_wake += examination.suspects
        return examination.due

    async def _reclaimed(self, service_id: str) -> set[str]:
        """A spot machine that is being taken back may fail its job first."""
        with self._stage.read(service_id) as scene:
            clusters = [
                cluster
                for replica in scene.replicas
                if replica.ended_at is None and (cluster := scene.cluster(replica)).offer["spot"]
                if cluster.used and has_failed(scene.job(replica))
            ]
        return {each.id for each in clusters if await self._lost_a_node(each)}

    async def _lost_a_node(self, cluster: Cluster) -> bool:
        parts = self._stage.parts
        with contextlib.suppress(ProviderError, SkyError, TimeoutError):
            async with asyncio.timeout(_PROVIDER_PATIENCE_SECONDS):
                provider = parts.providers.get(cluster.provider)
                nodes = await provider.list_nodes(cluster_tags(parts.broker_id, cluster))
            if any(it.trouble and it.trouble.kind is TroubleKind.OUT_OF_MEMORY for it in nodes):
                return False
            there = [it for it in nodes if it.state in (NodeState.RUNNING, NodeState.UNREACHABLE)]
            return len(there) < cluster.num_nodes
        return False

    async def _without_gateway(self, service_id: str, reason: str, *, is_failing: bool) -> None:
        reclaimed = await self._reclaimed(service_id)
        with self._stage.write(service_id) as scene:
            if not scene.is_wanted:
                return
            self._examine(scene, None, reclaimed)
            summary.set_status(scene, self._status_without_gateway(scene, is_failing), reason)

    def _status_without_gateway(self, scene: Scene, is_failing: bool) -> ServiceStatus:
        service = scene.service
        since = self._failing_since.pop(service.id, scene.now)
        if not is_failing:
            return ServiceStatus.CONTROLLER_INIT
        if scene.goal is None or service.status is ServiceStatus.CONTROLLER_FAILED:
            return ServiceStatus.CONTROLLER_FAILED
        if scene.now - since >= _GATEWAY_PATIENCE_SECONDS:
            return ServiceStatus.CONTROLLER_FAILED
        self._failing_since[service.id] = since
        return ServiceStatus.CONTROLLER_INIT

    def _take_down(self, service_id: str) -> Step:
        self._renewals.drop(service_id)
        with self._stage.write(service_id) as scene:
            if scene.service.deleted_at is None:
                teardown.go_on_down(scene)
            if scene.service.deleted_at is None:
                return Wait(_RESYNC_SECONDS)
        self._watches.drop(service_id)
        self._keeper.entrances.drop(service_id)
        self.published.pop(service_id, None)
        self._failing_since.pop(service_id, None)
        return Forget()


def _require_wanted(scene: Scene) -> None:
    if not scene.is_wanted:
        raise Withdrawn


def _require_current(scene: Scene, version: int) -> None:
    """What the gateway said under one version must not be taken for news of the next."""
    _require_wanted(scene)
    if scene.service.last_version != version:
        raise Withdrawn
