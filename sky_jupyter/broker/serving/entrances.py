"""The way in to a gateway whose own address is of no use outside its network.

That is the address that its provider gives it, or else a port on the broker's loopback.
"""

from __future__ import annotations

import contextlib
import functools
import random
from typing import cast
from urllib.parse import urlsplit

from node_runtime.streams import ByteStream
from node_runtime.wire import from_json
from sky_jupyter.broker.access import Access
from sky_jupyter.broker.endpoints import with_port
from sky_jupyter.broker.link import Link
from sky_jupyter.broker.loopback import LOOPBACK, LoopbackPort
from sky_jupyter.broker.serving import gateway_address
from sky_jupyter.broker.serving.reach import is_loopback
from sky_jupyter.broker.serving.scene import Scene, Stage
from sky_jupyter.broker.serving.trust import url_host
from sky_jupyter.providers import Capability, Endpoint, EndpointProvider
from sky_jupyter.service_records import GatewayOptions
from sky_jupyter.state.service_models import Service

_ADDRESS_PATIENCE_SECONDS = 300
# Above the gateways' own, and below those that the system gives to outgoing connections.
_PORTS = range(30201, 32768)


class Entrances:
    def __init__(self, stage: Stage, access: Access) -> None:
        self._stage, self._parts, self._access = stage, stage.parts, access
        # By service id.
        self._ports: dict[str, LoopbackPort] = {}
        self._waiting_since: dict[str, float] = {}

    async def find(self, service_id: str, gateway: Link) -> str | None:
        """Record the way in, if it is not yet known. Return what that waits for."""
        with self._stage.read(service_id) as scene:
            service, name = scene.service, scene.gateway.provider
        if service.addresses or not self._parts.providers.can(name, Capability.ENDPOINTS):
            return None
        found = Endpoint(None)
        if not is_loopback(service.host):
            provider = cast(EndpointProvider, self._parts.providers.get(name))
            found = (await provider.endpoints(gateway.nodes[0], [service.port]))[service.port]
            if found.address is None and (left := self._seconds_left(service)) > 0:
                return (
                    f"Its gateway waits for an address. {found.note or ''} Without one in "
                    f"{-(-left // 60):.0f} min, it gets a port on the broker's machine."
                )
        self._waiting_since.pop(service_id, None)
        with self._stage.write(service_id) as scene:
            if scene.is_wanted:
                self._record(scene, found)
        return None

    def restore(self, service: Service) -> str | None:
        """Listen on the service's port, if it has one. Return why that cannot be done."""
        if service.loopback_port and service.id not in self._ports:
            try:
                self._listen(service.id, service.loopback_port)
            except OSError as error:
                return (
                    f"Its URL does not work: the broker cannot listen on port "
                    f"{service.loopback_port} ({error.strerror}). Free that port."
                )
        return None

    def drop(self, service_id: str) -> None:
        self._waiting_since.pop(service_id, None)
        if port := self._ports.pop(service_id, None):
            port.close()

    def close(self) -> None:
        for service_id in list(self._ports):
            self.drop(service_id)

    def _seconds_left(self, service: Service) -> float:
        if service.loopback_port:
            return 0
        since = self._waiting_since.setdefault(service.id, self._parts.now())
        return since + _ADDRESS_PATIENCE_SECONDS - self._parts.now()

    def _record(self, scene: Scene, found: Endpoint) -> None:
        service, before = scene.service, scene.service.endpoint
        options = from_json(GatewayOptions, service.options)
        outside = None if service.loopback_port else _usable(found, options)
        if outside:
            service.addresses, port = [outside[0]], outside[1]
        elif options.domain:
            service.addresses, port = [options.domain], service.port
        else:
            # A node's own address is left out: a new name would mean a new authority to trust.
            service.addresses = [LOOPBACK, "localhost"]
            port = service.loopback_port = service.loopback_port or self._take_port(service)
            service.audience = gateway_address.loopback_audience(options, found)
        host = url_host(scene.trust(), service.addresses)
        service.public_port = port
        if before and before != (url := service_url(service, host)):
            service.endpoint = url
            scene.note(f"The new gateway was given another address: {before} is now {url}.")

    def _take_port(self, service: Service) -> int:
        self.drop(service.id)
        asked = [service.options["port"]] if service.options.get("port") else []
        for port in (*asked, *random.SystemRandom().sample(_PORTS, 100)):
            with contextlib.suppress(OSError):
                return self._listen(service.id, port)
        return self._listen(service.id, 0)

    def _listen(self, service_id: str, port: int) -> int:
        connect = functools.partial(self._connect, service_id)
        self._ports[service_id] = LoopbackPort(port, connect)
        return self._ports[service_id].port

    async def _connect(self, service_id: str) -> ByteStream:
        with self._stage.read(service_id) as scene:
            service, name = scene.service, scene.gateway.name
        reach = await self._access.reach(service.owner, name)
        return await reach.provider.connect(reach.node, service.port)


def service_url(service: Service, host: str) -> str:
    scheme = "http" if service.tls == "off" else "https"
    return f"{scheme}://{with_port(host, service.public_port or service.port)}"


def _usable(found: Endpoint, options: GatewayOptions) -> tuple[str, int] | None:
    """A URL stands for an HTTP proxy, which passes on no TLS, and may add to the path."""
    if found.address is None or found.is_private:
        return None
    url = urlsplit(found.address if "://" in found.address else f"//{found.address}")
    is_plain = url.scheme == "http" and options.no_tls and not url.path.strip("/")
    return (url.hostname or "", url.port or 80) if is_plain or not url.scheme else None
