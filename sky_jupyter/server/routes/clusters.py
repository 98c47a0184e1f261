"""The routes for clusters."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sky_jupyter.broker.autostop import with_flags
from sky_jupyter.broker.policy.standing import approve_autostop
from sky_jupyter.records import AutostopInfo
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.spec import Config
from sky_jupyter.submission import AutostopFlags


@dataclass(frozen=True)
class NamesBody:
    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ConfiguredBody(NamesBody):
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class StartBody(ConfiguredBody):
    autostop: AutostopFlags | None = None
    retry_until_up: bool = False


@dataclass(frozen=True)
class AutostopBody(NamesBody):
    autostop: AutostopInfo | None = None


@dataclass(frozen=True)
class DownBody(NamesBody):
    purge: bool = False


class Clusters(BrokerHandler):
    def get(self) -> None:
        names = self.get_query_arguments("name")
        self.answer(
            self.paged(lambda owner, page: self.broker.listings.clusters(owner, names, page))
        )


class ClustersRefresh(BrokerHandler):
    async def post(self) -> None:
        names = self.body(NamesBody).names
        await self.broker.refresh(self.owner, names)
        self.answer(self.broker.listings.clusters(self.owner, names))


class ClustersStart(BrokerHandler):
    async def post(self) -> None:
        body = self.body(StartBody)
        if body.autostop:
            wanted = with_flags(None, body.autostop)
            await approve_autostop(self.broker.parts, self.owner, body.names, wanted)
        config = self.home_config().merged(Config.from_json(body.config))
        self.answer(
            self.broker.control.start(
                self.owner, body.names, config, body.autostop, retry_until_up=body.retry_until_up
            )
        )


class ClustersAutostop(BrokerHandler):
    async def post(self) -> None:
        body = self.body(AutostopBody)
        self.answer(await self.broker.control.set_autostop(self.owner, body.names, body.autostop))


class ClustersHookLog(BrokerHandler):
    def get(self) -> None:
        name = self.get_query_argument("name")
        self.answer({"log": self.broker.listings.hook_log(self.owner, name)})


class ClustersStop(BrokerHandler):
    def post(self) -> None:
        self.answer(self.broker.control.stop(self.owner, self.body(NamesBody).names))


class ClustersDown(BrokerHandler):
    def post(self) -> None:
        body = self.body(DownBody)
        self.answer(self.broker.control.down(self.owner, body.names, purge=body.purge))


ROUTES: Routes = [
    ("/clusters", Clusters),
    ("/clusters/refresh", ClustersRefresh),
    ("/clusters/start", ClustersStart),
    ("/clusters/stop", ClustersStop),
    ("/clusters/down", ClustersDown),
    ("/clusters/autostop", ClustersAutostop),
    ("/clusters/hook-log", ClustersHookLog),
]
