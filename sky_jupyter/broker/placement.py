"""Choosing where a new cluster goes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from sky_jupyter.broker import elsewhere, shortlist
from sky_jupyter.broker.canvass import Ask, Fit, Refusal, ask_together
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.provider_set import ProviderSet
from sky_jupyter.broker.volumes import volume_tags
from sky_jupyter.catalog_records import spell_price
from sky_jupyter.errors import ResourcesUnavailable, Run, SkyError, Unsupported
from sky_jupyter.providers import (
    Caller,
    Capability,
    ErrorKind,
    Offer,
    ProviderError,
    VolumeProvider,
)
from sky_jupyter.providers.limits import refuse_count
from sky_jupyter.spec import Resources, Task
from sky_jupyter.submission import AutostopFlags

_ECC = "nvidia_gpus.disable_ecc"
# Says why the launch would be refused on an offer, if it would.
Obstacle = Callable[[Offer, Resources], str | None]


@dataclass(frozen=True)
class Choice:
    offer: Offer
    wanted: Resources
    account: str


class _Unusable(ProviderError):
    def __init__(self, key: str, message: str) -> None:
        fix = "Remove them from the task, or go elsewhere with --infra."
        super().__init__(ErrorKind.INVALID, message, fix=fix)
        self.key = key


async def choose(
    parts: Parts,
    owner: str,
    task: Task,
    caller: Caller,
    allowed: Sequence[str] | None,
    *,
    with_ports: bool = True,
    obstacle: Obstacle | None = None,
    refusals: list[Refusal] | None = None,
) -> list[Choice]:
    """Return what fits, in the order to try it. Why the rest is left out goes into `refusals`."""
    providers, refusals = parts.providers, [] if refusals is None else refusals
    fits = await fits_for(parts, owner, task, caller, allowed, refusals, with_ports=with_ports)
    fits = shortlist.ranked(task, fits)
    fits = shortlist.thinned(_unhindered(fits, obstacle, refusals) if obstacle else fits)
    accounts = providers.accounts(owner)
    for name in {offer.provider for offer, _ in fits} - accounts.keys():
        accounts[name] = (await providers.get(name).check(caller)).id
    return [Choice(offer, wanted, accounts[offer.provider]) for offer, wanted in fits]


async def fits_for(
    parts: Parts,
    owner: str,
    task: Task,
    caller: Caller,
    allowed: Sequence[str] | None,
    refusals: list[Refusal],
    *,
    with_ports: bool = True,
) -> list[Fit]:
    async def ask(name: str, wanted: Resources) -> list[Fit]:
        asked = wanted if with_ports else wanted.copy(ports=None)
        offers = await offers_for(parts, owner, name, task, asked, task.num_nodes, caller)
        return [(offer, wanted) for offer in offers]

    try:
        return await find_fits(parts.providers, owner, task.resources, allowed, ask, refusals)
    except (ResourcesUnavailable, Unsupported) as error:
        if lines := await elsewhere.mention(parts, owner, task.resources, allowed):
            raise type(error)(error.message + lines, fix=error.fix, key=error.key) from error
        raise


def _unhindered(fits: list[Fit], obstacle: Obstacle, refusals: list[Refusal]) -> list[Fit]:
    """If that leaves none, return them all: the launch's own refusal then gives the way out."""
    clear, reasons = [], {}
    for fit in fits:
        if reason := obstacle(*fit):
            reasons[fit[0].provider] = reason
        else:
            clear.append(fit)
    refusals += [Refusal(name, Unsupported(why)) for name, why in reasons.items() if clear]
    return clear or fits


def cannot_stop(parts: Parts, flags: AutostopFlags | None) -> Obstacle:
    """Autostop stops a node if the launch asks for that, and a paid one by default."""

    def obstacle(offer: Offer, wanted: Resources) -> str | None:
        written = wanted.autostop
        is_on = bool(flags or (written.enabled if written else offer.hourly_usd))
        deletes = (flags and flags.down) or (written and written.enabled and written.down)
        can_stop = parts.providers.can_stop(offer)
        if (can_stop and offer.stop_ends_bill) or deletes or not is_on:
            return None
        kind = "spot nodes" if offer.spot else offer.instance_type or "nodes"
        cause = "would not end the bill of" if can_stop else "cannot stop"
        return f"Autostop {cause} its {kind}. Add --down to allow that offer too."

    return obstacle


async def offers_for(
    parts: Parts, owner: str, name: str, task: Task, wanted: Resources, count: int, caller: Caller
) -> list[Offer]:
    """Return one provider's offers that are within the price, with the task's volumes."""
    provider = parts.providers.get(name)
    if task.volumes and Capability.VOLUMES not in provider.capabilities:
        raise _Unusable("volumes", f"The task has volumes, and {name} has none to mount.")
    if wanted.ports and Capability.PORTS not in provider.capabilities:
        raise _Unusable("resources.ports", f"The task has ports, and {name} cannot open any.")
    refuse_count(provider, task.num_nodes)
    offers = affordable(await provider.offers(wanted, count, caller), wanted)
    if wanted.accelerators and caller.config.get(_ECC):
        offers = [offer for offer in offers if offer.details.get("disable_ecc")]
        if not offers:
            message = f"{name} cannot honour {_ECC}, which needs a machine to reboot."
            raise ProviderError(ErrorKind.INVALID, message, fix="Remove it from the config.")
    if not task.volumes:
        return offers
    attach = cast(VolumeProvider, provider).attach_volumes
    tags = volume_tags(parts.broker_id, owner)
    attached, refusals = [], []
    for offer in offers:
        try:
            attached.append(await attach(offer, task.num_nodes, task.volumes, tags, caller))
        except ProviderError as refusal:
            refusals.append(refusal)
    if refusals and not attached:
        raise refusals[0]
    return attached


async def find_fits(
    providers: ProviderSet,
    owner: str,
    candidates: Sequence[Resources],
    allowed: Sequence[str] | None,
    ask: Ask,
    refusals: list[Refusal] | None = None,
) -> list[Fit]:
    """`ask` each provider that a candidate may go to. Returns the fits in the candidates' order.

    Raises the refusals if nothing fits.
    """
    accounts, refusals = providers.accounts(owner), [] if refusals is None else refusals
    questions: dict[str, list[Resources]] = {}
    for wanted in candidates:
        try:
            for name in _places_to_ask(providers, accounts, wanted, allowed):
                questions.setdefault(name, []).append(wanted)
        except (SkyError, ProviderError) as error:
            refusals.append(Refusal(wanted.cloud or "any provider", error))
    turns: dict[int, int] = {}
    places = {id(wanted): turn for turn, wanted in enumerate(candidates)}

    async def ask_in_turn(name: str, wanted: Resources) -> list[Fit]:
        fits = await ask(name, wanted)
        turns.update(dict.fromkeys(map(id, fits), places[id(wanted)]))
        return fits

    answers = await ask_together(questions, ask_in_turn)
    refusals += answers.refusals
    if not answers.fits:
        raise combined(refusals)
    return sorted(answers.fits, key=lambda fit: turns[id(fit)])


async def take(providers: ProviderSet, owner: str, fit: Fit, caller: Caller) -> Choice:
    offer, wanted = fit
    account = providers.accounts(owner).get(offer.provider)
    return Choice(offer, wanted, account or (await providers.get(offer.provider).check(caller)).id)


def as_refusal(error: ProviderError) -> SkyError:
    kind = Unsupported if error.kind is ErrorKind.INVALID else ResourcesUnavailable
    return kind(str(error), fix=error.fix, key=error.key if isinstance(error, _Unusable) else None)


def _places_to_ask(
    providers: ProviderSet,
    accounts: dict[str, str],
    wanted: Resources,
    allowed: Sequence[str] | None,
) -> list[str]:
    def is_allowed(name: str) -> bool:
        return allowed is None or name in allowed

    if (named := wanted.cloud) is None:
        enabled = [name for name in accounts if not _is_embedded(providers, name)]
        names = list(filter(is_allowed, enabled)) or [
            name for name in providers.names if is_allowed(name) and _is_embedded(providers, name)
        ]
        if providers.keeper and not enabled:
            raise ResourcesUnavailable(
                "No provider is enabled, and local is off on a shared broker.",
                fix="An admin can enable one for everybody, with `check NAME` or `local up`.",
            )
        if not names:
            raise ResourcesUnavailable(
                "allowed_clouds in the config leaves no provider that is enabled.",
                fix=f"Add one of these to it: {', '.join(providers.names)}.",
            )
        return names
    providers.refuse_if_off(named)
    if named not in providers.names:
        raise Unsupported(
            f"The task asks for {named}, which this version of sky-jupyter cannot run on.",
            fix=f"Choose another with --infra: {', '.join(providers.names)}.",
            key="resources.cloud",
        )
    if not is_allowed(named):
        raise ResourcesUnavailable(
            f"The task asks for {named}, which allowed_clouds in the config leaves out.",
            fix="Add it there, or choose another with --infra.",
            key="resources.cloud",
        )
    if named not in accounts and not providers.is_embedded(named):
        has_pools = Capability.POOLS in providers.get(named).capabilities
        fix = Run("local", "up", "--ips", "HOST,HOST") if has_pools else Run("check", named)
        raise ResourcesUnavailable(f"The task asks for {named}, which is not enabled.", fix=fix)
    return [named]


def _is_embedded(providers: ProviderSet, name: str) -> bool:
    # One that fails to load says so when it is asked.
    with contextlib.suppress(ProviderError):
        return providers.is_embedded(name)
    return False


def affordable(offers: list[Offer], wanted: Resources) -> list[Offer]:
    limit = wanted.max_hourly_cost
    within = [offer for offer in offers if limit is None or offer.hourly_usd <= limit]
    if offers and not within:
        cheapest = min(offers, key=lambda offer: offer.hourly_usd)
        raise ProviderError(
            ErrorKind.CAPACITY,
            f"The cheapest fit on {cheapest.provider} costs {spell_price(cheapest.hourly_usd)} "
            f"an hour, and max_hourly_cost is {spell_price(limit or 0)}.",
            fix="Raise max_hourly_cost, or ask for less.",
        )
    return within


def combined(refusals: Sequence[Refusal]) -> SkyError:
    causes = (each.error for each in refusals)
    errors = (each if isinstance(each, SkyError) else as_refusal(each) for each in causes)
    distinct = list({error.message: error for error in errors}.values())
    if len(distinct) == 1:
        return distinct[0]
    lines = "".join(f"\n- {refusal.message}" for refusal in distinct)
    return ResourcesUnavailable(
        f"None of the task's resources can be had:{lines}",
        fix=distinct[0].fix if distinct else None,
    )
