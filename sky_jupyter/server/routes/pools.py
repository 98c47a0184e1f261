"""The routes for pools of SSH hosts."""

from __future__ import annotations

from sky_jupyter.server.base import Routes

ROUTES: Routes = []
