"""The `ssh` provider: `node_runtime.host`, called on each host of a pool."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Sequence

from node_runtime.environment.variables import NODE_ID_VARIABLE
from node_runtime.streams import ByteStream
from sky_jupyter.pools import HostInfo, PoolInfo, PoolRequest
from sky_jupyter.providers import shared_host
from sky_jupyter.providers.contract import (
    Account,
    Caller,
    Capability,
    ErrorKind,
    Node,
    NodeRequest,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    RemoteProcess,
    Tags,
)
from sky_jupyter.providers.ssh import planning, registration
from sky_jupyter.providers.ssh.clusters import Clusters
from sky_jupyter.providers.ssh.host import Hosts
from sky_jupyter.providers.ssh.login import Desk
from sky_jupyter.providers.ssh.store import Pool, Store
from sky_jupyter.providers.ssh.survey import Report, survey
from sky_jupyter.providers.tasks import combined, on_all, outcome
from sky_jupyter.spec import Resources


class SshProvider:
    name = "ssh"
    capabilities = frozenset(
        {Capability.STOP, Capability.PORTS, Capability.SHARED_HOST, Capability.POOLS}
    )

    def __init__(self, context: ProviderContext) -> None:
        self._store = Store(context.folder)
        self._hosts = Hosts(context.folder / "known_hosts", context.install_runtime)
        self._clusters = Clusters(self._store, self._hosts)

    def account_id(self) -> str:
        # Each cluster's record names its own hosts and accounts.
        return self.name

    async def add_pools(self, request: PoolRequest, caller: Caller) -> list[PoolInfo]:
        desk = Desk.of(caller.environment)
        pools = registration.requested_pools(request, desk, self._store.pools)
        await on_all(registration.measure_pool(pool, self._hosts) for pool in pools)
        self._store.pools.update({pool.name: pool for pool in pools})
        self._store.save()
        return list(map(self._describe, pools))

    def list_pools(self) -> list[PoolInfo]:
        return list(map(self._describe, self._store.pools.values()))

    async def remove_pool(self, name: str) -> None:
        store = self._store
        store.pools.pop(name, None)
        for token in [token for token, each in store.placements.items() if each.pool == name]:
            del store.placements[token]
        store.save()
        in_use = {login for pool in store.pools.values() for login in pool.logins}
        in_use |= {share.login for each in store.placements.values() for share in each.shares}
        self._hosts.keep_only(in_use.__contains__)

    async def check(self, caller: Caller) -> Account:
        if not self._store.pools:
            added = await self.add_pools(PoolRequest(), caller)
            pins = [key for pool in added for host in pool.hosts for key in host.pinned_keys]
            lines = [f"{pool.name}: {len(pool.hosts)} of {len(pool.hosts)} hosts" for pool in added]
            return Account(self.name, "; ".join([*lines, *(f"pinned {key}" for key in pins)]))
        pools = self._pools(None, caller)
        checked = await asyncio.gather(*map(self._check_pool, pools))
        failures = [failure for _, each in checked for failure in each]
        is_refused = any(each.kind is ErrorKind.AUTH for each in failures)
        if is_refused or len(failures) == sum(len(pool.logins) for pool in pools):
            raise combined(failures)
        self._store.save()
        return Account(self.name, "; ".join([*(line for line, _ in checked), *map(str, failures)]))

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        shared_host.refuse_cloud_fields(self.name, wanted, but=["region"])
        refusals = []
        # In turn, so that a pool that is down costs nothing while an earlier one has room.
        for pool in sorted(self._pools(wanted.region, caller), key=self._is_suspect):
            offers = await outcome(self._pool_offers(pool, wanted, count))
            if not isinstance(offers, ProviderError):
                return offers
            refusals.append(offers)
        raise combined(refusals)

    async def create(self, request: NodeRequest, token: str) -> list[Node]:
        return await self._clusters.create(request, token)

    async def list_nodes(self, tags: Tags) -> list[Node]:
        return await self._clusters.list_nodes(tags)

    async def stop(self, nodes: Sequence[Node]) -> None:
        await self._clusters.call("stop", nodes)

    async def start(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._clusters.locate(node)
        try:
            await self._clusters.call("start", nodes)
        except ProviderError:
            # Half a cluster would hold GPUs that it cannot use.
            with contextlib.suppress(ProviderError):
                await self.stop([node for node in nodes if node.state is NodeState.STOPPED])
            raise

    async def terminate(self, nodes: Sequence[Node]) -> None:
        await self._clusters.terminate(nodes)

    async def open_ports(self, nodes: Sequence[Node], ports: Sequence[int]) -> None:
        await self._clusters.call("open_ports", nodes, list(ports))

    async def run(self, node: Node, argv: Sequence[str]) -> RemoteProcess:
        host, share = self._clusters.locate(node)
        process = await host.run(argv, node.home, {NODE_ID_VARIABLE: node.id})
        try:
            # A terminate that came in between has not seen this process.
            await host.call("existing", share.folder, node.id)
        except BaseException:
            process.kill()
            raise
        return process

    async def connect(self, node: Node, port: int) -> ByteStream:
        return await self._clusters.locate(node)[0].connect(port)

    async def close(self) -> None:
        self._hosts.keep_only(lambda login: False)

    def _pools(self, name: str | None, caller: Caller) -> list[Pool]:
        known = self._store.pools
        pools = [pool for pool in known.values() if name in (None, pool.name)]
        if not pools:
            raise ProviderError(
                ErrorKind.INVALID,
                f"There is no SSH pool{f' {name!r}' if name else ''}."
                + (f" The pools are: {', '.join(known)}." if known else ""),
                fix=f"Register it with `local up --ips HOST,HOST --name {name or 'POOL'}`.",
            )
        for pool in pools:
            if (desk := pool.desk.refreshed(caller.environment)) != pool.desk:
                pool.desk = desk
                self._store.save()
        return pools

    async def _pool_offers(self, pool: Pool, wanted: Resources, count: int) -> list[Offer]:
        def offers(reports: list[Report]) -> list[Offer]:
            return planning.pool_offers(self.name, pool.name, reports, wanted, count)

        def is_enough(reports: list[Report]) -> bool:
            with contextlib.suppress(ProviderError):
                return len(reports) >= count and bool(offers(reports))
            return False

        hosts = [self._hosts.get(login, pool.desk) for login in pool.logins]
        ports = wanted.port_numbers()
        reports, failures = await survey(hosts, bool(wanted.accelerators), ports, is_enough)
        if not reports:
            for host in hosts:
                host.is_suspect = True
            raise combined(failures)
        try:
            return offers(reports)
        except ProviderError as shortage:
            raise combined([shortage, *failures]) from None

    async def _check_pool(self, pool: Pool) -> tuple[str, list[ProviderError]]:
        hosts = [self._hosts.get(login, pool.desk) for login in pool.logins]
        found = await asyncio.gather(
            *(outcome(registration.measure(host, may_pin=False)) for host in hosts)
        )
        pool.measured = [
            new if isinstance(new, HostInfo) else old
            for new, old in zip(found, pool.measured, strict=True)
        ]
        failures = [each for each in found if isinstance(each, ProviderError)]
        return f"{pool.name}: {len(hosts) - len(failures)} of {len(hosts)} hosts", failures

    def _is_suspect(self, pool: Pool) -> bool:
        return all(self._hosts.get(login, pool.desk).is_suspect for login in pool.logins)

    def _describe(self, pool: Pool) -> PoolInfo:
        return PoolInfo(pool.name, f"{self.name}/{pool.name}", pool.measured)
