"""Choosing where a replica goes, and whether a version's replicas can fit at all."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sky_jupyter.broker import placement
from sky_jupyter.broker.canvass import Fit
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.broker.serving.blueprint import PORT_VARIABLE, Blueprint
from sky_jupyter.broker.serving.reach import OutOfReach, Vantage
from sky_jupyter.broker.serving.rollout import rank_place
from sky_jupyter.errors import ResourcesUnavailable
from sky_jupyter.providers import Capability, ErrorKind, Offer, ProviderError
from sky_jupyter.spec import Resources

OWN_PORT_FIX = f"Listen on ${PORT_VARIABLE} in `run`, which gives each replica a port of its own."


@dataclass(frozen=True)
class Places:
    """Those of the replicas that stay; and those that lately took one away, or had none to give."""

    taken: Sequence[str] = ()
    preempted: Collection[str] = ()
    empty: Sequence[str] = ()


def place_of(offer: Mapping[str, Any]) -> str:
    keys = ("provider", "region", "zone", "instance_type", "accelerator")
    return "/".join(str(offer[key] or "") for key in keys)


class Siting:
    def __init__(self, parts: Parts, vantage: Vantage, blueprint: Blueprint) -> None:
        self._parts, self._vantage, self._providers = parts, vantage, parts.providers
        self._blueprint, self._request = blueprint, blueprint.request
        self._caller = self._request.caller

    async def choose(self, spot: bool, places: Places) -> Choice:
        """Raises `ResourcesUnavailable` for what may pass, and another `SkyError` otherwise."""
        task, spread = self._request.task, bool(self._blueprint.service.replica_policy.spot_placer)
        # The fits come in the order of the candidates.
        fits = await self._fits(spot, 1)
        order = list(dict.fromkeys(wanted for _, wanted in fits))

        def rank(fit: Fit) -> tuple[float, ...]:
            place, turn = place_of(vars(fit[0])), order.index(fit[1]) * task.resources_ordered
            by_policy = rank_place(
                place, fit[0].hourly_usd, places.taken, places.preempted, spread=spread and spot
            )
            return places.empty.count(place), turn, *by_policy

        owner = self._request.owner
        return await placement.take(self._providers, owner, min(fits, key=rank), self._caller)

    async def check_fit(self, own_clusters: Sequence[str]) -> str | None:
        """Raise unless the least count can be had, once these clusters have made room.

        Return the likeliest provider, where one has room now.
        """
        blueprint, policy = self._blueprint, self._blueprint.service.replica_policy
        count = max(blueprint.least_replicas, 1)
        try:
            if policy.base_ondemand_fallback_replicas or policy.dynamic_ondemand_fallback:
                await self._fits(False, 1)
            fits = await self._fits(blueprint.is_spot, 1)
            if count > 1 and all(self.is_shared(offer.provider) for offer, _ in fits):
                await self._check_hosts(count, fits)
        except ResourcesUnavailable as refusal:
            if not is_held_by(refusal.message, own_clusters):
                raise
            return None
        return fits[0][0].provider if fits else None

    def is_shared(self, provider: str) -> bool:
        return self._providers.can(provider, Capability.SHARED_HOST)

    async def _check_hosts(self, count: int, single: list[Fit]) -> None:
        """Hosts that are already there have only so many GPUs, and each has a port only once."""
        # Across several kinds of machine the count may be made up in parts.
        if len({place_of(vars(offer)) for offer, _ in single}) == 1:
            try:
                single = await self._fits(self._blueprint.is_spot, count)
            except ResourcesUnavailable as refusal:
                raise ResourcesUnavailable(
                    f"{count} replicas do not fit. {refusal.message}",
                    fix="Ask for fewer replicas or smaller ones, or go elsewhere with --infra.",
                ) from refusal
        hosts = {(it.provider, name) for it, _ in single for name in _machine_names(it)}
        if all(wanted.ports for _, wanted in single) and len(hosts) < count:
            raise ResourcesUnavailable(
                f"{count} replicas do not fit: each needs port {single[0][1].port_numbers()[0]} "
                f"to itself, and {len(hosts)} {'host has' if len(hosts) == 1 else 'hosts have'} "
                "it free.",
                fix=OWN_PORT_FIX,
            )

    async def _fits(self, spot: bool, count: int) -> list[Fit]:
        candidates = self._request.task.resources
        if self._blueprint.is_spot and not spot:
            candidates = tuple(each.copy(use_spot=False) for each in candidates)
        ask, allowed = functools.partial(self._ask, count), self._request.config.allowed_clouds
        owner = self._request.owner
        return await placement.find_fits(self._providers, owner, candidates, allowed, ask)

    async def _ask(self, count: int, provider: str, wanted: Resources) -> list[Fit]:
        if self._providers.can(provider, Capability.PORTS_AT_LAUNCH):
            raise ProviderError(
                ErrorKind.INVALID,
                f"A service cannot have replicas on {provider}, which opens ports only at launch.",
                fix="Go elsewhere with --infra, or run the server as a job with `ports`.",
            )
        wanted = wanted.copy(ports=self._ports(provider, wanted) or None)
        owner, task = self._request.owner, self._request.task
        offers = await placement.offers_for(
            self._parts, owner, provider, task, wanted, count * task.num_nodes, self._caller
        )
        fits, refusals = [], []
        for offer in offers:
            try:
                fits.append((await self._vantage.narrow(offer), wanted))
            except OutOfReach as refusal:
                refusals.append(refusal)
        if refusals and not fits:
            raise refusals[0]
        return fits

    def _ports(self, provider: str, wanted: Resources) -> list[int]:
        """On a shared host these are only reserved. Elsewhere they would be opened, so none is."""
        others = set(wanted.port_numbers()) - {self._blueprint.named_port}
        if not self.is_shared(provider):
            if others:
                raise ProviderError(
                    ErrorKind.INVALID,
                    f"resources.ports would open port {min(others)} of each replica on {provider}, "
                    "past the gateway's token and TLS.",
                    fix="Keep only the port that gets the traffic.",
                )
            return []
        fixed = self._blueprint.fixed_port(shared_host=True)
        return [fixed, *sorted(others)] if fixed else sorted(others)


def is_held_by(refusal: str, clusters: Sequence[str]) -> bool:
    """A host's ledger names the clusters that hold what was asked for."""
    return any(f"cluster {name!r}" in refusal for name in clusters)


def _machine_names(offer: Offer) -> list[str]:
    return [machine.name for machine in offer.machines] or [""]
