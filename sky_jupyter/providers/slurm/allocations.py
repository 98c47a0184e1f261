"""A cluster is one batch job, named after its token, with a folder of that name at the site."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Sequence

from node_runtime.slurm.messages import NAME_PREFIX, Allocation, Order, Seat
from node_runtime.wire import from_json
from sky_jupyter.providers.contract import ErrorKind, Node, NodeRequest, ProviderError, Tags
from sky_jupyter.providers.slurm.offering import sbatch_options
from sky_jupyter.providers.slurm.records import Booking
from sky_jupyter.providers.slurm.sites import Sites
from sky_jupyter.providers.slurm.states import to_nodes
from sky_jupyter.providers.slurm.watching import Watch
from sky_jupyter.providers.slurm.ways import Way
from sky_jupyter.providers.tasks import on_all


class Allocations:
    def __init__(self, sites: Sites, on_change: Callable[[Tags], None] | None) -> None:
        self._sites, self._on_change = sites, on_change
        self._bookings = sites.records.bookings
        # By the job's name.
        self._locks: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)
        self._ways: dict[str, dict[int, Way]] = {}
        self._seen: dict[str, list[Node]] = {}
        # By site.
        self._watches: dict[str, Watch] = {}

    async def create(self, request: NodeRequest, token: str) -> list[Node]:
        offer, tags = request.offer, dict(request.tags)
        digest = hashlib.sha256(json.dumps([token, tags], sort_keys=True).encode()).hexdigest()
        name, site = NAME_PREFIX + digest[:16], self._sites.get(offer.region or "")
        workdir, gives_notice = offer.details["workdir"], offer.details["gives_notice"]
        order = Order(name, tags, request.count, sbatch_options(offer), workdir, gives_notice)
        async with self._locks[name]:
            fresh = Booking(site.name, offer.details["account"], tags, request.count)
            booking = self._bookings.setdefault(name, fresh)
            if not (booking.is_submitted or booking.is_closed):
                self._sites.records.save()
                try:
                    await site.call("submit", booking.account, order)
                except ProviderError as error:
                    if error.kind is not ErrorKind.UNKNOWN_OUTCOME and booking is fresh:
                        self._forget(name)
                    raise
                booking.is_submitted = True
                self._sites.records.save()
        self._watch(site.name).hurry()
        nodes = await self._list_site(site.name, tags)
        return [node for node in nodes if node.details["allocation"] == name]

    async def list_nodes(self, tags: Tags) -> list[Node]:
        """Without tags, every site is asked, and other brokers' jobs are listed too."""
        having = {it.site for it in self._bookings.values() if tags.items() <= it.tags.items()}
        sites = having if tags else self._sites.records.desks
        listed = await on_all(self._list_site(site, tags) for site in sorted(sites))
        # Two names may lead to one site.
        nodes = {node.id: node for nodes in listed for node in nodes}
        return sorted(nodes.values(), key=lambda node: node.rank)

    async def terminate(self, nodes: Sequence[Node]) -> None:
        """Any of its nodes stands for the whole job."""
        await on_all(map(self._cancel, {it.details["allocation"]: it for it in nodes}.values()))

    def way_to(self, node: Node) -> Way:
        details = node.details
        if "seat" not in details:
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"Node {node.id} does not run.")
        ways = self._ways.setdefault(details["allocation"], {})
        if node.rank not in ways:
            site, seat = self._sites.get(details["pool"]), from_json(Seat, details["seat"])
            ways[node.rank] = Way(site, details["job"], seat, self._watch(site.name).hurry)
        return ways[node.rank]

    def close(self) -> None:
        for watch in self._watches.values():
            watch.close()
        while self._ways:
            for way in self._ways.popitem()[1].values():
                way.close()

    async def _cancel(self, node: Node) -> None:
        name, site = node.details["allocation"], self._sites.get(node.details["pool"])
        async with self._locks[name]:
            for way in self._ways.pop(name, {}).values():
                way.close(is_killed=True)
            await site.call("cancel", node.details["account"], name)
            if booking := self._bookings.get(name):
                booking.is_closed = True
                with contextlib.suppress(ProviderError):
                    self._sites.records.save()
        self._watch(site.name).hurry()

    async def _list_site(self, site: str, tags: Tags) -> list[Node]:
        nodes = []
        for name, allocation, booking in await self._look(site, tags):
            is_closed = booking.is_closed or (allocation is not None and allocation.is_closed)
            if allocation and not (is_closed and allocation.is_over):
                nodes += self._note(name, booking, to_nodes(allocation, booking))
                continue
            if allocation:
                async with self._locks[name]:
                    await self._sites.get(site).call("remove", booking.account, name)
            # One that was never confirmed may be on its way.
            if is_closed or booking.is_submitted:
                self._forget(name)
        if self._on_change and nodes:
            self._watch(site).begin()
        return nodes

    async def _look(self, site: str, tags: Tags) -> list[tuple[str, Allocation | None, Booking]]:
        # As they were before the question, since its answer may be older than a later change.
        asked = {
            name: dataclasses.replace(booking)
            for name, booking in self._bookings.items()
            if booking.site == site and tags.items() <= booking.tags.items()
        }
        listing = await self._sites.get(site).listing()
        if others := {each.account for each in asked.values()} - {listing.account}:
            raise ProviderError(
                ErrorKind.AUTH,
                f"{site} now logs in as {listing.account}, and has jobs of {others.pop()}.",
                fix="Put its Host entry back as it was, and run `check slurm`.",
            )
        found = {each.name: each for each in listing.allocations}
        for name, each in found.items():
            if not tags and name not in self._bookings and (order := each.order):
                asked.setdefault(name, Booking(site, listing.account, order.tags, order.count))
        return [(name, found.get(name), booking) for name, booking in asked.items()]

    async def _announce_changes(self, site: str) -> bool:
        for name, allocation, booking in await self._look(site, {}):
            # Being over is a change too, which its nodes do not show while they terminate.
            is_gone = allocation is None or (allocation.is_over and booking.is_closed)
            nodes = to_nodes(allocation, booking) if allocation and not is_gone else []
            if name in self._seen:
                self._note(name, booking, nodes)
        return any(it.site == site and name in self._seen for name, it in self._bookings.items())

    def _note(self, name: str, booking: Booking, nodes: list[Node]) -> list[Node]:
        """A listing for another purpose may be the first to see a change."""
        before, self._seen[name] = self._seen.get(name, nodes), nodes
        if [it.state for it in before] != [it.state for it in nodes]:
            self._watch(booking.site).hurry()
        if self._on_change and before != nodes:
            self._on_change(booking.tags)
        return nodes

    def _watch(self, site: str) -> Watch:
        if site not in self._watches:
            self._watches[site] = Watch(functools.partial(self._announce_changes, site))
        return self._watches[site]

    def _forget(self, name: str) -> None:
        for way in self._ways.pop(name, {}).values():
            way.close()
        booking = self._bookings.pop(name, None)
        if self._seen.pop(name, None) and booking and self._on_change:
            self._on_change(booking.tags)
        # A record that outlives its job is harmless, and `down` must work on a full disk.
        with contextlib.suppress(ProviderError):
            self._sites.records.save()
