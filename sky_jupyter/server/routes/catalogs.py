"""The routes for price catalogs."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Any

from sky_jupyter.errors import UsageError
from sky_jupyter.providers.catalog.catalogs import PUBLISHED, Catalogs
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.spec import Config
from sky_jupyter.spec.infra import CLOUDS, read_cloud
from sky_jupyter.spec.places import Origin, Place


@dataclass(frozen=True)
class UpdateBody:
    clouds: list[str] = field(default_factory=list)
    force: bool = False
    config: dict[str, Any] | None = field(default=None, repr=False)


class AllCatalogs(BrokerHandler):
    async def get(self) -> None:
        from sky_jupyter.providers.catalog.updating import describe

        catalogs = Catalogs.at(self.broker.parts.home.catalogs)
        self.answer(
            await asyncio.to_thread(lambda: [describe(catalogs, c) for c in catalogs.clouds()])
        )


class CatalogsUpdate(BrokerHandler):
    async def post(self) -> None:
        from sky_jupyter.providers.catalog.updating import update

        body, home = self.body(UpdateBody), self.broker.parts.home
        if body.config is None:
            config = self.home_config()
        else:
            config = Config.from_json(body.config).outside_the_home("a request")
        catalogs, clouds = Catalogs.at(home.catalogs), list(map(_read_priced_cloud, body.clouds))
        self.answer(await asyncio.to_thread(update, catalogs, clouds, config, force=body.force))


def _read_priced_cloud(typed: str) -> str:
    cloud = read_cloud(typed, Place(Origin(error=UsageError)) / "cloud")
    if cloud in CLOUDS - PUBLISHED:
        fix = f"These have one: {', '.join(sorted(PUBLISHED))}."
        raise UsageError(f"{cloud} has no price catalog.", fix=fix)
    return cloud


ROUTES: Routes = [("/catalogs", AllCatalogs), ("/catalogs/update", CatalogsUpdate)]
