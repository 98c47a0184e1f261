"""A forwarded port, and the link by which this process's user can reach it."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import httpx

from node_runtime.wire import from_json
from sky_jupyter.client import default_client
from sky_jupyter.errors import Run, Unsupported, UsageError
from sky_jupyter.forward_records import (
    THROUGH_JUPYTER_HEADER,
    ForwardInfo,
    ForwardLinks,
    ForwardRequest,
)


@dataclass(frozen=True)
class Forward(ForwardInfo):
    """An open forward. None of its fields is a credential."""

    # Works only with the Jupyter login. None where no Jupyter server was found.
    url: str | None = None

    def secret_url(self) -> str:
        """Return a link that lets anyone in until it expires. Keep it out of saved output."""
        connection = default_client().connection
        links = from_json(ForwardLinks, connection.send("POST", f"/forwards/{self.id}/links"))
        if links.localhost_url and (connection.remote is None or self.via == "localhost"):
            return links.localhost_url
        if self.url and links.jupyter_path:
            return self.url.removesuffix(self.path) + links.jupyter_path
        raise Unsupported(
            "This forward is shown by a Jupyter server, and none was found.",
            fix="Run this in JupyterLab, or on the broker's machine without --via jupyter.",
        )

    def _repr_html_(self) -> str | None:
        if self.url is None:
            return None
        # From the root, so that it holds under whatever name the browser knows this server by.
        server = _own_server()
        is_own = self.url == server.origin + server.base_url + self.path
        href = server.base_url + self.path if is_own else self.url
        node = f", node {self.rank}" if self.rank else ""
        label = escape(f"Open port {self.port} of {self.cluster}{node}")
        return f'<a href="{escape(href)}" target="_blank" rel="noopener noreferrer">{label}</a>'


def open_forward(request: ForwardRequest) -> Forward:
    body = json.dumps(vars(request)).encode()
    response = default_client().connection.request("POST", "/forwards", content=body)
    return _with_url(response.json(), response)


def list_forwards() -> list[Forward]:
    response = default_client().connection.request("GET", "/forwards")
    return [_with_url(fields, response) for fields in response.json()]


def close_forward(forward_id: str) -> ForwardInfo:
    if not (isinstance(forward_id, str) and forward_id.isascii() and forward_id.isalnum()):
        raise UsageError(f"{forward_id!r} is not a forward's id.", fix=Run("forwards", "ls"))
    answer = default_client().connection.send("DELETE", f"/forwards/{forward_id}")
    return from_json(ForwardInfo, answer)


def _with_url(fields: dict[str, Any], response: httpx.Response) -> Forward:
    remote, server = default_client().connection.remote, _own_server()
    if remote and THROUGH_JUPYTER_HEADER in response.headers:
        base = f"{remote.url}/"
    else:
        base = server.origin + server.base_url
    return from_json(Forward, {**fields, "url": base + fields["path"] if base else None})


@dataclass(frozen=True)
class _Server:
    origin: str = ""
    base_url: str = ""


def _own_server() -> _Server:
    """Find the Jupyter server whose kernel or terminal this is."""
    if prefix := os.environ.get("JUPYTERHUB_SERVICE_PREFIX"):
        public = os.environ.get("JUPYTERHUB_PUBLIC_URL", "")
        return _Server("/".join(public.split("/")[:3]), prefix.rstrip("/") + "/")
    url = _kernels_server_url() or os.environ.get("JUPYTER_SERVER_URL")
    if not url:
        return _Server()
    origin = "/".join(url.split("/")[:3])
    return _Server(origin, url.removeprefix(origin).rstrip("/") + "/")


def _kernels_server_url() -> str | None:
    if not (parent := os.environ.get("JPY_PARENT_PID")):
        return None
    from jupyter_core.paths import jupyter_runtime_dir

    try:
        return str(
            json.loads(Path(jupyter_runtime_dir(), f"jpserver-{parent}.json").read_bytes())["url"]
        )
    except (OSError, ValueError, KeyError):
        return None
