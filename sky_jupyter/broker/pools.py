"""Registering and removing pools of hosts, with whichever provider has them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import cast

from sqlalchemy import select

from sky_jupyter.broker.parts import Parts
from sky_jupyter.errors import NotFound, ResourcesUnavailable, Run, Unsupported, UsageError
from sky_jupyter.pools import PoolInfo, PoolRequest
from sky_jupyter.providers import Caller, Capability, ErrorKind, PoolProvider, ProviderError
from sky_jupyter.state.models import Cluster


class Pools:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    async def add(
        self, owner: str, request: PoolRequest, caller: Caller, allowed: Sequence[str] | None
    ) -> list[PoolInfo]:
        provider = self._provider()
        if allowed is not None and provider.name not in allowed:
            raise ResourcesUnavailable(
                f"allowed_clouds in the config leaves out {provider.name}.", fix="Add it there."
            )
        with _explained():
            added = await provider.add_pools(request, caller)
        self._parts.providers.enable(owner, provider.name, provider.account_id())
        return added

    def all(self) -> list[PoolInfo]:
        with _explained():
            return self._provider().list_pools()

    async def remove(self, name: str | None) -> PoolInfo:
        provider, pool = self._provider(), self._find(name)
        if users := self._clusters_on(provider.name, pool.name):
            raise ResourcesUnavailable(
                f"Pool {pool.name!r} still has clusters: {', '.join(users)}.",
                fix=Run("down", *users),
            )
        with _explained():
            await provider.remove_pool(pool.name)
        if not self.all():
            self._parts.providers.disable(provider.name)
        return pool

    def _find(self, name: str | None) -> PoolInfo:
        pools = self.all()
        found = [pool for pool in pools if name in (None, pool.name)]
        names = ", ".join(pool.name for pool in pools)
        if len(found) > 1:
            raise UsageError("There are several pools.", fix=f"Name one of: {names}.")
        if not found:
            message = "There is no pool." if name is None else f"There is no pool {name!r}."
            raise NotFound(message, fix=f"The pools are: {names}." if pools else None)
        return found[0]

    def _clusters_on(self, provider: str, pool: str) -> list[str]:
        live = select(Cluster).where(Cluster.provider == provider, Cluster.live_name.is_not(None))
        with self._parts.database.read() as session:
            return sorted(row.name for row in session.scalars(live) if row.offer["region"] == pool)

    def _provider(self) -> PoolProvider:
        providers = self._parts.providers
        for provider in map(providers.get, providers.names):
            if Capability.POOLS in provider.capabilities:
                return cast(PoolProvider, provider)
        raise Unsupported("None of this broker's providers has pools of hosts.")


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        kind = UsageError if error.kind is ErrorKind.INVALID else ResourcesUnavailable
        raise kind(str(error), fix=error.fix) from error
