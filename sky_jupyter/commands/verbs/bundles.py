"""The commands for runtime bundles."""

from __future__ import annotations

from sky_jupyter.commands.declare import Command, Group

COMMANDS: tuple[Command | Group, ...] = ()
