"""A catalog's offers, held to a cloud's terms and completed with the task's choices."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sky_jupyter.providers import containers
from sky_jupyter.providers.catalog import Catalog, Shape
from sky_jupyter.providers.contract import Caller, Offer, ProviderError
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm.records import OUR_TAGS
from sky_jupyter.spec import Config, Resources
from sky_jupyter.spec.config_keys import SETTINGS

_PROXY_VARIABLES = ("HOME", "PATH", "USER", "LOGNAME", "SSH_AUTH_SOCK")


@dataclass(frozen=True)
class Terms:
    """What a cloud lets a task choose. Spot, ports and several nodes go by its capabilities."""

    name: str
    # The least and the most. None where the disk comes with the instance type.
    disk_gb: tuple[int, int] | None = None
    default_disk_gb: int = 256
    # Those that it honours of accelerator_args, disk_tier, image_id, local_disk and network_tier.
    honours: Collection[str] = ()
    # Its machines can have an engine, in which `image_id: docker:` runs.
    runs_containers: bool = True
    most_labels: int = 0
    # Returns the rule that a label's key and value break, if any.
    label_fault: Callable[[str, str], str | None] = lambda key, value: None
    is_arm: Callable[[Shape], bool] = lambda shape: shape.arch == "arm64"


def find_offers(
    terms: Terms,
    catalog: Catalog,
    wanted: Resources,
    caller: Caller,
    account: str,
    *,
    regions: Collection[str] | None = None,
    usable: Callable[[Shape], bool] | None = None,
) -> list[Offer]:
    """It computes for a while, so call it in a thread. Details are as `details_of` gives them."""
    refuse_fields(terms, wanted, caller)
    regions = _regions(terms, catalog, wanted, caller.config, regions)
    found = prefer_x86(terms, catalog, wanted, regions, usable)
    arm = {shape.instance_type for shape in catalog.shapes if terms.is_arm(shape)}
    details = {
        region: details_of(terms, wanted, caller, account, region)
        for region in {str(offer.region) for offer in found}
    }
    return [
        complete(terms, offer, wanted, details[str(offer.region)], offer.instance_type in arm)
        for offer in found
    ]


def leftover_offer(
    terms: Terms, catalog: Catalog, wanted: Resources, caller: Caller, account: str
) -> Offer | None:
    """For an instance that `audit` found. None if the catalog has no price for it."""
    with contextlib.suppress(ProviderError):
        return find_offers(terms, catalog, wanted, caller, account)[0]
    return None


def details_of(
    terms: Terms, wanted: Resources, caller: Caller, account: str, region: str
) -> dict[str, Any]:
    """`image` is None for the cloud's default. `VmProvider` itself acts on the last four."""
    config, images = caller.config, _machine_images(wanted)
    proxy = _setting(terms, config, "ssh_proxy_command")
    if isinstance(proxy, Mapping):
        proxy = proxy.get(region)
    variables = {k: v for k, v in caller.environment.items() if k in _PROXY_VARIABLES}
    return {
        "account": account,
        "image": images.get(region.lower(), images.get("")),
        "labels": _labels(terms, wanted, config),
        "ssh_port": _setting(terms, config, "ssh_port") or 22,
        "use_internal_ips": bool(_setting(terms, config, "use_internal_ips")),
        "ssh_proxy_command": proxy,
        "ssh_proxy_variables": variables if proxy else {},
        "disable_ecc": config.get("nvidia_gpus.disable_ecc"),
    }


def container_image(wanted: Resources) -> str | None:
    """Return the one container image that `image_id` names, whatever the region."""
    regions = [None] if isinstance(wanted.image_id, str) else list(wanted.image_id or ())
    named = {containers.container_image(wanted, region) for region in regions} - {None}
    if len(named) > 1:
        raise invalid("image_id names several container images.", "Name one for all regions.")
    return named.pop() if named else None


def refuse_fields(terms: Terms, wanted: Resources, caller: Caller) -> None:
    refuse_outside_terms(terms, wanted, caller.config)
    if container_image(wanted) and not terms.runs_containers:
        message = f"{terms.name} cannot honour a docker: image_id."
        raise invalid(message, "Remove it from resources.")
    if _setting(terms, caller.config, "ssh_proxy_command") and not caller.environment:
        message = f"{terms.name}.ssh_proxy_command would be run on the broker's machine."
        raise invalid(message, "Launch from that machine, or remove it from the config.")


def refuse_outside_terms(terms: Terms, wanted: Resources, config: Config) -> None:
    present = {
        "accelerator_args": wanted.accelerator_args,
        "disk_tier": wanted.disk_tier not in (None, "best"),
        "image_id": _machine_images(wanted),
        "local_disk": wanted.local_disk,
        "network_tier": wanted.network_tier == "best",
    }
    fields = [name for name, value in present.items() if value and name not in terms.honours]
    fields += ["labels"] * bool(wanted.labels and not terms.most_labels)
    if fields:
        message = f"{terms.name} cannot honour {', '.join(fields)}."
        raise invalid(message, "Remove it from resources.")
    if terms.disk_gb and (wanted.disk_size or 0) > terms.disk_gb[1]:
        message = f"disk_size is above the {terms.disk_gb[1]:,} GB that {terms.name} allows."
        raise invalid(message, "Ask for less.")
    _refuse_labels(terms, _labels(terms, wanted, config))


def _setting(terms: Terms, config: Config, key: str) -> Any:
    return config.get(name) if (name := f"{terms.name}.{key}") in SETTINGS else None


def _labels(terms: Terms, wanted: Resources, config: Config) -> dict[str, str]:
    layers = [*(_setting(terms, config, "labels") or ()), wanted.labels or {}]
    return {key: value for layer in layers for key, value in layer.items()}


def _refuse_labels(terms: Terms, labels: Mapping[str, str]) -> None:
    if len(labels) > terms.most_labels:
        message = f"labels has {len(labels)} entries, which is too many for {terms.name}."
        raise invalid(message, f"Keep {terms.most_labels} at most.")
    for key, value in labels.items():
        if key.lower().startswith(OUR_TAGS):
            raise invalid(f"labels cannot set {key}, which is sky-jupyter's.", "Rename it.")
        if rule := terms.label_fault(key, value):
            raise invalid(f"labels: {key[:100]!r} cannot be a label on {terms.name}.", rule)


def _machine_images(wanted: Resources) -> dict[str, str]:
    """By region, or by "" for all."""
    given = containers.machine_images(wanted) or {}
    return {"": given} if isinstance(given, str) else {k.lower(): v for k, v in given.items()}


def _regions(
    terms: Terms, catalog: Catalog, wanted: Resources, config: Config, given: Collection[str] | None
) -> Collection[str] | None:
    images = set(wanted.image_id) - {"docker"} if isinstance(wanted.image_id, Mapping) else None
    proxy = _setting(terms, config, "ssh_proxy_command")
    limits = {
        "The account": given,
        "image_id": images or None,
        f"{terms.name}.ssh_proxy_command": proxy if isinstance(proxy, Mapping) else None,
    }
    if wanted.region:
        catalog.check_region(wanted.region)
    left = {each.region.lower() for each in catalog.locations(wanted.region, None)}
    for source, allowed in limits.items():
        if allowed is not None and not (left := left & {each.lower() for each in allowed}):
            where = wanted.region or f"no region of {terms.name} that can be used"
            lacks = "does not have " if wanted.region else "has "
            raise invalid(
                f"{source} {lacks}{where}.",
                f"It has: {', '.join(sorted(allowed)) or 'none'}.",
            )
    return left if any(each is not None for each in limits.values()) else None


def prefer_x86(
    terms: Terms,
    catalog: Catalog,
    wanted: Resources,
    regions: Collection[str] | None,
    usable: Callable[[Shape], bool] | None,
) -> list[Offer]:
    """Arm is often cheapest, but a task that says nothing of it may download x86 programs."""

    def is_x86(shape: Shape) -> bool:
        return not terms.is_arm(shape) and (usable is None or usable(shape))

    with contextlib.suppress(ProviderError):
        found = catalog.offers(wanted, regions=regions, usable=is_x86)
        # It is not worth paying for GPUs that nobody asked for.
        if wanted.accelerators or not found[0].accelerator:
            return found
    return catalog.offers(wanted, regions=regions, usable=usable)


def complete(
    terms: Terms, offer: Offer, wanted: Resources, details: dict[str, Any], is_arm: bool
) -> Offer:
    """Give a catalog's offer its disk, its architecture and its container."""
    disk_gb, notes = None, list(offer.notes)
    if terms.disk_gb:
        disk_gb = max(wanted.disk_size or terms.default_disk_gb, terms.disk_gb[0])
        if disk_gb > (wanted.disk_size or disk_gb):
            notes.append(f"The disk has {disk_gb} GB, which is the smallest on {terms.name}.")
    if is_arm and not wanted.instance_type:
        notes.append(f"{offer.instance_type} has Arm processors. No plain x86 type fits.")
    return replace(
        offer,
        disk_gb=disk_gb,
        details=offer.details | details | {"arch": "arm64" if is_arm else "x86_64"},
        notes=notes,
        container_image=containers.container_image(wanted, offer.region),
    )
