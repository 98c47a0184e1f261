"""Whatever carries our tags at the providers, set against the state."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from sqlalchemy import select

from sky_jupyter.audit_records import AuditInfo, AuditStatus
from sky_jupyter.broker.canvass import within
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.tags import BROKER_TAG, CLUSTER_TAG
from sky_jupyter.broker.turn import explain
from sky_jupyter.errors import ResourcesUnavailable, Run, UsageError
from sky_jupyter.providers import (
    CLUSTER_NAME_TAG,
    AuditProvider,
    Caller,
    Capability,
    ErrorKind,
    Leftover,
    Node,
    NodeState,
    ProviderError,
)
from sky_jupyter.state.models import Cluster

_PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class Found:
    info: AuditInfo
    leftovers: list[Leftover]
    # The owner of its live cluster.
    owner: str | None


class Audit:
    def __init__(self, parts: Parts, owner: str, caller: Caller) -> None:
        self._parts, self._owner, self._caller = parts, owner, caller

    async def report(self, names: Sequence[str]) -> list[AuditInfo]:
        providers = self._parts.providers
        chosen = dict.fromkeys(map(providers.require, names) if names else providers.names)
        answers = await asyncio.gather(*(self._report(each, bool(names)) for each in chosen))
        return [info for answer in answers for info in answer]

    async def remove(self, provider: str, cluster_id: str) -> list[AuditInfo]:
        """Begin to delete it, and return it as it was listed. With nothing, it is gone."""
        provider = self._parts.providers.require(provider)
        try:
            if (found := await self.find(provider, cluster_id)) is None:
                return []
            await self._remove(provider, found.leftovers)
        except ProviderError as error:
            raise ResourcesUnavailable(f"It may still exist. {error}", fix=error.fix) from error
        return [found.info]

    async def find(self, provider: str, cluster_id: str) -> Found | None:
        """Raise if a live cluster owns it."""
        if not self._is_enabled(provider):
            raise ResourcesUnavailable(f"{provider} is not enabled.", fix=Run("check", provider))
        found = next((it for it in await self._ask(provider) if it.info.id == cluster_id), None)
        if found and found.owner is not None:
            raise is_live(str(found.info.name))
        return found

    def _is_enabled(self, name: str) -> bool:
        providers = self._parts.providers
        return name in providers.accounts(self._owner) or providers.is_embedded(name)

    async def _report(self, name: str, is_named: bool) -> list[AuditInfo]:
        if not self._is_enabled(name):
            status = AuditStatus.FAILED if is_named else AuditStatus.NOT_ENABLED
            return [AuditInfo(name, status, detail=f"It is not enabled. Run `check {name}`.")]
        try:
            return [it.info for it in await self._ask(name) if it.owner in (None, self._owner)]
        except ProviderError as error:
            return [AuditInfo(name, AuditStatus.FAILED, detail=explain(error))]

    async def _ask(self, name: str) -> list[Found]:
        # A cluster may come or go while the provider is asked.
        live = self._live()
        leftovers = await within(_PATIENCE_SECONDS, name, self._leftovers(name))
        live |= self._live()
        groups: dict[str, list[Leftover]] = {}
        for each in leftovers:
            groups.setdefault(each.tags.get(CLUSTER_TAG) or each.id, []).append(each)
        return [self._judge(name, key, group, live.get(key)) for key, group in groups.items()]

    def _live(self) -> dict[str, Cluster]:
        """Those on any provider, since one that fails over may have something on two."""
        with self._parts.database.read() as session:
            found = session.scalars(select(Cluster).where(Cluster.live_name.is_not(None)))
            return {each.id: each for each in found}

    async def _leftovers(self, name: str) -> list[Leftover]:
        provider = self._parts.providers.get(name)
        if Capability.AUDIT in provider.capabilities:
            return await cast(AuditProvider, provider).list_leftovers(self._caller)
        nodes = [node for node in await provider.list_nodes({}) if BROKER_TAG in node.tags]
        if silent := next((it for it in nodes if it.state is NodeState.UNREACHABLE), None):
            message = silent.details.get("reason", f"The node {silent.id} does not answer.")
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)
        return list(map(_as_leftover, nodes))

    async def _remove(self, name: str, leftovers: list[Leftover]) -> None:
        provider, ids = self._parts.providers.get(name), {each.id for each in leftovers}
        if Capability.AUDIT in provider.capabilities:
            await cast(AuditProvider, provider).remove_leftovers(leftovers, self._caller)
        else:
            nodes = await provider.list_nodes(leftovers[0].tags)
            await provider.terminate([node for node in nodes if node.id in ids])

    def _judge(self, provider: str, key: str, group: list[Leftover], live: Cluster | None) -> Found:
        tags, nodes = group[0].tags, [each for each in group if each.rank is not None]
        is_ours = tags.get(BROKER_TAG) == self._parts.broker_id
        stray = is_ours or any(each.is_reachable for each in nodes)
        status = AuditStatus.UNKNOWN if stray else AuditStatus.OTHER_BROKER
        obstacle = None if live else _obstacle(nodes)
        prices = [each.offer.hourly_usd for each in nodes if each.offer]
        info = AuditInfo(
            provider,
            AuditStatus.KNOWN if live else status,
            live.name if live else tags.get(CLUSTER_NAME_TAG) or key,
            key,
            tags.get(BROKER_TAG),
            group[0].region,
            len(nodes),
            [f"{each.kind} {each.id} ({each.state})" for each in group],
            sum(prices) if nodes and len(prices) == len(nodes) else None,
            sorted({each.state.lower() for each in nodes}),
            not (live or obstacle),
            min((each.created_at for each in group if each.created_at), default=None),
            obstacle and f"{obstacle}, so it can only be removed.",
        )
        return Found(info, group, live.owner if live else None)


def is_live(name: str) -> UsageError:
    return UsageError(f"{name!r} is a cluster of this broker.", fix=Run("status", name))


def _obstacle(nodes: list[Leftover]) -> str | None:
    if not nodes:
        return "It has no nodes"
    if not all(each.is_reachable and CLUSTER_TAG in each.tags for each in nodes):
        return "This home does not have the keys to it"
    if sorted(each.rank or 0 for each in nodes) != list(range(len(nodes))):
        return "It is not one whole cluster"
    return None


def _as_leftover(node: Node) -> Leftover:
    region, state = node.details.get("pool"), node.state.value
    return Leftover(node.id, "node", region, node.tags, state, is_reachable=True, rank=node.rank)
