"""The routes for worker pools."""

from __future__ import annotations

from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.worker_submission import WorkerPoolSubmission


class WorkerPools(BrokerHandler):
    takes_dry_run = True

    def get(self) -> None:
        names = self.get_query_arguments("name")
        found = self.listed(lambda owner: self.broker.managed.pools.status(owner, names))
        self.answer(self.page.of(found, lambda each: each.id))

    async def post(self) -> None:
        review = self.review()
        given = self.body(WorkerPoolSubmission)
        self.answer(await self.broker.managed.pools.apply(self.owner, given, review))


class WorkerPool(BrokerHandler):
    def delete(self, name: str) -> None:
        purge = self.flag("purge", False)
        self.answer(self.broker.managed.pools.down(self.owner, name, purge=purge))


ROUTES: Routes = [("/worker-pools", WorkerPools), ("/worker-pools/([^/]+)", WorkerPool)]
