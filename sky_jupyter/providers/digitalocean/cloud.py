"""DigitalOcean, as a cloud of virtual machines. One that is off still bills."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sky_jupyter.providers.contract import (
    Caller,
    ErrorKind,
    Leftover,
    NodeState,
    Offer,
    ProviderContext,
    ProviderError,
    Scope,
    Tags,
)
from sky_jupyter.providers.vm.cloud import Instance, Launch
from sky_jupyter.providers.vm.keyed import KeyedCloud, Owner, inert_key
from sky_jupyter.providers.vm.logins import Finding, Login
from sky_jupyter.providers.vm.offering import Terms
from sky_jupyter.providers.vm.recent import Recent
from sky_jupyter.providers.vm.rest import Json, Pace, Rest

from . import droplets, firewalls
from .api import VARIABLES, list_all, meaning, our_tags, read_token, write_tag
from .provider import DigitalOceanProvider

_KEY_NAME = "sky-jupyter-unused"


def _label_fault(key: str, value: str) -> str | None:
    is_sound = re.fullmatch(r"[\w:-]{1,255}", f"{key}:{value}", re.ASCII)
    return None if is_sound else "Together they are up to 254 letters, digits, '_', '-' and ':'."


class DigitalOceanCloud(KeyedCloud):
    name = "do"
    capabilities = DigitalOceanProvider.capabilities
    terms = Terms(name, honours={"image_id"}, most_labels=20, label_fault=_label_fault)
    variables = VARIABLES
    url = "https://api.digitalocean.com/v2"
    ending = "digitalocean"

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        # SSH keys may be listed only 10 times a minute.
        self._keys = Recent()

    def key_of(self, login: Login) -> str:
        return read_token(login)

    def connect(self, url: str, key: str) -> Rest:
        # It allows 250 calls in a minute.
        pace = Pace(0.3, burst=50) if url == self.url else None
        return Rest("DigitalOcean", self.name, url, key, meaning=meaning, pace=pace)

    async def examine(self, login: Login, caller: Caller) -> Finding:
        api, doing = self.client(login), "describe the account"
        answer = await api.call("GET", "/account", doing)
        user = api.record(answer, doing, "account", ("uuid", "email", "status", "droplet_limit"))
        if user["status"] == "locked":
            message = f"The DigitalOcean account is locked. {user.get('status_message') or ''}"
            fix = "Its control panel says how to unlock it."
            raise ProviderError(ErrorKind.AUTH, message.strip(), fix=fix, scope=Scope.PROVIDER)
        sizes = await list_all(api, "/sizes", "sizes", ("slug", "disk"))
        team = user.get("team") or {}
        who = user["email"] + (f" in the team {team['name']}" if team.get("name") else "")
        return Finding(
            team.get("uuid") or user["uuid"],
            f"DigitalOcean, as {who}, with a limit of {user['droplet_limit']} Droplets.",
            {
                "disks": {each["slug"]: each["disk"] for each in sizes},
                "key_digest": self.key_digest(login),
            },
        )

    def complete(self, offer: Offer) -> Offer:
        details = offer.details | {"image": offer.details["image"] or _default_image(offer)}
        return dataclasses.replace(offer, stop_ends_bill=False, details=details)

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        api = await self.api(offer)
        async with self.making:
            keys, _ = await self._keys.get(offer.details["account"], lambda: _unused_keys(api))
        await self.open_ports(offer, tags, ports)
        return {"key": keys[0]["id"], "member_tag": firewalls.member_tag(Owner.of(tags))}

    async def launch(self, launch: Launch) -> Instance:
        offer, doing, image = launch.offer, "make a Droplet", launch.offer.details["image"]
        tags = {launch.prepared["member_tag"], *(write_tag(*it) for it in launch.tags.items())}
        tags |= {f"{key}:{value}" for key, value in offer.details["labels"].items()}
        body = {
            "name": re.sub(r"[^A-Za-z0-9-]", "-", launch.name)[-63:].lstrip("-"),
            "region": offer.region,
            "size": offer.instance_type,
            "image": int(image) if image.isdecimal() else image,
            "ssh_keys": [launch.prepared["key"]],
            "user_data": launch.user_data,
            "tags": sorted(tags),
        }
        api = await self.api(offer)
        made = api.record(await api.call("POST", "/droplets", doing, body=body), doing, "droplet")
        return Instance(str(made["id"]), NodeState.PENDING, launch.tags)

    async def list_instances(self, offer: Offer) -> list[Instance]:
        instances = [
            Instance(
                str(each["id"]),
                droplets.state(each),
                our_tags(each),
                droplets.address(each, "private") or droplets.address(each, "public"),
                droplets.address(each, "public"),
                offer.details["ssh_port"],
            )
            for each in await droplets.list_ours(await self.api(offer))
        ]
        return self.with_endings(offer, instances)

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        return await droplets.ask_state(await self.api(offer), instance_id)

    async def stop(self, offer: Offer, instance_id: str) -> None:
        await droplets.stop(await self.api(offer), instance_id)

    async def start(self, offer: Offer, instance_id: str) -> None:
        await droplets.start(await self.api(offer), instance_id)

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        await droplets.delete(await self.api(offer), instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        with_ssh = [offer.details["ssh_port"], *ports]
        await firewalls.allow(await self.api(offer), Owner.of(tags), with_ssh)

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        api = await self.api(offer)
        for owner, firewall in await firewalls.list_ours(api):
            if owner == Owner.of(tags):
                await firewalls.delete(api, firewall["id"])
        return True

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        api = await self.proved(await self.logins.current(caller))
        found = [await self._leftover(caller, each) for each in await droplets.list_ours(api)]
        return found + [
            Leftover(each["id"], "firewall", None, owner.tags, each.get("status") or "active")
            for owner, each in await firewalls.list_ours(api)
        ]

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        api = await self.proved(await self.logins.current(caller))
        remove = droplets.delete if leftover.kind == "instance" else firewalls.delete
        await remove(api, leftover.id)

    async def _leftover(self, caller: Caller, droplet: Json) -> Leftover:
        region, made = droplet["region"]["slug"], droplet.get("created_at")
        return Leftover(
            str(droplet["id"]),
            "instance",
            region,
            our_tags(droplet),
            droplet["status"],
            await self.priced(caller, region, droplet["size_slug"]),
            created_at=datetime.fromisoformat(made).timestamp() if made else None,
        )


async def _unused_keys(api: Rest) -> list[Json]:
    """A Droplet that is given none of the account's keys gets a root password, by email."""
    listed = await list_all(api, "/account/keys", "ssh_keys", ("id", "name"))
    if ours := [each for each in listed if each["name"] == _KEY_NAME]:
        return ours
    doing, body = "add an SSH key", {"name": _KEY_NAME, "public_key": inert_key()}
    answer = await api.call("POST", "/account/keys", doing, body=body)
    return [api.record(answer, doing, "ssh_key")]


def _default_image(offer: Offer) -> str:
    if not offer.accelerator:
        return "ubuntu-24-04-x64"
    if offer.accelerator_maker == "amd":
        return "gpu-amd-base"
    # Despite their names, these are the images for every kind of NVIDIA GPU.
    return "gpu-h100x8-base" if offer.accelerator_count > 1 else "gpu-h100x1-base"
