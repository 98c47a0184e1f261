"""The routes for accelerators."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from sky_jupyter.broker.accelerators import Accelerators
from sky_jupyter.broker.tenancy.bodies import vetted_config
from sky_jupyter.errors import UsageError
from sky_jupyter.providers import Caller
from sky_jupyter.providers.catalog import Catalogs
from sky_jupyter.providers.catalog.comparing import Detail
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.spec import Config


@dataclass(frozen=True)
class LabelBody:
    infra: str | None = None
    config: dict[str, Any] | None = field(default=None, repr=False)


class AcceleratorsHandler(BrokerHandler):
    def accelerators(self, infra: str | None, settings: dict[str, Any] | None) -> Accelerators:
        if settings is None:
            config = self.home_config()
        else:
            config = Config.from_json(settings).outside_the_home("a request")
        return Accelerators(self.broker.parts.providers, self.owner, Caller(config=config), infra)


class AllAccelerators(AcceleratorsHandler):
    async def get(self) -> None:
        infra, name, config = (
            self.get_query_argument(key, None) or None for key in ("infra", "name", "config")
        )
        try:
            settings = None if config is None else json.loads(config)
        except (ValueError, RecursionError):
            raise UsageError("config must be JSON.") from None
        settings = vetted_config(self.broker.parts, self.owner, settings)
        accelerators = self.accelerators(infra, settings)
        if not self.flag("prices", False):
            self.answer(await accelerators.all(name))
            return
        detail = Detail(self.flag("all_types", False), self.flag("all_regions", False))
        catalogs = Catalogs.at(self.broker.parts.home.catalogs)
        self.answer(await accelerators.with_prices(name, catalogs, detail))


class AcceleratorsLabel(AcceleratorsHandler):
    async def post(self) -> None:
        body = self.body(LabelBody)
        self.answer(await self.accelerators(body.infra, body.config).label())


ROUTES: Routes = [("/accelerators", AllAccelerators), ("/accelerators/label", AcceleratorsLabel)]
