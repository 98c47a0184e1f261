"""RunPod's calls."""

from __future__ import annotations

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sky_jupyter.providers.catalog import Shape
from sky_jupyter.providers.contract import (
    Caller,
    ErrorKind,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Scope,
    Tags,
)
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.rented import cloud as renting
from sky_jupyter.providers.vm.api_keys import NoKeyInFile, readable, saved_key, unless_gone
from sky_jupyter.providers.vm.cloud import Instance, Launch
from sky_jupyter.providers.vm.logins import Finding, Login
from sky_jupyter.providers.vm.offering import Terms, container_image
from sky_jupyter.providers.vm.recent import Recent
from sky_jupyter.providers.vm.rest import Json, Meaning, Refusal, Rest
from sky_jupyter.spec import Resources

from . import pods, prices
from .provider import RunPodProvider

_IMAGE = "runpod/pytorch:1.0.2-cu1281-torch280-ubuntu2404"
# It does not start on a host with an older driver.
_IMAGE_CUDA = "12.8"
_VARIABLE, _KEY_FILE = "RUNPOD_API_KEY", "~/.runpod/config.toml"
_GPUS = "/v2/catalog/gpus"
_NEEDED = ("id", "status", "env")
_NO_STOP = "RunPod wipes the disk of a pod that stops, so pods are not stopped or started."


class RunPodCloud(renting.RentingCloud):
    name, title, capabilities = "runpod", "RunPod", RunPodProvider.capabilities
    url, path = "https://api.runpod.io", "/v2/pods/{}"
    terms = Terms("runpod", disk_gb=(1, 10_000), default_disk_gb=50)
    variables = (_VARIABLE,)

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        self._recent = Recent()
        # By pod and start: where its ports are mapped, once they all are.
        self._ways_in: dict[tuple[str, str | None], Json] = {}

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        self._refuse_fields(wanted, count, caller)
        if wanted.use_spot:
            raise invalid("runpod cannot honour use_spot.", "Remove it from resources.")
        login, doing = await self.logins.for_offers(caller), "list its GPUs"
        api, listed = await self.proved(login), await self.logins.catalog()
        gpus, seen_at = await self._recent.get(
            login.account, lambda: api.pages(_GPUS, doing, "gpus")
        )
        with readable(api, doing):
            catalog, picks = prices.reprice(listed, gpus, seen_at)
        offers, registry = [], caller.config.get("runpod.registry")
        for offer in catalog.offers(wanted, usable=None if wanted.instance_type else _is_secure):
            pick = picks[str(offer.instance_type)]
            details = {"gpu": pick.gpu["id"], "tier": pick.tier, "registry": registry}
            details["host_needs"] = _host_needs(offer, wanted)
            placed = replace(offer, details=details, can_stop=False)
            offers.append(self._complete(placed, wanted, login, _IMAGE))
        return offers

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        """A region is a country, whereas a pod is placed by data center."""
        if offer.zone:
            return {"data_centers": [offer.zone]}
        api, doing = await self.api(offer), "list its stock"
        query = {
            "include": "AVAILABILITY",
            "product": "POD",
            "cloud": offer.details["tier"],
            "count": offer.accelerator_count,
            "countryCodes": str(offer.region).upper(),
        }
        gpus = await api.pages(_GPUS, doing, "gpus", query=query)
        with readable(api, doing):
            stocked = [
                center["id"]
                for gpu in gpus
                for center in gpu.get("dataCenters") or ()
                if gpu["id"] == offer.details["gpu"] and center["availability"] != "NONE"
            ]
        if not stocked:
            message = f"RunPod has no {offer.instance_type} free in {offer.region}."
            raise ProviderError(ErrorKind.CAPACITY, message, scope=Scope.OFFER)
        return {"data_centers": stocked}

    async def launch(self, launch: Launch) -> Instance:
        api, doing = await self.api(launch.offer), "create a pod"
        try:
            made = await api.call("POST", "/v2/pods", doing, body=pods.request(launch))
        except Refusal as refusal:
            # No room has no status of its own. RunPod's advice for both is the next candidate.
            if refusal.status == 400:
                raise ProviderError(ErrorKind.CAPACITY, str(refusal), scope=Scope.OFFER) from None
            if refusal.status == 403:
                fix = "Use an API key that may create pods."
                raise ProviderError(
                    ErrorKind.INVALID, str(refusal), fix=fix, scope=Scope.OFFER
                ) from None
            raise
        return Instance(str(api.record(made, doing, None)["id"]), NodeState.PENDING, launch.tags)

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        api, doing = await self.api(offer), "describe a pod"
        with unless_gone():
            pod = await api.call("GET", self.path.format(instance_id), doing)
            return pods.state_of(api.record(pod, doing, None, ("status",)))[0]
        return None

    async def stop(self, offer: Offer, instance_id: str) -> None:
        raise invalid(_NO_STOP, "Use `down`.")

    async def start(self, offer: Offer, instance_id: str) -> None:
        raise invalid(_NO_STOP, "Launch a new cluster.")

    async def examine(self, login: Login, caller: Caller) -> Finding:
        """The first key names the account. A new one is of it if it sees a pod made under it."""
        api, digest = self.client(login), self.key_digest(login)
        account, known = f"key-{digest[:12]}", self.logins.recorded()
        rentals = self._rentals(api, await self._list(api))
        seen = {each.stamp.offer.details.get("account") for each in rentals}
        if known and (known.facts.get("key_digest") == digest or known.account in seen):
            account = known.account
        summary = f"an API key with the fingerprint {digest[:12]}"
        return Finding(account, summary, {"key_digest": digest})

    def key_of(self, login: Login) -> str:
        if key := login.variables.get(_VARIABLE):
            return key.strip()
        how = f'Set {_VARIABLE}, or write `apikey = "KEY"` at the top of {_KEY_FILE}'
        return saved_key(self.title, self.name, [login.path(_KEY_FILE)], _key_in, how)

    def connect(self, url: str, key: str) -> Rest:
        return Rest(self.title, self.name, url, key, meaning=_meaning)

    async def _list(self, api: Rest) -> list[Json]:
        return await api.pages(
            "/v2/pods", "list pods", "pods", having=_NEEDED, following=_next_page
        )

    async def _with_ports(self, api: Rest, records: list[Json]) -> list[Json]:
        """Only a pod's own description has them, so each is asked once after it has started."""
        doing, found = "describe a pod", []
        for pod in records:
            start = pod["id"], pod.get("startedAt")
            with readable(api, doing), unless_gone():
                if start in self._ways_in or not pods.runs_for_us(pod):
                    found.append(pod | self._ways_in.get(start, {}))
                    continue
                answer = await api.call("GET", self.path.format(pod["id"]), doing)
                found.append(whole := api.record(answer, doing, None, _NEEDED))
                if pods.is_mapped(whole):
                    self._ways_in[start] = {key: whole.get(key) for key in ("runtime", "ssh")}
        running = {pod["id"] for pod in found if pod["status"] == "RUNNING"}
        self._ways_in = {key: it for key, it in self._ways_in.items() if key[0] in running}
        return found

    def _read(self, record: Json) -> renting.Rental | None:
        return pods.read(record)

    async def _delete(self, api: Rest, rental_id: str) -> None:
        await api.call("DELETE", self.path.format(rental_id), "terminate a pod")


def _key_in(text: str) -> str:
    try:
        saved = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at line \d+, column \d+\)$", str(error))
        raise NoKeyInFile(f"is not valid TOML{place[0] if place else ''}") from None
    # As the Python SDK writes it, or as runpodctl does.
    profile = saved.get("default")
    if key := (isinstance(profile, dict) and profile.get("api_key")) or saved.get("apikey"):
        return str(key).strip()
    raise NoKeyInFile("has neither `apikey`, nor `api_key` under [default]")


def _next_page(page: Json) -> Json | None:
    paging = page.get("pagination") or {}
    return {"cursor": paging["nextCursor"]} if paging.get("hasNextPage") else None


def _host_needs(offer: Offer, wanted: Resources) -> Json:
    """Hosts of one GPU type differ, so what the catalog says of them is no promise."""
    needs: Json = {}
    if wanted.cpus:
        needs["minVcpuCountPerGpu"] = math.ceil(wanted.cpus.value / offer.accelerator_count)
    if memory := wanted.memory:
        total_gb = memory.value * (offer.cpus if memory.per_cpu else 1)
        needs["minRamPerGpu"] = math.ceil(total_gb / offer.accelerator_count)
    if not container_image(wanted) and offer.accelerator_maker == "nvidia":
        needs["minCudaVersion"] = _IMAGE_CUDA
    return needs


def _is_secure(shape: Shape) -> bool:
    """A community host may have no public address, and the API cannot ask for one."""
    return shape.instance_type.endswith("_SECURE")


def _meaning(status: int, text: str) -> Meaning | None:
    no_money = ErrorKind.QUOTA, Scope.PROVIDER, "Add credit in RunPod's console."
    return no_money if status == 402 else None
