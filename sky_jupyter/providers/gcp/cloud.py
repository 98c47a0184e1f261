"""GCP, as a cloud of virtual machines."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Any

from node_runtime.wire import NoticeSource, SelfEnd
from sky_jupyter.providers.contract import (
    Account,
    Caller,
    ErrorKind,
    Leftover,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Tags,
)
from sky_jupyter.providers.vm.cloud import Cloud, Instance, Launch
from sky_jupyter.providers.vm.logins import Finding, Login, Logins
from sky_jupyter.providers.vm.sdk import Sdk
from sky_jupyter.spec import Resources

from . import credentials, instances, leftovers, marks, networks, offers, reservations, tpus
from .api import OPERATION_SECONDS, Api, StillRunning, unless
from .provider import GcpProvider


class GcpCloud(Cloud):
    name, capabilities = GcpProvider.name, GcpProvider.capabilities

    def __init__(self, context: ProviderContext) -> None:
        self._sdk = Sdk("GCP", "gcp", "google.cloud.compute_v1", "google.cloud.tpu_v2")
        self._logins = Logins(
            context,
            self.name,
            self._examine,
            variables=credentials.VARIABLES,
            settings=("auth", "project"),
        )
        self._apis: dict[tuple[str, str], Api] = {}
        self._making = asyncio.Lock()

    async def check(self, caller: Caller) -> Account:
        return await self._logins.check(caller)

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        project = (await self._logins.for_offers(caller)).account
        self._sdk.require()
        catalog = await self._logins.catalog()
        return await asyncio.to_thread(offers.find_offers, catalog, wanted, count, caller, project)

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        api = self._api_of(offer)
        async with self._making:
            found = await networks.find_subnet(api, offer)
        reservation = await reservations.choose(api, offer)
        if (host := networks.host_project(api.project, offer.details["vpc_name"])) != api.project:
            known = api.login.facts.get("network_projects", ())
            self._logins.note(network_projects=sorted({*known, host}))
        await networks.allow(api, offer, found["network"], tags, ports)
        return found | {"tag": networks.network_tag(offer, tags), "reservation": reservation}

    async def launch(self, launch: Launch) -> Instance:
        api, kind = self._api_of(launch.offer), _kind(launch.offer)
        # A conflict means that an earlier try made it. A slow one is left to the listings.
        with unless(409), contextlib.suppress(StillRunning):
            await kind.create(api, launch)
        if kind is tpus:
            self._logins.note(has_made_tpus=True)
        return Instance(kind.id_of(launch), NodeState.PENDING, launch.tags)

    async def list_instances(self, offer: Offer) -> list[Instance]:
        api = self._api_of(offer)
        return [_describe(api, offer, it) for it in await _kind(offer).list_hosts(api, offer)]

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        state: NodeState | None = await _kind(offer).state_of(self._api_of(offer), instance_id)
        return state

    def place(self, offer: Offer) -> str:
        return marks.place(offer)

    async def stop(self, offer: Offer, instance_id: str) -> None:
        await _kind(offer).stop(self._api_of(offer), instance_id)

    async def start(self, offer: Offer, instance_id: str) -> None:
        deadline, pause = time.monotonic() + OPERATION_SECONDS, 0.05
        while (state := await self.state_of(offer, instance_id)) is NodeState.STOPPING:
            if time.monotonic() > deadline:
                raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"{instance_id} is still stopping.")
            await asyncio.sleep(pause := min(pause * 2, 3))
        if state in (None, NodeState.TERMINATING):
            message = f"{instance_id} was deleted, so it cannot start."
            raise ProviderError(ErrorKind.INVALID, message)
        if state is NodeState.STOPPED:
            with contextlib.suppress(StillRunning):
                await _kind(offer).start(self._api_of(offer), instance_id)

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        with unless(404):
            await _kind(offer).delete(self._api_of(offer), instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        api = self._api_of(offer)
        network = (await networks.find_subnet(api, offer))["network"]
        await networks.allow(api, offer, network, tags, ports)

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        await networks.remove_rules(self._api_of(offer), offer, tags)
        return True

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        api = self._api(await self._logins.current(caller))
        return await leftovers.find(api, caller, await self._logins.catalog_if_any())

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        await leftovers.remove(self._api(await self._logins.current(caller)), leftover)

    async def close(self) -> None:
        self._sdk.close()
        while self._apis:
            self._apis.popitem()[1].close()

    async def _examine(self, login: Login, caller: Caller) -> Finding:
        self._sdk.require()
        project, who = await self._sdk.run(credentials.identify, login)
        with contextlib.closing(Api(self._sdk, login, project)) as api:
            # A launch that cannot list its instances could never prove them gone.
            await instances.prove_listing(api)
        # Their tokens may be those of an earlier login in the same file.
        if not caller.only_reports:
            self._apis.clear()
        return Finding(project, f"GCP project {project}, as {who}.")

    def _api_of(self, offer: Offer) -> Api:
        return self._api(self._logins.of(offer))

    def _api(self, login: Login) -> Api:
        key = login.cache_key, login.account
        api = self._apis.setdefault(key, Api(self._sdk, login, login.account))
        api.login = login
        return api


def _kind(offer: Offer) -> Any:
    return tpus if marks.is_tpu(offer) else instances


def _describe(api: Api, offer: Offer, host: marks.Host) -> Instance:
    metadata, kind = {"metadata": credentials.metadata_url(api.login)}, _kind(offer)
    self_end = None
    if host.details.get("ending") == offers.BY_SHUTDOWN:
        self_end = SelfEnd("shutdown", {"effect": "stop"}, keeps_disk=True)
    elif host.details.get("ending") == offers.BY_IDENTITY:
        settings = {"collection": kind.collection_url(api, host.zone), "kind": kind.KIND}
        settings |= {"head": host.name, **metadata}
        if kind is instances and host.details["is_alone"]:
            settings["effect"] = "stop"
        self_end = SelfEnd("gcp", settings, keeps_disk=True)
    return Instance(
        host.id,
        host.state,
        host.tags,
        host.private_ip,
        host.public_ip,
        offer.details["ssh_port"],
        self_end,
        trouble=host.trouble,
        notice_source=NoticeSource("gcp", metadata) if host.is_spot else None,
    )
