"""The routes by which a client sends a workdir or a file mount."""

from __future__ import annotations

import asyncio

from sky_jupyter.broker.tenancy import uploads
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler


class Trees(BrokerHandler):
    async def post(self, tree_id: str) -> None:
        asked = self.broker.parts, self.owner, tree_id, self.request.body or None
        self.answer({"missing": await asyncio.to_thread(uploads.missing, *asked)})


class Chunks(BrokerHandler):
    async def post(self) -> None:
        await asyncio.to_thread(uploads.add_pack, self.broker.parts, self.owner, self.request.body)
        self.answer({})


ROUTES: Routes = [("/trees/([0-9a-f]+)", Trees), ("/chunks", Chunks)]
