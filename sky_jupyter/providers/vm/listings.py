"""One listing of a place serves all the clusters that were waiting when it began."""

from __future__ import annotations

import asyncio

from sky_jupyter.providers.contract import Offer
from sky_jupyter.providers.tasks import joined, shared
from sky_jupyter.providers.vm.cloud import Cloud, Instance


class Listings:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._next: dict[str, asyncio.Task[list[Instance]]] = {}
        self._under_way: dict[str, asyncio.Task[list[Instance]]] = {}

    async def of(self, offer: Offer) -> list[Instance]:
        """One that is under way is never joined: it may predate what the caller has just done."""
        place = self._cloud.place(offer)
        if place not in self._next:
            self._next[place] = shared(self._list(place, offer))
        return await joined(self._next[place], self._cloud.name)

    def close(self) -> None:
        for task in (*self._next.values(), *self._under_way.values()):
            task.cancel()
        self._next.clear()

    async def _list(self, place: str, offer: Offer) -> list[Instance]:
        if earlier := self._under_way.get(place):
            await asyncio.wait([earlier])
        self._under_way[place] = self._next.pop(place)
        return await self._cloud.list_instances(offer)
