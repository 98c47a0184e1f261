"""The SDK's functions for forwarded ports."""

from __future__ import annotations

from sky_jupyter.client import Listing, forwards
from sky_jupyter.client.forwards import Forward as Forward
from sky_jupyter.forward_records import DEFAULT_EXPIRES_MINUTES, ForwardRequest


def forward(
    cluster_name: str,
    port: int | None = None,
    *,
    rank: int = 0,
    trust: bool = False,
    expires_minutes: float = DEFAULT_EXPIRES_MINUTES,
    via: str = "auto",
) -> Forward:
    """Give the browser a way to a port on a node, by default its `$SKY_JUPYTER_PORT`.

    Nothing needs to listen there yet. `via` is "auto", "localhost" or "jupyter". With `trust`, a
    page on Jupyter's origin has no sandbox, and can do all that you can do in Jupyter.
    """
    return forwards.open_forward(
        ForwardRequest(cluster_name, port, rank, trust, expires_minutes, via)
    )


def list_forwards() -> Listing[Forward]:
    """List the open forwards, oldest first."""
    return Listing(Forward, forwards.list_forwards())


def close_forward(forward_id: str) -> None:
    """End a forward's links and connections. The application goes on."""
    forwards.close_forward(forward_id)
