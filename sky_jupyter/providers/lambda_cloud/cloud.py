"""Lambda, as a cloud of virtual machines. They cannot stop."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from sky_jupyter.providers.contract import (
    Caller,
    ErrorKind,
    Leftover,
    NodeState,
    Offer,
    ProviderContext,
    Scope,
    Tags,
)
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.api_keys import NoKeyInFile, readable, saved_key, unless_gone
from sky_jupyter.providers.vm.cloud import Instance, Launch
from sky_jupyter.providers.vm.keyed import KeyedCloud, Owner, inert_key
from sky_jupyter.providers.vm.logins import Finding, Login
from sky_jupyter.providers.vm.offering import Terms
from sky_jupyter.providers.vm.records import OUR_TAGS
from sky_jupyter.providers.vm.rest import Json, Meaning, Pace, Rest

from . import firewalls
from .provider import LambdaProvider

_KEY_FILE = "~/.lambda_cloud/lambda_keys"
_LISTED = ("id", "status", "region", "instance_type")
_STATES = {
    "active": NodeState.RUNNING,
    # It still bills, and may recover.
    "unhealthy": NodeState.RUNNING,
    "terminating": NodeState.TERMINATING,
    "terminated": NodeState.ENDED,
    "preempted": NodeState.ENDED,
}
_SECONDS_BETWEEN_CALLS, _SECONDS_BETWEEN_LAUNCHES = 1, 12


def _label_fault(key: str, value: str) -> str | None:
    if re.fullmatch(r"[a-z][a-z0-9:-]{1,54}", key) and len(value) <= 128:
        return None
    return "A key is 2 to 55 of a-z, 0-9, '-' and ':', with a letter first; a value, up to 128."


class LambdaCloud(KeyedCloud):
    name = "lambda"
    capabilities = LambdaProvider.capabilities
    terms = Terms(
        name,
        honours={"image_id"},
        most_labels=20,
        label_fault=_label_fault,
        is_arm=lambda shape: "_gh200" in shape.instance_type,
    )
    variables = ("LAMBDA_API_KEY",)
    url = "https://cloud.lambda.ai/api/v1"
    ending = "lambda_cloud"

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        self._launches = Pace(_SECONDS_BETWEEN_LAUNCHES)

    def key_of(self, login: Login) -> str:
        if key := login.variables.get("LAMBDA_API_KEY"):
            return key.strip()
        how = f"Set LAMBDA_API_KEY, or write `api_key = KEY` in {_KEY_FILE}"
        return saved_key("Lambda", self.name, [login.path(_KEY_FILE)], _key_in, how)

    def connect(self, url: str, key: str) -> Rest:
        pace = Pace(_SECONDS_BETWEEN_CALLS) if url == self.url else None
        return Rest("Lambda", self.name, url, key, meaning=_meaning, pace=pace)

    async def examine(self, login: Login, caller: Caller) -> Finding:
        api, doing = self.client(login), "list instance types"
        kinds = api.record(await api.call("GET", "/instance-types", doing), doing, "data", ())
        with readable(api, doing):
            disks = {k: v["instance_type"]["specs"]["storage_gib"] for k, v in kinds.items()}
            free = sorted(k for k, v in kinds.items() if v["regions_with_capacity_available"])
        digest = self.key_digest(login)
        account = await self._account(api, digest)
        summary = f"Lambda account {account}. In stock now: {', '.join(free) or 'nothing'}."
        return Finding(account, summary, {"disks": disks, "key_digest": digest})

    def complete(self, offer: Offer) -> Offer:
        notes = list(offer.notes)
        if offer.region == firewalls.UNFILTERED_REGION:
            notes.append(f"Lambda has no firewall in {offer.region}, so every port is open.")
        return dataclasses.replace(offer, can_stop=False, notes=notes)

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        api, key_name = await self.api(offer), OUR_TAGS + offer.details["account"]
        async with self.making:
            if key_name not in await _key_names(api):
                body = {"name": key_name, "public_key": inert_key()}
                await api.call("POST", "/ssh-keys", "add an SSH key", body=body)
        ruleset = None
        if offer.region != firewalls.UNFILTERED_REGION:
            ruleset = await firewalls.find_or_make(api, Owner.of(tags), str(offer.region), ports)
        return {"key_name": key_name, "ruleset": ruleset}

    async def launch(self, launch: Launch) -> Instance:
        offer, doing = launch.offer, "launch an instance"
        api, tags = await self.api(offer), offer.details["labels"] | launch.tags
        body: Json = {
            "region_name": offer.region,
            "instance_type_name": offer.instance_type,
            "name": launch.name[-64:],
            "ssh_key_names": [launch.prepared["key_name"]],
            "user_data": launch.user_data,
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
        }
        if ruleset := launch.prepared["ruleset"]:
            body["firewall_rulesets"] = [{"id": ruleset}]
        if image := offer.details["image"]:
            is_id = re.fullmatch(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", image)
            body["image"] = {"id" if is_id else "family": image}
        if self.logins.of(offer).endpoint is None:
            await self._launches.wait()
        answer = await api.call("POST", "/instance-operations/launch", doing, body=body)
        match api.record(answer, doing, "data", ("instance_ids",))["instance_ids"]:
            case [str(made)]:
                return Instance(made, NodeState.PENDING, launch.tags)
        raise api.garbled(doing)

    async def list_instances(self, offer: Offer) -> list[Instance]:
        port = offer.details["ssh_port"]
        instances = [
            Instance(it["id"], _state(it), _tags(it), it.get("private_ip"), it.get("ip"), port)
            for it in await _list_ours(await self.api(offer))
        ]
        return self.with_endings(offer, instances)

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        api, doing = await self.api(offer), "describe an instance"
        with unless_gone():
            answer = await api.call("GET", f"/instances/{instance_id}", doing)
            return _state(api.record(answer, doing, "data", _LISTED))
        return None

    async def stop(self, offer: Offer, instance_id: str) -> None:
        raise invalid("Lambda cannot stop an instance.", "Take it down instead.")

    async def start(self, offer: Offer, instance_id: str) -> None:
        """None is ever stopped."""

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        await _terminate(await self.api(offer), instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        if offer.region == firewalls.UNFILTERED_REGION:
            return
        api, owner = await self.api(offer), Owner.of(tags)
        if not (found := await firewalls.find(api, owner, str(offer.region))):
            message = "The cluster has no firewall ruleset, and only a launch can give it one."
            raise invalid(message, "Launch a new cluster with these ports.")
        for each in found:
            await firewalls.allow(api, owner, each, ports)

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        api = await self.api(offer)
        found = await firewalls.find(api, Owner.of(tags), str(offer.region))
        return all([await firewalls.delete(api, each["id"]) for each in found])

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        api, found = await self.proved(await self.logins.current(caller)), []
        for it in await _list_ours(api):
            region = it["region"]["name"]
            offer = await self.priced(caller, region, it["instance_type"]["name"])
            found.append(Leftover(it["id"], "instance", region, _tags(it), it["status"], offer))
        return found + [
            Leftover(it["id"], "firewall ruleset", it["region"]["name"], owner.tags, "active")
            for owner, it in await firewalls.list_ours(api)
        ]

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        api = await self.proved(await self.logins.current(caller))
        remove = _terminate if leftover.kind == "instance" else firewalls.delete
        await remove(api, leftover.id)

    async def _account(self, api: Rest, digest: str) -> str:
        """The API names no account. So the first key does, and our SSH key's name remembers it."""
        known = self.logins.recorded()
        if known and known.facts.get("key_digest") == digest:
            return known.account
        names = await _key_names(api)
        marks = {
            it.removeprefix(OUR_TAGS) for it in names if re.fullmatch(OUR_TAGS + r"\w{12}", it)
        }
        ours = (each for each in (known and known.account, digest[:12]) if each and each in marks)
        return next(ours, min(marks, default=digest[:12]))


def _key_in(text: str) -> str:
    if found := re.search(r"^[^\S\n]*api_key\s*=[^\S\n]*(\S+)", text, re.MULTILINE):
        return found[1].strip("\"'")
    raise NoKeyInFile("has no line like `api_key = KEY`")


async def _key_names(api: Rest) -> list[str]:
    listed = await api.pages("/ssh-keys", "list SSH keys", "data", having=("name",))
    return [each["name"] for each in listed]


async def _list_ours(api: Rest) -> list[Json]:
    listed = await api.pages("/instances", "list instances", "data", having=_LISTED)
    return [each for each in listed if _tags(each) and _state(each) is not NodeState.ENDED]


async def _terminate(api: Rest, instance_id: str) -> None:
    body = {"instance_ids": [instance_id]}
    with unless_gone():
        await api.call("POST", "/instance-operations/terminate", "end an instance", body=body)


def _state(record: Json) -> NodeState:
    return _STATES.get(record["status"], NodeState.PENDING)


def _tags(record: Json) -> dict[str, str]:
    listed = record.get("tags") or ()
    return {each["key"]: each["value"] for each in listed if each["key"].startswith(OUR_TAGS)}


def _meaning(status: int, text: str) -> Meaning | None:
    code = text.partition(":")[0]
    if code.endswith("/insufficient-capacity"):
        return ErrorKind.CAPACITY, Scope.OFFER, None
    if code == "global/quota-exceeded":
        return ErrorKind.QUOTA, Scope.TYPE, "Ask Lambda's support for more."
    if code in ("global/account-inactive", "global/invalid-address"):
        return ErrorKind.AUTH, Scope.PROVIDER, "Complete the account's billing details at Lambda."
    if code == "global/object-does-not-exist":
        # The catalog may have a type or a region that Lambda no longer does.
        return ErrorKind.INVALID, Scope.OFFER, None
    return (ErrorKind.UNKNOWN_OUTCOME, None, None) if status == 409 else None
