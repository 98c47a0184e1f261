"""A `Cloud` of containers. A subclass supplies the calls, and this the rest."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from node_runtime.wire import SelfEnd
from sky_jupyter.providers.contract import (
    Caller,
    Leftover,
    NodeState,
    Offer,
    Tags,
    Trouble,
)
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.api_keys import ApiKeyCloud, readable, unless_gone
from sky_jupyter.providers.vm.cloud import Instance
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.providers.vm.offering import Terms, container_image, refuse_fields
from sky_jupyter.providers.vm.rest import Json, Rest
from sky_jupyter.spec import Resources

from . import container

# Vast maps 64, and one is for SSH.
_MOST_PORTS = 63
_GUEST = {"user": container.USER, "home": container.HOME, "has_firewall": False}


@dataclass(frozen=True)
class Rental:
    """One of our containers, as its cloud shows it."""

    id: str
    stamp: container.Stamp
    state: NodeState
    # In the cloud's own word.
    status: str
    trouble: Trouble | None = None
    # By port inside: the public host and port.
    mapped: Mapping[int, tuple[str, int]] = field(default_factory=dict)
    created_at: float | None = None


class RentingCloud(ApiKeyCloud):
    title: str
    terms: Terms
    # A container's, in the API.
    path: str

    @abc.abstractmethod
    async def _list(self, api: Rest) -> list[Json]: ...

    @abc.abstractmethod
    def _read(self, record: Json) -> Rental | None:
        """Return None for one that is not ours, or is gone."""

    @abc.abstractmethod
    async def _delete(self, api: Rest, rental_id: str) -> None: ...

    async def list_instances(self, offer: Offer) -> list[Instance]:
        api, login = await self.api(offer), self.logins.of(offer)
        records = await self._with_ports(api, await self._list(api))
        return [self._instance(each, login) for each in self._rentals(api, records)]

    def place(self, offer: Offer) -> str:
        return str(offer.details["account"])

    async def terminate(self, offer: Offer, instance_id: str) -> None:
        api = await self.api(offer)
        with unless_gone():
            await self._delete(api, instance_id)

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None:
        message = f"{self.title} opens ports only at launch."
        raise invalid(message, "Launch a new cluster with those ports.")

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        """A container takes its disk and ports with it, and nothing else was made."""
        return True

    async def list_leftovers(self, caller: Caller) -> list[Leftover]:
        api = await self.proved(login := await self.logins.current(caller))
        return [_leftover(each, login) for each in self._rentals(api, await self._list(api))]

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None:
        api = await self.proved(await self.logins.current(caller))
        with unless_gone():
            await self._delete(api, leftover.id)

    async def _with_ports(self, api: Rest, records: list[Json]) -> list[Json]:
        """For a cloud whose listing leaves them out."""
        return records

    def _refuse_fields(self, wanted: Resources, count: int, caller: Caller) -> None:
        given = wanted.image_id
        if isinstance(given, str) and not container_image(wanted):
            message = f"image_id must be a container image on {self.name}, which rents containers."
            raise invalid(message, "Write it as docker:IMAGE.")
        refuse_fields(self.terms, wanted, caller)
        if count > 1:
            raise invalid(f"num_nodes must be 1 on {self.name}.", "Ask for more GPUs on one node.")
        if len(wanted.port_numbers()) > _MOST_PORTS:
            message = f"ports has more than the {_MOST_PORTS} that can be mapped on {self.name}."
            raise invalid(message, "Open fewer.")

    def _complete(self, offer: Offer, wanted: Resources, login: Login, image: str) -> Offer:
        least, notes = (self.terms.disk_gb or (0, 0))[0], list(offer.notes)
        if (asked := wanted.disk_size or self.terms.default_disk_gb) < least:
            notes.append(f"The disk has {least} GB, which is the smallest on {self.name}.")
        own = {"account": login.account, "guest": _GUEST, "image": container_image(wanted) or image}
        details = offer.details | own
        return replace(
            offer, disk_gb=max(asked, least), details=details, notes=notes, ends_itself=True
        )

    def _rentals(self, api: Rest, records: list[Json]) -> list[Rental]:
        with readable(api, "list its containers"):
            return list(filter(None, map(self._read, records)))

    def _instance(self, rental: Rental, login: Login) -> Instance:
        host, port = rental.mapped.get(container.SSH_PORT, (None, container.SSH_PORT))
        url = (login.endpoint or self.url) + self.path.format(rental.id)
        settings = {"url": url, "key_file": container.OWN_KEY_FILE}
        return Instance(
            rental.id,
            rental.state,
            rental.stamp.tags,
            # It has no peers, and the address of its container means nothing elsewhere.
            "127.0.0.1",
            host,
            port,
            SelfEnd(self.name, settings, keeps_disk=True),
            {inside: f"{at[0]}:{at[1]}" for inside, at in rental.mapped.items()},
            rental.trouble,
        )


def _leftover(rental: Rental, login: Login) -> Leftover:
    # Details steer the broker, so none is taken from what the cloud's console can edit.
    offer = replace(rental.stamp.offer, details={"account": login.account, "guest": _GUEST})
    tags, made = rental.stamp.tags, rental.created_at
    return Leftover(
        rental.id, "instance", offer.region, tags, rental.status, offer, created_at=made
    )
