"""What one step of one cluster works with, and the ways in which a step can end."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy.orm import Session

from sky_jupyter.broker import transitions
from sky_jupyter.broker.bill import usage
from sky_jupyter.broker.links import Links
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.reconciler import Forget, Step, Wait
from sky_jupyter.broker.tags import cluster_tags
from sky_jupyter.providers import Capability, Node, Provider, ProviderError, Tags
from sky_jupyter.state.models import Cluster, Target
from sky_jupyter.state.queries import cluster_by_id

log = logging.getLogger(__name__)

RESYNC = Wait(300)
# `ClusterSteps` lengthens this one while nothing changes.
POLL = Wait(0.5)
# A limit is looked at just after it has passed, and not just before.
_SLACK_SECONDS = 0.05


@dataclass(frozen=True)
class Turn:
    parts: Parts
    links: Links
    # As it was when the step began.
    cluster: Cluster
    _provider: Provider
    # Nothing woke it: it is only the slow resync.
    is_routine: bool = False

    @property
    def provider(self) -> Provider:
        """Asked for at each call, since another broker may have taken over during the last."""
        self.parts.database.require_hold()
        return self._provider

    def tags(self) -> Tags:
        return cluster_tags(self.parts.broker_id, self.cluster)

    async def nodes(self) -> list[Node]:
        try:
            nodes = self._polled_nodes() or await self.provider.list_nodes(self.tags())
        except ProviderError as error:
            unknown = f"Its state is unknown. {error}"
            raise ProviderError(error.kind, unknown, fix=error.fix) from error
        usage.observe(self.parts, self.cluster, nodes)
        self.links.lookout.note(self.cluster, self.provider, nodes)
        return nodes

    def _polled_nodes(self) -> list[Node] | None:
        link = self.links.get(self.cluster.id)
        if not (link and self.is_routine and self.cluster.target is Target.UP):
            return None
        return link.nodes if self.links.lookout.vouches_for(self.cluster, link.nodes) else None

    @property
    def lags(self) -> bool:
        return Capability.LAGS in self.provider.capabilities

    @contextlib.contextmanager
    def updating(self) -> Iterator[tuple[Session, Cluster, float]]:
        with self.parts.database.write() as session:
            yield session, cluster_by_id(session, self.cluster.id), self.parts.now()

    async def forget(self, reason: str | None) -> Step:
        await self.links.close(self.cluster.id)
        self.links.call_off_wind_down(self.cluster.id)
        with self.updating() as (session, row, now):
            if row.target is Target.UP and not row.provisioned:
                # It was stopped before it was made, and is now wanted after all.
                return Wait(0)
            row.failing_since = None
            transitions.forget_cluster(session, row, reason, now)
        log.info("Cluster %s is gone. %s", self.cluster.name, reason or "")
        return Forget()

    def wait(self, reason: str) -> Step:
        with self.updating() as (session, row, now):
            row.observed_at, row.failing_since = now, None
            if row.target is self.cluster.target:
                transitions.hold_up(session, row, reason, now, is_final=False)
        return self.next_look(row) if row.target is self.cluster.target else Wait(0)

    def next_look(self, cluster: Cluster, seconds: float = RESYNC.seconds) -> Wait:
        if not self.parts.providers.can(cluster.provider, Capability.WATCH):
            return POLL
        if cluster.up_deadline is not None:
            seconds = min(seconds, max(cluster.up_deadline - self.parts.now(), 0))
        return Wait(min(seconds + _SLACK_SECONDS, RESYNC.seconds))


def explain(error: Exception) -> str:
    return f"{getattr(error, 'message', error)} {getattr(error, 'fix', None) or ''}".strip()
