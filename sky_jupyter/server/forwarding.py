"""In a user's Jupyter server: the broker's routes, under that server's login."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from sky_jupyter import discovery
from sky_jupyter.errors import BrokerUnavailable, UsageError
from sky_jupyter.forward_records import THROUGH_JUPYTER_HEADER
from sky_jupyter.home import Home
from sky_jupyter.records import API_PATH, VERSION_HEADER
from sky_jupyter.server.base import GuardedHandler, Routes
from sky_jupyter.server.broker_client import shared_client
from sky_jupyter.server.proxy.jupyter_origin import SandboxedRelay, TrustedRelay
from sky_jupyter.server.proxy.opening import OpenForward
from sky_jupyter.server.proxy.tunnel import UpgradedStream, splice

if TYPE_CHECKING:
    import httpx

_PASSED_BACK = ("Content-Type", "X-Accel-Buffering", VERSION_HEADER)


class Forwarder(GuardedHandler):
    async def get(self) -> None:
        import httpx

        address = discovery.remote_broker() or await asyncio.to_thread(
            discovery.ensure_broker, Home.from_environment()
        )
        headers = {"Authorization": f"token {address.token}"}
        if version := self.request.headers.get(VERSION_HEADER):
            headers[VERSION_HEADER] = version
        if upgrade := self.request.headers.get("Upgrade"):
            headers |= {"Connection": "Upgrade", "Upgrade": upgrade}
        try:
            async with shared_client(self.settings, address.url).stream(
                self.request.method or "GET",
                f"{address.url}/{API_PATH}{self._route()}",
                params=self._arguments(),
                content=self.request.body,
                headers=headers,
            ) as response:
                await self._pass_back(response)
        except httpx.TransportError as error:
            raise BrokerUnavailable(f"The broker does not answer: {error!r}.") from error

    post = put = delete = get

    async def _pass_back(self, response: httpx.Response) -> None:
        if response.status_code == 101:
            await splice(self, response.headers.multi_items(), UpgradedStream(response))
            return
        self.set_header(THROUGH_JUPYTER_HEADER, "true")
        self.set_status(response.status_code)
        for name in _PASSED_BACK:
            if name in response.headers:
                self.set_header(name, response.headers[name])
        self.request.connection.stream.set_nodelay(True)  # type: ignore[union-attr]
        async for piece in response.aiter_bytes():
            self.write(piece)
            await self.flush()
        self.finish(set_content_type=response.headers.get("Content-Type", "application/json"))

    def _route(self) -> str:
        route = self.request.path.partition(f"/{API_PATH}")[2]
        if ".." in route.split("/"):
            raise UsageError("A route cannot hold '..'.")
        return route

    def _arguments(self) -> tuple[tuple[str, str], ...]:
        """Without Jupyter's own, which hold the user's credentials."""
        return tuple(
            (name, value)
            for name in self.request.query_arguments
            if name not in ("token", "_xsrf")
            for value in self.get_query_arguments(name, strip=False)
        )


ROUTES: Routes = [("/.*", Forwarder)]
# Forwarded ports, for a browser. The sandboxed one is let in by its link, not by the login.
PAGES: Routes = [
    ("/open/([0-9a-f]+)", OpenForward),
    (r"/sandboxed/[0-9a-f]+\.[\w-]+(?:/.*)?", SandboxedRelay),
    ("/trusted/[0-9a-f]+(?:/.*)?", TrustedRelay),
]
