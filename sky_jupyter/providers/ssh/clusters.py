"""A cluster's nodes across hosts: made all or none, and listed even when a host is silent."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections import Counter
from collections.abc import Sequence

from node_runtime.host.ledger import HostNode
from node_runtime.host.nodes import new_node_id
from node_runtime.wire import from_json
from sky_jupyter.providers import shared_host
from sky_jupyter.providers.contract import (
    ErrorKind,
    Node,
    NodeRequest,
    NodeState,
    ProviderError,
    Tags,
)
from sky_jupyter.providers.ssh import planning
from sky_jupyter.providers.ssh.host import Host, Hosts
from sky_jupyter.providers.ssh.store import Placement, Share, Store
from sky_jupyter.providers.ssh.survey import Report, survey
from sky_jupyter.providers.tasks import combined, on_all, outcome

# Another launch may take a GPU between our look and our order.
_PLACEMENT_ATTEMPTS = 3


class Clusters:
    def __init__(self, store: Store, hosts: Hosts) -> None:
        self._store, self._hosts = store, hosts
        self._creating: dict[str, asyncio.Lock] = {}

    async def create(self, request: NodeRequest, token: str) -> list[Node]:
        async with self._creating.setdefault(token, asyncio.Lock()):
            refusals: list[ProviderError] = []
            for _ in range(_PLACEMENT_ATTEMPTS):
                if token not in self._store.placements:
                    await self._place(request, token)
                made = await outcome(self._make(token))
                if not isinstance(made, ProviderError):
                    return made
                if made.kind is not ErrorKind.CAPACITY:
                    raise made
                refusals.append(made)
            raise combined(refusals)

    async def list_nodes(self, tags: Tags) -> list[Node]:
        asked = [
            (placement, share)
            for placement in self._store.placements.values()
            if tags.items() <= placement.tags.items()
            for share in placement.shares
        ]
        answers = await asyncio.gather(*(outcome(self._list(*each)) for each in asked))
        failures = [each for each in answers if isinstance(each, ProviderError)]
        is_refused = any(each.kind is ErrorKind.AUTH for each in failures)
        if failures and (is_refused or len(failures) == len(answers)):
            raise combined(failures)
        nodes = []
        for (_, share), answer in zip(asked, answers, strict=True):
            nodes += _unreachable(share, answer) if isinstance(answer, ProviderError) else answer
        return sorted(nodes, key=lambda node: node.rank)

    async def call(self, name: str, nodes: Sequence[Node], *args: object) -> None:
        """Make the call on each host that has some of the nodes, whatever the others answer."""
        await on_all(
            self._host(placement, share).call(name, share.folder, ids, *args)
            for placement, share, ids in self._shares(nodes)
        )

    async def terminate(self, nodes: Sequence[Node]) -> None:
        await on_all(self._terminate(*each) for each in self._shares(nodes))

    def locate(self, node: Node) -> tuple[Host, Share]:
        for placement, share, _ in self._shares([node]):
            return self._host(placement, share), share
        raise ProviderError(ErrorKind.INVALID, f"Node {node.id} has been deleted.")

    async def _place(self, request: NodeRequest, token: str) -> None:
        offer, count = request.offer, request.count
        pool = self._store.pools.get(offer.region or "")
        if pool is None:
            raise ProviderError(ErrorKind.INVALID, f"Pool {offer.region!r} has been removed.")
        logins = [each for each in pool.logins if not offer.only_on or each.name in offer.only_on]
        if not logins:
            gone = f"Pool {pool.name!r} no longer has {' or '.join(offer.only_on)}."
            raise ProviderError(ErrorKind.INVALID, gone, fix="Add it again with `local up`.")
        reports, failures = await survey(
            [self._hosts.get(login, pool.desk) for login in logins],
            offer.accelerator_count > 0,
            request.ports,
            lambda reports: planning.hosts_with_room(reports, offer) >= count,
        )
        try:
            chosen = planning.spread(reports, offer, count, self._arriving())
        except ProviderError as shortage:
            raise combined([shortage, *failures] if reports else failures) from None
        shares = _divide(chosen, request, token)
        self._store.placements[token] = Placement(pool.name, dict(request.tags), shares)
        self._store.save()

    async def _make(self, token: str) -> list[Node]:
        placement = self._store.placements[token]
        try:
            made = await on_all(self._order(placement, share) for share in placement.shares)
        except ProviderError as error:
            # After a mere silence, the next attempt finishes the work on the same hosts.
            if error.kind is not ErrorKind.UNKNOWN_OUTCOME and not placement.is_created:
                await self._undo(token, placement, error)
            raise
        placement.is_created = True
        self._store.save()
        return sorted((node for nodes in made for node in nodes), key=lambda node: node.rank)

    async def _undo(self, token: str, placement: Placement, cause: ProviderError) -> None:
        try:
            await on_all(
                self._host(placement, share).call("terminate", share.folder, share.node_ids)
                for share in placement.shares
            )
        except ProviderError as error:
            raise combined([cause, error]) from error
        self._store.placements.pop(token, None)
        self._store.save()

    async def _order(self, placement: Placement, share: Share) -> list[Node]:
        host = self._host(placement, share)
        made = await host.call("create", share.folder, share.order)
        return await _to_nodes(host, placement.pool, share, made)

    async def _list(self, placement: Placement, share: Share) -> list[Node]:
        host, was_created = self._host(placement, share), placement.is_created
        found = await host.call("list_known" if was_created else "list", share.folder, {})
        own = [each for each in found if each["id"] in share.node_ids]
        if was_created and not own:
            self._forget(placement, share)
        return await _to_nodes(host, placement.pool, share, own)

    async def _terminate(self, placement: Placement, share: Share, ids: list[str]) -> None:
        host = self._host(placement, share)
        if placement.is_created:
            # On a home that is not mounted, deleting would seem to succeed.
            await host.call("list_known", share.folder, {})
        await host.call("terminate", share.folder, ids)
        if set(ids) == set(share.node_ids):
            self._forget(placement, share)

    def _forget(self, placement: Placement, share: Share) -> None:
        placement.shares = [each for each in placement.shares if each is not share]
        if not placement.shares:
            self._store.placements.pop(share.order.token, None)
            self._creating.pop(share.order.token, None)
        # A record that outlives its nodes is harmless, and `down` must work on a full disk.
        with contextlib.suppress(ProviderError):
            self._store.save()

    def _shares(self, nodes: Sequence[Node]) -> list[tuple[Placement, Share, list[str]]]:
        wanted = {node.id for node in nodes}
        return [
            (placement, share, ids)
            for placement in self._store.placements.values()
            for share in placement.shares
            if (ids := [each for each in share.node_ids if each in wanted])
        ]

    def _host(self, placement: Placement, share: Share) -> Host:
        """The pool may have a newer key for the host, or may no longer list it."""
        pool = self._store.pools[placement.pool]
        same = (
            login
            for login in pool.logins
            if (login.name, login.user) == (share.login.name, share.login.user)
        )
        return self._hosts.get(next(same, share.login), pool.desk)

    def _arriving(self) -> Counter[str]:
        return Counter(
            share.login.name
            for placement in self._store.placements.values()
            for share in placement.shares
            for _ in share.node_ids
            if not placement.is_created
        )


def _divide(chosen: list[Report], request: NodeRequest, token: str) -> list[Share]:
    order = shared_host.to_order(request, token)
    identities = [report.identity for report in chosen]
    shares = []
    for report in {report.host: report for report in chosen}.values():
        ids = {rank: new_node_id() for rank, each in enumerate(chosen) if each is report}
        gpu_choices = planning.gpu_choices(report, request.offer)
        own = dataclasses.replace(order, count=len(ids), ids=ids, gpu_choices=gpu_choices)
        address = planning.internal_ip(report.identity, identities)
        shares.append(Share(report.host.login, report.identity.folder, address, own))
    return shares


async def _to_nodes(
    host: Host, pool: str, share: Share, listed: list[dict[str, object]]
) -> list[Node]:
    ledger, address = await host.ledger(), share.internal_ip
    present = [each.partition("/")[0] for each in ledger.identity.interfaces]
    if address not in ("127.0.0.1", *present):
        # A reboot may bring a new lease.
        address = planning.internal_ip(ledger.identity, [])
    nodes = (
        shared_host.to_node(from_json(HostNode, each), address, share.folder, ledger.runtime)
        for each in listed
    )
    return [dataclasses.replace(node, details={"host": host.name, "pool": pool}) for node in nodes]


def _unreachable(share: Share, cause: ProviderError) -> list[Node]:
    return [
        Node(
            id=node_id,
            rank=rank,
            state=NodeState.UNREACHABLE,
            tags=share.order.tags,
            internal_ip=share.internal_ip,
            home=f"{share.folder}/nodes/{node_id}",
            host_folder=share.folder,
            details={"host": share.login.name, "reason": str(cause)},
        )
        for rank, node_id in share.order.ids.items()
    ]
