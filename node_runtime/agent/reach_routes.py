"""Shells, and copies out of the node."""

from __future__ import annotations

from node_runtime.agent.handler import Handler

ROUTES: dict[str, type[Handler]] = {}
