"""The API. `docs/api.md` describes each route."""

from __future__ import annotations

from sky_jupyter.errors import NotFound
from sky_jupyter.records import VERSION_HEADER
from sky_jupyter.server.base import INFO_SETTING, Routes
from sky_jupyter.server.bodies import version_mismatch
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.server.routes import (
    auditing,
    benchmarks,
    bundles,
    catalogs,
    clusters,
    costs,
    events,
    forwards,
    gpus,
    jobs,
    managed,
    managed_logs,
    metrics,
    observing,
    plans,
    pools,
    providers,
    reach,
    results,
    secrets,
    services,
    sessions,
    storage,
    storage_copies,
    team,
    uploads,
    volumes,
    worker_pools,
)


class UnknownRoute(BrokerHandler):
    def get(self) -> None:
        detail = f"The broker has no route {self.request.method} {self.request.path}."
        client_version = self.request.headers.get(VERSION_HEADER)
        if client_version in (None, self.settings[INFO_SETTING].version):
            raise NotFound(detail)
        raise version_mismatch(client_version, detail)

    post = put = delete = get


ROUTES: Routes = [
    *events.ROUTES,
    *clusters.ROUTES,
    *jobs.ROUTES,
    *uploads.ROUTES,
    *secrets.ROUTES,
    *managed.ROUTES,
    *managed_logs.ROUTES,
    *results.ROUTES,
    *plans.ROUTES,
    *pools.ROUTES,
    *bundles.ROUTES,
    *forwards.ROUTES,
    *reach.ROUTES,
    *sessions.ROUTES,
    *metrics.ROUTES,
    *observing.ROUTES,
    *worker_pools.ROUTES,
    *benchmarks.ROUTES,
    *services.ROUTES,
    *providers.ROUTES,
    *volumes.ROUTES,
    *storage.ROUTES,
    *storage_copies.ROUTES,
    *gpus.ROUTES,
    *auditing.ROUTES,
    *costs.ROUTES,
    *catalogs.ROUTES,
    *team.ROUTES,
    ("/.*", UnknownRoute),
]
