"""The routes for named volumes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sky_jupyter.broker.volumes import Volumes
from sky_jupyter.providers import Caller
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.spec import Config
from sky_jupyter.spec.volumes import read_volume_map


@dataclass(frozen=True, kw_only=True)
class ListBody:
    # Without one, the broker's home gives it.
    config: dict[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ApplyBody(ListBody):
    # In the keys of a volume's file.
    volume: dict[str, Any]


@dataclass(frozen=True)
class DeleteBody(ListBody):
    name: str


class VolumesHandler(BrokerHandler):
    def volumes(self, body: ListBody) -> Volumes:
        config = self.home_config() if body.config is None else Config.from_json(body.config)
        return Volumes(self.broker.parts, self.owner, Caller(config=config))


class AllVolumes(VolumesHandler):
    async def get(self) -> None:
        self.answer(await self.volumes(ListBody()).all())

    async def post(self) -> None:
        body = self.body(ApplyBody)
        self.answer(await self.volumes(body).apply(read_volume_map(body.volume, {})))


class VolumesList(VolumesHandler):
    async def post(self) -> None:
        self.answer(await self.volumes(self.body(ListBody)).all())


class VolumesDelete(VolumesHandler):
    async def post(self) -> None:
        body = self.body(DeleteBody)
        self.answer(await self.volumes(body).delete(body.name))


ROUTES: Routes = [
    ("/volumes", AllVolumes),
    ("/volumes/list", VolumesList),
    ("/volumes/delete", VolumesDelete),
]
