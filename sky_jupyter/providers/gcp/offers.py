"""The catalog's offers, completed for GCP. Nothing here calls it or imports its SDK."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from sky_jupyter.providers.catalog import Catalog
from sky_jupyter.providers.contract import Caller, Offer
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.providers.vm import offering
from sky_jupyter.providers.vm.offering import Terms
from sky_jupyter.spec import Config, Resources

from . import machines, tpus
from .marks import is_tpu

BY_IDENTITY, BY_SHUTDOWN = "identity", "shutdown"
_TPU_DISK_GB = 100
_LABEL_RULE = (
    "A key and a value have up to 63 lower-case letters, digits, _ and -. "
    "A key starts with a letter."
)


def _label_fault(key: str, value: str) -> str | None:
    are_plain = all(re.fullmatch(r"[\w-]{0,63}", it) and it == it.lower() for it in (key, value))
    return None if are_plain and key[:1].isalpha() else _LABEL_RULE


TERMS = Terms(
    "gcp",
    disk_gb=(50, 65_536),
    honours={"accelerator_args", "disk_tier", "image_id"},
    # Of Google's 64.
    most_labels=56,
    label_fault=_label_fault,
    is_arm=lambda shape: machines.is_arm(shape.instance_type),
)


def find_offers(
    catalog: Catalog, wanted: Resources, count: int, caller: Caller, project: str
) -> list[Offer]:
    _refuse_tpu_fields(wanted, count)
    details = _details(caller.config) | {"is_alone": count == 1, "count": count}
    # A TPU is never a stand-in for a plain machine.
    found = offering.find_offers(
        TERMS,
        catalog,
        wanted,
        caller,
        project,
        usable=None if wanted.accelerators else lambda it: it.accelerator_maker != "google",
    )
    complete = (replace(each, details=each.details | details) for each in found)
    return [_as_tpu(it, wanted) if is_tpu(it) else _as_instance(it, wanted) for it in complete]


def _details(config: Config) -> dict[str, Any]:
    account = config.get("gcp.service_account")
    has_identity = config.get("gcp.remote_identity") == "SERVICE_ACCOUNT"
    if account and not has_identity:
        message = "gcp.service_account is set, but nodes are not to have one."
        raise invalid(message, "Set gcp.remote_identity: SERVICE_ACCOUNT too.")
    is_private = config.get("gcp.use_internal_ips")
    keys = ("vpc_name", "subnet_names", "enable_gvnic", "specific_reservations")
    return {key: config.get(f"gcp.{key}") for key in keys} | {
        "has_public_ip": not is_private or config.get("gcp.force_enable_external_ips"),
        "service_account": account or "default" if has_identity else None,
    }


def _as_instance(offer: Offer, wanted: Resources) -> Offer:
    details = {
        "image": machines.image_of(offer),
        "disk": machines.disk_of(str(offer.instance_type), wanted.disk_tier or "medium"),
        "ending": BY_IDENTITY if offer.details["service_account"] else BY_SHUTDOWN,
        "can_delete_itself": bool(offer.details["service_account"]),
    }
    least_gb = machines.FOR_CONTAINERS_GB if details["image"] == machines.FOR_CONTAINERS else 0
    if (offer.disk_gb or 0) < least_gb:
        note = f"The disk has {least_gb} GB, which its image needs."
        offer = replace(offer, disk_gb=least_gb, notes=[*offer.notes, note])
    return replace(offer, details=offer.details | details, ends_itself=True)


def _as_tpu(offer: Offer, wanted: Resources) -> Offer:
    if offer.details["image"]:
        message = "A TPU VM takes no image_id but a docker: one."
        raise invalid(message, "Choose its system with accelerator_args.runtime_version.")
    hosts, has_identity = tpus.host_count(str(offer.accelerator)), offer.details["service_account"]
    details = {
        "runtime_version": (wanted.accelerator_args or {}).get("runtime_version"),
        "one_host_key": hosts > 1,
        # Shutting down does not end a TPU's bill.
        "ending": BY_IDENTITY if has_identity else None,
        "to_end_itself": "gcp.remote_identity: SERVICE_ACCOUNT in the config",
    }
    return replace(
        offer,
        hourly_usd=offer.hourly_usd / hosts,
        disk_gb=_TPU_DISK_GB,
        details=offer.details | details,
        can_stop=hosts == 1 and not offer.spot,
        ends_itself=bool(has_identity),
    )


def _refuse_tpu_fields(wanted: Resources, count: int) -> None:
    arguments, asked = wanted.accelerator_args or {}, wanted.accelerators
    if not (asked and asked.implied_cloud == "gcp"):
        if arguments:
            raise invalid("accelerator_args is only for TPUs.", "Remove it from resources.")
        return
    present = {
        "accelerator_args.tpu_vm: false": not arguments.get("tpu_vm", True),
        "accelerator_args.tpu_name": arguments.get("tpu_name"),
        "accelerator_args.gcp_queued_resource": arguments.get("gcp_queued_resource"),
        f"a disk_size above {_TPU_DISK_GB}": (wanted.disk_size or 0) > _TPU_DISK_GB,
        "disk_tier": wanted.disk_tier not in (None, "best"),
    }
    if fields := [name for name, value in present.items() if value]:
        message = f"gcp cannot honour {', '.join(fields)} for a TPU VM."
        raise invalid(message, "Remove it from resources.")
    if (hosts := tpus.host_count(str(asked.name))) not in (1, count):
        message = f"{asked.name} is a slice of {hosts} hosts, which work only together."
        raise invalid(message, f"Launch with --num-nodes {hosts}.")
