"""The routes for listing and enabling providers."""

from __future__ import annotations

from dataclasses import dataclass, field

from sky_jupyter.providers import Caller
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.server.routes.clusters import ConfiguredBody
from sky_jupyter.spec import Config


@dataclass(frozen=True)
class CheckBody(ConfiguredBody):
    environment: dict[str, str] | None = field(default=None, repr=False)


class EnabledProviders(BrokerHandler):
    """What each can do. None of them is contacted."""

    def get(self) -> None:
        providers = self.broker.parts.providers
        enabled = map(providers.get, sorted(providers.accounts(self.owner)))
        self.answer(
            [
                {"name": each.name, "capabilities": sorted(c.value for c in each.capabilities)}
                for each in enabled
            ]
        )


class ProvidersCheck(BrokerHandler):
    async def post(self) -> None:
        body = self.body(CheckBody)
        if body.names:
            self.person.require_admin("enable a provider")
        if not self.person.is_admin:
            self.answer(self.broker.parts.providers.as_recorded(self.owner))
            return
        config = Config.from_json(body.config)
        caller, allowed = Caller(self.variables(body.environment), config), config.allowed_clouds
        self.answer(
            await self.broker.parts.providers.check(self.owner, body.names, caller, allowed)
        )


ROUTES: Routes = [("/providers", EnabledProviders), ("/providers/check", ProvidersCheck)]
