"""What the API says about forwarded ports, and where a Jupyter server shows them."""

from __future__ import annotations

from dataclasses import dataclass, field

PAGES_PATH = "sky-jupyter/forward"
# Set on answers that came through a user's Jupyter server.
THROUGH_JUPYTER_HEADER = "Sky-Jupyter-Through-Jupyter"
VIAS = ("auto", "localhost", "jupyter")
DEFAULT_EXPIRES_MINUTES = 12 * 60
MAX_EXPIRES_MINUTES = 30 * 24 * 60


@dataclass(frozen=True)
class ForwardRequest:
    cluster: str
    # By default, the port that the node's jobs see as $SKY_JUPYTER_PORT.
    port: int | None = None
    rank: int = 0
    trust: bool = False
    expires_minutes: float = DEFAULT_EXPIRES_MINUTES
    via: str = "auto"


@dataclass(frozen=True)
class ForwardInfo:
    """Holds no credential."""

    id: str
    cluster: str
    port: int
    rank: int
    trust: bool
    via: str
    expires_at: float
    # Below a Jupyter server's base URL. It asks for that server's login, then opens the page.
    path: str


@dataclass(frozen=True)
class ForwardLinks:
    """Credentials. A way in that the forward does not offer is None."""

    # On the broker's machine: an origin of its own, and a URL that shows whether it is in reach.
    localhost_url: str | None = field(repr=False)
    probe_url: str | None
    # Below a Jupyter server's base URL.
    jupyter_path: str | None = field(repr=False)
