"""The link that a notebook keeps: it takes Jupyter's login, then sends the browser on."""

from __future__ import annotations

import json
import os

from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.utils import url_path_join
from tornado import web

from node_runtime.wire import from_json
from sky_jupyter import discovery
from sky_jupyter.errors import SkyError
from sky_jupyter.forward_records import ForwardLinks
from sky_jupyter.server.base import is_authorized
from sky_jupyter.server.broker_client import ask_about_forward
from sky_jupyter.server.proxy.headers import LOOPBACK_NAMES
from sky_jupyter.server.proxy.pages import send_error_page, send_page

# Only the browser can tell: through `ssh -L`, a remote Jupyter looks local to everyone else.
_CHOOSE = """
async (own, probe, fallback) => {
  const answer = own && fallback && await fetch(probe, {signal: AbortSignal.timeout(3000)})
    .then((response) => response.text()).catch(() => null);
  location.replace(answer === "sky-jupyter" || !fallback ? own : fallback);
}
"""


class OpenForward(JupyterHandler):
    @web.authenticated
    async def get(self, forward_id: str) -> None:
        if not await is_authorized(self, "execute"):
            raise web.HTTPError(403)
        try:
            response = await ask_about_forward(self.settings, f"{forward_id}/links", {})
        except SkyError as error:
            send_error_page(self, error)
            return
        links = from_json(ForwardLinks, response.json())
        here = links.jupyter_path and url_path_join(self.base_url, links.jupyter_path)
        own = links.localhost_url if not here or self._may_be_on_brokers_machine() else None
        arguments = json.dumps([own, links.probe_url, here]).replace("<", "\\u003c")
        # Not a redirect, since JupyterHub logs where those lead.
        send_page(self, "Opening the application", f"<script>({_CHOOSE})(...{arguments})</script>")

    def set_default_headers(self) -> None:
        super().set_default_headers()
        # This page holds the key, so no other may read it, whatever `allow_origin` says.
        self.clear_header("Access-Control-Allow-Origin")

    def set_cors_headers(self) -> None:
        """Likewise."""

    def _may_be_on_brokers_machine(self) -> bool:
        return (
            self.request.host_name.strip("[]") in LOOPBACK_NAMES
            and self.base_url == "/"
            and "JUPYTERHUB_SERVICE_PREFIX" not in os.environ
            and discovery.remote_broker() is None
        )
