"""In a user's Jupyter server: the broker's routes, under that server's login."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from sky_jupyter import discovery
from sky_jupyter.errors import BrokerUnavailable, UsageError
from sky_jupyter.home import Home
from sky_jupyter.records import API_PATH, VERSION_HEADER
from sky_jupyter.server.base import GuardedHandler, Routes

if TYPE_CHECKING:
    import httpx

_CLIENT_SETTING = "sky_jupyter_forwarding_client"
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
        try:
            async with self._client(address.url).stream(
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

    def _client(self, url: str) -> httpx.AsyncClient:
        import httpx

        if _CLIENT_SETTING not in self.settings:
            self.settings[_CLIENT_SETTING] = httpx.AsyncClient(
                **discovery.http_options(url),
                timeout=httpx.Timeout(120, connect=10),
                limits=httpx.Limits(max_connections=None),
            )
        client: httpx.AsyncClient = self.settings[_CLIENT_SETTING]
        return client


ROUTES: Routes = [("/.*", Forwarder)]
