"""Vast's calls."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, cast

from sky_jupyter.providers.contract import (
    Caller,
    ErrorKind,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Tags,
)
from sky_jupyter.providers.rented import cloud as renting
from sky_jupyter.providers.vm.api_keys import NoKeyInFile, readable, saved_key, unless_gone
from sky_jupyter.providers.vm.cloud import Instance, Launch
from sky_jupyter.providers.vm.logins import Finding, Login
from sky_jupyter.providers.vm.offering import Terms
from sky_jupyter.providers.vm.recent import Recent
from sky_jupyter.providers.vm.rest import Json, Rest
from sky_jupyter.spec import Resources

from . import asks, instances
from .api import VastApi
from .provider import VastProvider

_IMAGE = "vastai/base-image:@vastai-automatic-tag"
_VARIABLE = "VAST_API_KEY"
_LEAST_DISK_GB, _PAGE = 8, 25
_NEEDED = ("id", "actual_status", "extra_env")


class VastCloud(renting.RentingCloud):
    name, title, capabilities = "vast", "Vast", VastProvider.capabilities
    url, path = "https://console.vast.ai", "/api/v0/instances/{}/"
    terms = Terms("vast", disk_gb=(_LEAST_DISK_GB, 100_000), default_disk_gb=50)
    variables = (_VARIABLE, "XDG_CONFIG_HOME")
    has_catalog = False

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        self._recent = Recent()

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        self._refuse_fields(wanted, count, caller)
        login = await self.logins.for_offers(caller)
        disk_gb = max(wanted.disk_size or self.terms.default_disk_gb, _LEAST_DISK_GB)
        only = caller.config.get("vast.datacenter_only")
        api, broad = await self.proved(login), asks.query(wanted, disk_gb, datacenter_only=only)
        found, seen_at = await self._search(api, broad | asks.narrowing(wanted))
        if not found:
            # These let the error name the constraint that failed, and what there is.
            found, seen_at = await self._search(api, broad)
        with readable(api, "search for machines"):
            offers = asks.choose(found, wanted, seen_at)
        return [self._complete(each, wanted, login, _IMAGE) for each in offers]

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        """An ask is rented in one call, and needs nothing beside it."""
        return {}

    async def launch(self, launch: Launch) -> Instance:
        api, doing = cast(VastApi, await self.api(launch.offer)), "rent a machine"
        path = f"/api/v0/asks/{launch.offer.details['ask']}/"
        try:
            made = await api.change("PUT", path, doing, instances.request(launch))
        finally:
            self._recent.forget()
        contract = api.record(made, doing, None, ("new_contract",))["new_contract"]
        return Instance(str(contract), NodeState.PENDING, launch.tags)

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        api, doing = await self.api(offer), "describe an instance"
        with unless_gone():
            answer = await api.call("GET", self.path.format(instance_id), doing)
            if api.record(answer, doing, None, ("instances",))["instances"] is not None:
                found = api.record(answer, doing, "instances", ("actual_status",))
                return instances.state_of(found, spot=offer.spot)[0]
        return None

    async def stop(self, offer: Offer, instance_id: str) -> None:
        with unless_gone():
            await self._set_state(offer, instance_id, "stopped", "stop an instance")

    async def start(self, offer: Offer, instance_id: str) -> None:
        try:
            await self._set_state(offer, instance_id, "running", "start an instance")
        except ProviderError as error:
            if error.kind is ErrorKind.CAPACITY:
                # Vast has queued the start, so the bill would begin when nobody expects it.
                await self.stop(offer, instance_id)
                error.fix = "Someone else has rented its GPUs. Its disk is kept: try again later."
            raise

    async def _set_state(self, offer: Offer, instance_id: str, state: str, doing: str) -> None:
        api = cast(VastApi, await self.api(offer))
        await api.change("PUT", self.path.format(instance_id), doing, {"state": state})

    async def _search(self, api: Rest, query: Json) -> tuple[list[Json], float]:
        async def ask() -> list[Json]:
            doing = "search for machines"
            answer = await api.call("POST", "/api/v0/bundles/", doing, body=query)
            return api.records(answer, doing, "offers")

        return await self._recent.get(json.dumps(query), ask)

    async def examine(self, login: Login, caller: Caller) -> Finding:
        api, doing = self.client(login), "say whose key this is"
        user = api.record(await api.call("GET", "/api/v0/users/current/", doing), doing, None)
        facts = {"key_digest": self.key_digest(login)}
        return Finding(str(user["id"]), f"{user.get('email') or 'user'} ({user['id']})", facts)

    def key_of(self, login: Login) -> str:
        if key := login.variables.get(_VARIABLE):
            return key.strip()
        folder = login.variables.get("XDG_CONFIG_HOME") or "~/.config"
        paths = login.path(f"{folder}/vastai/vast_api_key"), login.path("~/.vast_api_key")
        how = f"Set {_VARIABLE}, or write it in {paths[0]}"
        return saved_key(self.title, self.name, paths, _key_in, how)

    def connect(self, url: str, key: str) -> Rest:
        return VastApi(url, key)

    async def _list(self, api: Rest) -> list[Json]:
        return await api.pages(
            "/api/v1/instances/",
            "list instances",
            "instances",
            having=_NEEDED,
            query={"limit": _PAGE, "order_by": '[{"col":"id","dir":"asc"}]'},
            following=lambda page: page["next_token"] and {"after_token": page["next_token"]},
        )

    def _read(self, record: Json) -> renting.Rental | None:
        return instances.read(record)

    async def _delete(self, api: Rest, rental_id: str) -> None:
        path = self.path.format(rental_id)
        await cast(VastApi, api).change("DELETE", path, "destroy an instance", {})


def _key_in(text: str) -> str:
    if key := text.strip():
        return key
    raise NoKeyInFile("is empty")
