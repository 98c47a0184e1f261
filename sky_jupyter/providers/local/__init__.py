"""Nodes that are folders on the broker's own machine."""

from sky_jupyter.providers.local.provider import LocalProvider

__all__ = ["LocalProvider"]
