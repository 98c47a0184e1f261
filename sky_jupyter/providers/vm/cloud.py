"""What a cloud of virtual machines must do. `VmProvider` builds the rest of a provider on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from node_runtime.wire import NoticeSource, SelfEnd
from sky_jupyter.providers.contract import (
    Account,
    Caller,
    Capability,
    Leftover,
    NodeState,
    Offer,
    Tags,
    Trouble,
)
from sky_jupyter.providers.vm.keys import KeyPair
from sky_jupyter.spec import Resources


@dataclass(frozen=True)
class Launch:
    """One instance to make."""

    offer: Offer
    name: str
    # The same for every try at this instance. At most 64 ASCII characters.
    token: str
    # The cluster's, and the instance's rank among them. The listing gives them back as they are.
    tags: dict[str, str]
    # An ASCII cloud-config with the host's key, and the public key that we log in with.
    user_data: str = field(repr=False)
    authorized_key: str
    # What `prepare` returned.
    prepared: dict[str, Any]
    # For a guest without cloud-init, which must be given this and `authorized_key` another way.
    host_key: KeyPair
    ports: Sequence[int] = ()


@dataclass(frozen=True)
class Instance:
    id: str
    state: NodeState
    tags: dict[str, str]
    # None until it has one.
    private_ip: str | None = None
    # Where the broker reaches its sshd.
    ssh_host: str | None = None
    ssh_port: int = 22
    self_end: SelfEnd | None = None
    # Where the cloud maps ports: the HOST:PORT of each that it has mapped so far.
    endpoints: dict[int, str] | None = None
    # Why it is pending or ending, if the cloud says.
    trouble: Trouble | None = None
    # It was shut down from inside, which does not end its bill. `stop` is then called.
    bills_while_off: bool = False
    notice_source: NoticeSource | None = None


class Cloud(Protocol):
    """Every method may be repeated, never blocks the loop, and raises only `ProviderError`.

    `offer` is the one that the cluster was made with. Its details say where to ask, and as whom.
    `VmProvider` acts on those that `offering.details_of` and `guest.guest_of` name.
    """

    name: str
    capabilities: frozenset[Capability]
    # False where a repeated `launch` makes a second instance. It is then repeated only after
    # listings have lacked the first for a while, and twins are terminated.
    has_tokens: bool = True

    async def check(self, caller: Caller) -> Account: ...

    async def offers(self, wanted: Resources, count: int, caller: Caller) -> list[Offer]: ...

    async def prepare(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> dict[str, Any]:
        """Find or make what the cluster's instances need, such as a network.

        Returns JSON, in which "first_boot" may list shell lines for each instance to run as root.
        """

    async def launch(self, launch: Launch) -> Instance: ...

    async def list_instances(self, offer: Offer) -> list[Instance]:
        """Return all with our tags that are not gone, of every cluster in the offer's `place`."""

    async def state_of(self, offer: Offer, instance_id: str) -> NodeState | None:
        """Ask about one that a listing lacks: `ENDED` if it is gone, None if it is not known."""

    def place(self, offer: Offer) -> str:
        """Equal for two offers that one listing covers."""

    async def stop(self, offer: Offer, instance_id: str) -> None: ...

    async def start(self, offer: Offer, instance_id: str) -> None: ...

    async def terminate(self, offer: Offer, instance_id: str) -> None: ...

    async def open_ports(self, offer: Offer, tags: Tags, ports: Sequence[int]) -> None: ...

    async def clean_up(self, offer: Offer, tags: Tags) -> bool:
        """Delete what `prepare` made for this cluster alone. Return whether it is all gone."""

    async def list_leftovers(self, caller: Caller) -> list[Leftover]: ...

    async def remove_leftover(self, leftover: Leftover, caller: Caller) -> None: ...

    async def close(self) -> None: ...
