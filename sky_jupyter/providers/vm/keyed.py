"""Most of a `Cloud` of virtual machines with one API key, whose disks come with the type."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import dataclasses
import json
from typing import NamedTuple

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from node_runtime.wire import SelfEnd
from sky_jupyter.providers.catalog import Catalog
from sky_jupyter.providers.contract import (
    Caller,
    Offer,
    ProviderContext,
    ProviderError,
    Tags,
)
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm import offering
from sky_jupyter.providers.vm.api_keys import ApiKeyCloud
from sky_jupyter.providers.vm.cloud import Instance
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.providers.vm.records import LAUNCH_TAG, OUR_TAGS, RANK_TAG, launch_id
from sky_jupyter.spec import Resources

BROKER_TAG, CLUSTER_TAG = f"{OUR_TAGS}broker", f"{OUR_TAGS}cluster"
_SEND_KEY = "LOCAL_CREDENTIALS"


class Owner(NamedTuple):
    """Whose a firewall is. These clouds give it no tags, so it is written in its text."""

    broker: str
    cluster: str

    @classmethod
    def of(cls, tags: Tags) -> Owner:
        cluster = tags.get(CLUSTER_TAG) or launch_id(json.dumps(dict(tags), sort_keys=True))
        return cls(tags.get(BROKER_TAG, ""), cluster)

    @classmethod
    def read(cls, text: str) -> Owner | None:
        mark, *parts = text.split(".")
        return cls(*parts) if mark == "sky-jupyter" and len(parts) == 2 else None

    @property
    def tags(self) -> dict[str, str]:
        return {BROKER_TAG: self.broker, CLUSTER_TAG: self.cluster}

    def __str__(self) -> str:
        return f"sky-jupyter.{self.broker}.{self.cluster}"


class KeyedCloud(ApiKeyCloud):
    """`examine` also gives the fact "disks": each instance type's, in GB."""

    terms: offering.Terms
    # The module of `node_runtime.lifecycle.endings`.
    ending: str

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        # Held while something that all clusters share is looked for and made.
        self.making = asyncio.Lock()

    @abc.abstractmethod
    def complete(self, offer: Offer) -> Offer: ...

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
        login, catalog = await self.logins.for_offers(caller), await self.logins.catalog()
        return await asyncio.to_thread(self._offers, login, catalog, wanted, caller)

    def place(self, offer: Offer) -> str:
        """One listing covers every region. The rest shapes what it says of each instance."""
        return f"{offer.details['account']} {offer.details['ssh_port']} {offer.ends_itself}"

    def with_endings(self, offer: Offer, instances: list[Instance]) -> list[Instance]:
        """Tell each head which instances to end, itself last."""
        if not offer.ends_itself:
            return instances
        login, launches = self.logins.of(offer), dict[str, list[str]]()
        for each in sorted(instances, key=lambda each: each.tags.get(RANK_TAG) == "0"):
            launches.setdefault(each.tags.get(LAUNCH_TAG, ""), []).append(each.id)
        url, secrets = login.endpoint or self.url, {"key": self.key_of(login)}

        def ending(instance: Instance) -> SelfEnd:
            ids = " ".join(launches[instance.tags.get(LAUNCH_TAG, "")])
            settings = {"url": url, "instances": ids}
            return SelfEnd(self.ending, settings, keeps_disk=True, secrets=secrets)

        return [dataclasses.replace(each, self_end=ending(each)) for each in instances]

    async def priced(self, caller: Caller, region: str, instance_type: str) -> Offer | None:
        """For an instance that `audit` found."""
        with contextlib.suppress(ProviderError):
            wanted = Resources(cloud=self.name, region=region, instance_type=instance_type)
            login, catalog = self.logins.require(), await self.logins.catalog()
            return self._offers(login, catalog, wanted, caller)[0]
        return None

    def _offers(
        self, login: Login, catalog: Catalog, wanted: Resources, caller: Caller
    ) -> list[Offer]:
        disks, asked = login.facts["disks"], (self.terms, catalog, wanted, caller, login.account)
        found = offering.find_offers(*asked)
        if least := wanted.disk_size:
            try:
                found = offering.find_offers(
                    *asked, usable=lambda shape: disks.get(shape.instance_type, 0) >= least
                )
            except ProviderError:
                raise invalid(
                    f"No instance type on {self.name} that fits has a disk_size of {least} GB.",
                    "Its disks come with the type. Ask for less, or for a larger type.",
                ) from None
        sends_key = caller.config.get(f"{self.name}.remote_identity") == _SEND_KEY
        lift = f"{self.name}.remote_identity: {_SEND_KEY} in the config, or --send-credentials"
        note = f"The API key for {self.name} goes to the head, where any job can read it."
        return [
            dataclasses.replace(
                each,
                disk_gb=disks.get(each.instance_type),
                ends_itself=sends_key,
                details=each.details | ({} if sends_key else {"to_end_itself": lift}),
                notes=each.notes + [note] * sends_key,
            )
            for each in map(self.complete, found)
        ]


def inert_key() -> str:
    """For a cloud that wants an SSH key of the account's. Nobody has its private half."""
    form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return Ed25519PrivateKey.generate().public_key().public_bytes(*form).decode()
