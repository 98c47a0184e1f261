"""The balancer as the gateway drives it: plans and readiness in, counts out."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable
from time import monotonic

from node_runtime.serve import descriptors
from node_runtime.serve.messages import Certificate, GatewayPlan
from node_runtime.serve.proxy.access_log import AccessLog
from node_runtime.serve.proxy.challenges import Challenger
from node_runtime.serve.proxy.clients import Client
from node_runtime.serve.proxy.listening import Listener, ListenFailed
from node_runtime.serve.proxy.metrics import Totals
from node_runtime.serve.proxy.policies import Policies
from node_runtime.serve.proxy.router import Router
from node_runtime.serve.proxy.site import Site
from node_runtime.serve.proxy.tls import server_context

_SWEEP_SECONDS = 0.2
# Connections looked at before others get a turn.
_SWEEP_BATCH = 200
_SPARE_FILES = 512


class Balancer:
    def __init__(
        self,
        *,
        write_log: Callable[[bytes], None],
        on_suspect: Callable[[int], None],
        on_change: Callable[[], None],
    ) -> None:
        """
        `write_log` gets whole lines. `on_suspect` gets a replica that refused or dropped a
        connection. `on_change` is called when a first request is held, and when a replica that
        gets no more requests ends its last.
        """
        self._log = AccessLog(write_log)
        self._router = Router(self._log, on_suspect, on_change)
        self._site = Site(self._log, self._router)
        self._certificate: Certificate | None = None
        self._challenges: dict[str, str] = {}
        self._listener = Listener(lambda: Client(self._site))
        self._challenge_listener = Listener(lambda: Challenger(self._challenges))
        self._applying = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None

    async def apply(self, plan: GatewayPlan) -> None:
        """Drops no connection. New replicas start not ready. On an error, the old plan stays."""
        if plan.policy not in Policies.NAMES:
            raise ListenFailed(f"This gateway has no load_balancing_policy {plan.policy!r}.")
        async with self._applying:
            context = self._context_for(plan.certificate)
            if self._timer is None:
                # A client can come as soon as the port is open.
                self._site.apply(plan, context)
            await self._listen(plan)
            self._site.apply(plan, context)
            self._certificate, self._challenges = plan.certificate, plan.challenges
            if self._timer is None:
                self._tick()
            self._allow_connections(plan.limits.max_connections)

    def _context_for(self, certificate: Certificate | None) -> ssl.SSLContext | None:
        if certificate is None:
            return None
        if certificate == self._certificate:
            return self._site.context
        try:
            return server_context(certificate)
        except OSError as error:
            raise ListenFailed(f"The certificate and its key cannot be used: {error}") from None

    async def _listen(self, plan: GatewayPlan) -> None:
        before = self._challenge_listener.address
        wanted = (plan.host, plan.challenge_port) if plan.challenges else None
        await self._challenge_listener.move(wanted)
        try:
            await self._listener.move((plan.host, plan.port))
        except ListenFailed:
            await self._challenge_listener.move(before)
            raise

    def _allow_connections(self, count: int) -> None:
        wanted = 2 * count + _SPARE_FILES
        if (allowed := descriptors.raise_limit(wanted)) < wanted:
            self._log.warn(
                f"This host allows {allowed} open files (ulimit -n), "
                f"and load_balancer.max_connections needs {wanted}."
            )

    def set_ready(self, replica_id: int, ready: bool) -> None:
        """A refused connection also takes a replica out, until this says that it is ready."""
        self._router.set_ready(replica_id, ready)

    def in_flight(self, replica_id: int) -> int:
        replica = self._router.replicas.get(replica_id)
        return 0 if replica is None else replica.in_flight

    def totals(self) -> Totals:
        return self._site.metrics.totals(len(self._router.held))

    async def close(self) -> None:
        """Stop listening, and cut every connection."""
        self._listener.close()
        self._challenge_listener.close()
        if self._timer is not None:
            self._timer.cancel()
        for client in list(self._site.clients):
            client.reset()
        while self._site.clients:
            await asyncio.sleep(0)
        for replica in self._router.replicas.values():
            replica.retire_idle()
        await asyncio.sleep(0)
        self._log.flush()

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_SWEEP_SECONDS, self._tick)
        loop.call_soon(self._sweep, list(self._site.clients))
        self._router.sweep(monotonic())
        self._log.flush()

    def _sweep(self, clients: list[Client]) -> None:
        batch, clients[-_SWEEP_BATCH:] = clients[-_SWEEP_BATCH:], []
        if clients:
            asyncio.get_running_loop().call_soon(self._sweep, clients)
        now = monotonic()
        for client in batch:
            if client in self._site.clients:
                client.sweep(now)
