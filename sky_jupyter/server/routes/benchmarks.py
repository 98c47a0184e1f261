"""The routes for benchmarks."""

from __future__ import annotations

from sky_jupyter.bench_records import BenchSubmission
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler


class Benchmarks(BrokerHandler):
    takes_dry_run = True

    async def get(self) -> None:
        self.answer(await self.broker.benchmarks.all(self.owner, self.get_query_arguments("name")))

    async def post(self) -> None:
        review = self.review()
        given = self.body(BenchSubmission)
        self.answer(await self.broker.benchmarks.launch(self.owner, given, review))


class BenchmarkDown(BrokerHandler):
    async def post(self, name: str) -> None:
        self.answer(await self.broker.benchmarks.down(self.owner, name))


class OneBenchmark(BrokerHandler):
    async def delete(self, name: str) -> None:
        self.answer(await self.broker.benchmarks.delete(self.owner, name))


ROUTES: Routes = [
    ("/benchmarks", Benchmarks),
    ("/benchmarks/([^/]+)/down", BenchmarkDown),
    ("/benchmarks/([^/]+)", OneBenchmark),
]
