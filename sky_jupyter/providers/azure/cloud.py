"""Azure, as a cloud of virtual machines."""

from __future__ import annotations

import asyncio
import collections
import functools
import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, ParamSpec, TypeVar

from node_runtime.wire import NoticeSource
from sky_jupyter.providers.contract import (
    Account,
    Caller,
    ErrorKind,
    Leftover,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Scope,
    Tags,
    Trouble,
    TroubleKind,
)
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.cloud import Cloud, Instance, Launch
from sky_jupyter.providers.vm.logins import Finding, Login, Logins
from sky_jupyter.providers.vm.sdk import Sdk
from sky_jupyter.spec import Resources

from . import credentials, identities, launching, leftovers, machines, networks, offers
from .api import Api, Record
from .errors import CHECK_AGAIN, Refusal
from .names import Site, our_tags
from .provider import AzureProvider

_P = ParamSpec("_P")
_T = TypeVar("_T")
# `az` needs the last three to reach Azure from behind a proxy.
_VARIABLES = ("AZURE_", "HTTPS_PROXY", "https_proxy", "REQUESTS_CA_BUNDLE")
_NO_WORD = Trouble(TroubleKind.STARTING, "Azure does not say whether the VM is running.")


def _reads_answers(method: Callable[_P, Awaitable[_T]]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    """Records are deep, and one that lacks a part must not pass for a fault of the broker's."""

    @functools.wraps(method)
    async def guarded(*args: _P.args, **options: _P.kwargs) -> _T:
        try:
            return await method(*args, **options)
        except (LookupError, TypeError, AttributeError) as error:
            message = f"Azure gave an answer that cannot be read ({error!r})."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from error

    return guarded


class AzureCloud(Cloud):
    name = "azure"
    capabilities = AzureProvider.capabilities

    def __init__(self, context: ProviderContext) -> None:
        self._sdk = Sdk("Azure", "azure", "azure.identity", "azure.mgmt.core")
        settings = ("auth", "subscription_id")
        self._logins = Logins(
            context, self.name, self._examine, variables=_VARIABLES, settings=settings
        )
        self._apis: dict[tuple[str, str | None], Api] = {}
        self._sizes: dict[tuple[str, str], dict[str, dict[str, str]]] = {}
        self._addresses = machines.Addresses()
        # A deleted VM leaves no record, so it looks like one that is too new to be found.
        self._deleted: set[str] = set()
        self._making: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    @_reads_answers
    async def check(self, caller: Caller) -> Account:
        self._sizes.clear()
        return await self._logins.check(caller)

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        self._sdk.require()
        login, catalog = await self._logins.for_offers(caller), await self._logins.catalog()
        return await asyncio.to_thread(offers.find_offers, catalog, wanted, caller, login)

    @_reads_answers
    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        api, site = self._api_of(offer), Site.of(offer, tags)
        async with self._making[site.region]:
            if (key := (api.subscription, site.region)) not in self._sizes:
                self._sizes[key] = await launching.list_sizes(api, site.region)
            fitting = launching.fit(offer, self._sizes[key].get(str(offer.instance_type).lower()))
            if not (site.owns_group or await api.find(site.group)):
                message = f"azure.resource_group_vm: there is no {offer.details['resource_group']}."
                raise invalid(message, "Create that group, or name another.", Scope.PROVIDER)
            subnet = await networks.find_subnet(api, offer)
        tags = offer.details["labels"] | dict(tags)
        if site.owns_group:
            await api.put(site.group, {"location": site.region, "tags": tags})
        identity = await identities.prepare(api, offer, site, tags)
        await networks.make_firewall(api, site, tags, offer.details["ssh_port"], ports)
        return fitting | {"subnet": subnet, "identity": identity}

    @_reads_answers
    async def launch(self, launch: Launch) -> Instance:
        vm = await launching.launch(self._api_of(launch.offer), launch)
        return Instance(vm.lower(), NodeState.PENDING, launch.tags)

    @_reads_answers
    async def list_instances(self, offer: Offer) -> list[Instance]:
        api = self._api_of(offer)
        vms = await machines.list_ours(api, offer.region)
        found = zip(vms, await self._addresses.of(api, vms), strict=True)
        return [_describe(offer, api.login, vm, *addresses) for vm, addresses in found]

    @_reads_answers
    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        vm = await self._api_of(offer).find(instance_id, machines.WITH_STATUS)
        if vm:
            return machines.state_of(vm)
        return NodeState.ENDED if instance_id in self._deleted else None

    def place(self, offer: Offer) -> str:
        # All but the first two shape what the listing says of each VM.
        keys = ("account", "resource_group", "ssh_port", "remote_identity", "client_id")
        return json.dumps([offer.region, *map(offer.details.get, keys)]).lower()

    async def stop(self, offer: Offer, instance_id: str) -> None:
        try:
            await self._api_of(offer).act(instance_id, "deallocate")
        except Refusal as refusal:
            if not refusal.is_missing:
                raise

    @_reads_answers
    async def start(self, offer: Offer, instance_id: str) -> None:
        api = self._api_of(offer)
        self._addresses.forget()
        await api.act(instance_id, "start", lambda: machines.has_hardware(api, instance_id))

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        if await self._api_of(offer).delete(instance_id):
            self._deleted.add(instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        await networks.open_ports(self._api_of(offer), Site.of(offer, tags), ports)

    @_reads_answers
    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        return await leftovers.clean_up(self._api_of(offer), Site.of(offer, tags))

    @_reads_answers
    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        login, catalog = await self._logins.current(caller), await self._logins.catalog_if_any()
        return await leftovers.find(self._api(login, login.account), catalog, caller)

    @_reads_answers
    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        login = await self._logins.current(caller)
        await leftovers.remove(self._api(login, login.account), leftover.id)

    async def close(self) -> None:
        for api in self._apis.values():
            api.close()
        self._sdk.close()

    def _api(self, login: Login, subscription: str | None) -> Api:
        if (key := (login.cache_key, subscription)) not in self._apis:
            self._apis[key] = Api(self._sdk, login, subscription)
        return self._apis[key]

    def _api_of(self, offer: Offer) -> Api:
        login = self._logins.of(offer)
        return self._api(login, login.account)

    async def _examine(self, login: Login, caller: Caller) -> Finding:
        self._sdk.require()
        named = await self._sdk.run(credentials.chosen_subscription, login)
        # `az account set` since the last check does not move the broker.
        chosen = login.account or named
        # A new login of `az` is tried at once, whatever token is still good.
        api = Api(self._sdk, login, chosen)
        try:
            found = _subscription(await api.all("/subscriptions"), chosen)
        finally:
            api.close()
        name, number = found["displayName"], found["subscriptionId"].lower()
        if found["state"] not in ("Enabled", "PastDue"):
            message = f"The Azure subscription {name} is {found['state']}, so nothing can be made."
            raise ProviderError(ErrorKind.AUTH, message, fix="See to it in the Azure portal.")
        return Finding(number, f"Subscription {name} ({number}), by {credentials.kind(login)}.")


def _subscription(listed: list[Record], chosen: str | None) -> Record:
    fitting = [each for each in listed if chosen in (None, each["subscriptionId"].lower())]
    if len(fitting) == 1:
        return fitting[0]
    known = ", ".join(f"{each['subscriptionId']} ({each['displayName']})" for each in listed[:10])
    cause = f"has no subscription {chosen[:40]}" if chosen else f"has {len(listed)} subscriptions"
    fix = f"Set azure.subscription_id to one of {known}" if listed else "Give it a role in one"
    message = f"The Azure login {cause}."
    raise ProviderError(ErrorKind.AUTH, message, fix=f"{fix}, and run {CHECK_AGAIN}.")


def _describe(
    offer: Offer, login: Login, vm: Record, private: str | None, public: str | None
) -> Instance:
    events = {"metadata": credentials.metadata(login), "name": vm["name"]}
    is_spot = vm["properties"].get("priority") == "Spot"
    state = machines.state_of(vm)
    return Instance(
        vm["id"].lower(),
        state,
        our_tags(vm),
        private,
        public or private,
        offer.details["ssh_port"],
        identities.self_end(offer, login, vm),
        trouble=_NO_WORD if state is NodeState.UNREACHABLE else None,
        notice_source=NoticeSource("azure", events) if is_spot else None,
        bills_while_off=machines.bills_while_off(vm),
    )
