"""The broker's side of services, put together."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from sqlalchemy import select

from sky_jupyter.broker.links import Links
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.reconciler import Reconciler
from sky_jupyter.broker.serving.admission import ServiceAdmission
from sky_jupyter.broker.serving.certificates import Renewals
from sky_jupyter.broker.serving.control import ServiceControl
from sky_jupyter.broker.serving.gateway_keeper import GatewayKeeper
from sky_jupyter.broker.serving.scene import Stage
from sky_jupyter.broker.serving.steps import ServiceSteps
from sky_jupyter.broker.serving.watches import Watches
from sky_jupyter.errors import ClusterNotUp, Run
from sky_jupyter.nodes.gateways import Gateways
from sky_jupyter.state.service_models import Service

_TELLING_PATIENCE_SECONDS = 20
_TELLING_RETRY_SECONDS = 0.5


class Services:
    def __init__(
        self, parts: Parts, links: Links, gateways: Gateways, wake_cluster: Callable[[str], None]
    ) -> None:
        self._stage = stage = Stage(parts, wake_cluster)
        self._watches = Watches(parts.database.signals, self._wake)
        self._renewals = Renewals(stage, self._wake, self._tell)
        self._keeper = keeper = GatewayKeeper(stage, links, gateways)
        self._steps = ServiceSteps(stage, links, keeper, self._watches, self._renewals)
        self._reconciler = Reconciler(self._steps.step)
        self.admission = ServiceAdmission(stage, self._wake)
        self.control = ServiceControl(stage, links, self._wake, self._tell)

    def start(self) -> None:
        with self._stage.parts.database.read() as session:
            for key in session.scalars(select(Service.id).where(Service.live_name.is_not(None))):
                self._wake(key)

    async def close(self) -> None:
        """Gateways and replicas go on."""
        await self._reconciler.close()
        self._keeper.entrances.close()
        await self._renewals.close()
        await self._watches.close()

    def _wake(self, service_id: str) -> None:
        self._reconciler.wake(service_id)

    async def _tell(self, service_id: str) -> None:
        """Return once the gateway has all that is recorded now."""
        before = self._steps.plans_drawn
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TELLING_PATIENCE_SECONDS):
                await self._reconciler.step_now(service_id)
                while self._steps.published.get(service_id, 0) <= before:
                    await asyncio.sleep(_TELLING_RETRY_SECONDS)
                return
        with self._stage.read(service_id) as scene:
            service = scene.service
        raise ClusterNotUp(
            f"The gateway of service {service.name!r} does not have the change yet. It is "
            f"recorded, and holds from when it can be sent. {service.reason or ''}".strip(),
            fix=Run("serve", "status", service.name),
        )
