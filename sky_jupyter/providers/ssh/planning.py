"""Which of a pool's hosts get a cluster's nodes. Nothing here does any I/O."""

from __future__ import annotations

import dataclasses
import ipaddress
from collections import Counter
from collections.abc import Mapping, Sequence

from node_runtime.host.identity import HostIdentity
from sky_jupyter.providers import shared_host
from sky_jupyter.providers.contract import ErrorKind, Machine, Offer, ProviderError
from sky_jupyter.providers.ssh.survey import Report
from sky_jupyter.providers.tasks import combined
from sky_jupyter.spec import Resources


def pool_offers(
    provider: str, pool: str, reports: Sequence[Report], wanted: Resources, count: int
) -> list[Offer]:
    """Return an offer for each kind of GPU that has room for `count` nodes, or raise."""
    kinds: dict[object, list[tuple[Report, Offer]]] = {}
    refusals = []
    for report in reports:
        try:
            name, inventory = report.host.name, report.inventory
            for offer in shared_host.host_offers(provider, name, inventory, wanted, 1):
                kind = offer.accelerator, round(offer.accelerator_memory_gb or 0)
                kinds.setdefault(kind, []).append((report, offer))
        except ProviderError as refusal:
            refusals.append(refusal)
    offers, shortages = [], []
    for fitting in kinds.values():
        try:
            offers.append(_common_offer(pool, fitting, count))
        except ProviderError as shortage:
            shortages.append(shortage)
    if not offers:
        raise combined(shortages + refusals)
    return sorted(offers, key=lambda offer: offer.accelerator_memory_gb or 0)


def spread(
    reports: Sequence[Report], offer: Offer, count: int, arriving: Mapping[str, int]
) -> list[Report]:
    """Return a host for each rank: distinct ones first, and the least busy among those.

    `arriving` counts, by host, the nodes that are placed but not yet in its ledger.
    """
    room = {report.host.name: _room(report, offer, count) for report in reports}
    taken: Counter[str] = Counter()

    def crowding(report: Report) -> tuple[int, int]:
        name = report.host.name
        return taken[name], len(report.active) + arriving.get(name, 0)

    chosen: list[Report] = []
    for _ in range(count):
        free = [each for each in reports if taken[each.host.name] < room[each.host.name]]
        if not free:
            raise _no_room(reports, offer, count, len(chosen))
        chosen.append(min(free, key=crowding))
        taken[chosen[-1].host.name] += 1
    return chosen


def hosts_with_room(reports: Sequence[Report], offer: Offer) -> int:
    return sum(_room(report, offer, 1) for report in reports)


def gpu_choices(report: Report, offer: Offer) -> list[int]:
    kind = offer.accelerator, round(offer.accelerator_memory_gb or 0)
    gpus = report.inventory.gpus
    return [gpu.index for gpu in gpus if (gpu.name, round(gpu.memory_gb or 0)) == kind]


def internal_ip(host: HostIdentity, cluster: Sequence[HostIdentity]) -> str:
    """Prefer a network that all the hosts are on, and the address that SSH arrived at."""
    peers = [each for each in cluster if each.interfaces != host.interfaces]
    own = sorted(
        map(ipaddress.ip_interface, host.interfaces),
        key=lambda interface: str(interface.ip) != host.reached_at,
    )
    # A container bridge has the same address on every host, and joins none of them.
    own = [each for each in own if not any(str(each) in peer.interfaces for peer in peers)]
    for interface in own if peers else ():
        if all(_is_on(interface.network, peer) for peer in peers):
            return str(interface.ip)
    if own and (peers or str(own[0].ip) == host.reached_at):
        return str(own[0].ip)
    return "127.0.0.1"


def _is_on(network: object, host: HostIdentity) -> bool:
    return any(ipaddress.ip_interface(each).network == network for each in host.interfaces)


def _common_offer(pool: str, fitting: list[tuple[Report, Offer]], count: int) -> Offer:
    """Hosts differ, and a cluster's nodes are alike: the least that the chosen hosts have."""
    least = dataclasses.replace(fitting[0][1], region=pool, cpus=0, memory_gb=0, details={})
    chosen = spread([report for report, _ in fitting], least, count, {})
    own = [offer for report, offer in fitting if report in chosen]
    common = dataclasses.replace(
        least, cpus=min(each.cpus for each in own), memory_gb=min(each.memory_gb for each in own)
    )
    machines = [_machine(report) for report, _ in fitting if _room(report, least, 1)]
    return dataclasses.replace(common, machines=machines)


def _machine(report: Report) -> Machine:
    settings = report.settings
    ways = {"proxyjump": "a jump host", "proxycommand": "a proxy command"}
    behind = next((words for option, words in ways.items() if settings.get(option)), None)
    address = internal_ip(report.identity, [])
    return Machine(report.host.name, settings.hostname, address, settings.port, behind)


def _room(report: Report, offer: Offer, count: int) -> int:
    inventory = report.inventory
    memory_gb = offer.memory_gb * shared_host.REPORTED_SHARE_OF_MEMORY
    if offer.cpus > inventory.cpus or memory_gb > inventory.memory_gb:
        return 0
    if offer.container_image and inventory.no_engine:
        return 0
    limits = [count]
    if offer.disk_gb:
        limits.append(int(inventory.free_disk_gb // offer.disk_gb))
    if offer.accelerator_count:
        held = {gpu for node in report.active for gpu in node.gpus}
        limits.append(len(set(gpu_choices(report, offer)) - held) // offer.accelerator_count)
    return min(limits)


def _no_room(reports: Sequence[Report], offer: Offer, count: int, room: int) -> ProviderError:
    needs = [f"{offer.accelerator}:{offer.accelerator_count}"] if offer.accelerator_count else []
    needs += [f"{offer.disk_gb} GB of disk"] if offer.disk_gb else []
    each = " and ".join(needs) or f"{offer.cpus:g} CPUs and {offer.memory_gb:g} GB of memory"
    held = [
        f"GPU {gpu} of {report.host.name} is held by {node.cluster}."
        for report in reports
        for node in report.active
        for gpu in node.gpus
        if gpu in gpu_choices(report, offer)
    ]
    shortage = f"Pool {offer.region!r} has room for {room} of {count} nodes with {each}."
    fix = "Stop a cluster that holds one, or run the task on that cluster with `exec`."
    return ProviderError(
        ErrorKind.CAPACITY,
        " ".join([shortage, *held]),
        fix=fix if held else "Ask for less, or add hosts with `local up`.",
    )
