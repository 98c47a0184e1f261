"""The routes for nodes' metrics."""

from __future__ import annotations

from sky_jupyter.server.base import Routes

ROUTES: Routes = []
