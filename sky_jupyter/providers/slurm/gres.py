"""A site's GPUs, by the names that `--gpus` takes."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace

from node_runtime.slurm.messages import Member
from sky_jupyter.fleet_records import AcceleratorInfo
from sky_jupyter.providers.contract import Caller, ProviderError
from sky_jupyter.providers.kubernetes.accelerators import MAKERS, SKYPILOT, Device, read_device
from sky_jupyter.providers.slurm.sites import Sites
from sky_jupyter.providers.tasks import outcome
from sky_jupyter.spec import Accelerator

_UNTYPED = "GPU"
# What ends the GRES type of a MIG slice, as in `nvidia_a100_3g.20gb`.
_SLICE = re.compile(r"(?:[-_]mig)?(?:^|[-_])(\d+g\.\d+gb)", re.IGNORECASE)
_WORKING_STATES = ("idle", "mixed", "allocated", "completing", "planned")


def device(gres_type: str) -> Device:
    product = _SLICE.sub(r"-MIG-\1", gres_type)
    found = read_device({SKYPILOT: f"{_UNTYPED}{product}" if product[:1] in ("", "-") else product})
    assert found
    return found


def maker(gres_type: str) -> str:
    return MAKERS[device(gres_type).resource]


def name_asked_for(gres_type: str, asked: Accelerator) -> str | None:
    """Return what to call it, if it will do. The site's own word for it does too."""
    kind = device(gres_type)
    names = kind.name, *kind.aliases, gres_type
    return next((it for it in names if asked.matches(it, kind.memory_gb, maker(gres_type))), None)


def takes_work(member: Member) -> bool:
    """A `~` after a state is for one that is powered down, and will be woken."""
    return member.state.rstrip("~#+-") in _WORKING_STATES


def free(member: Member, gres_type: str) -> int:
    if not takes_work(member):
        return 0
    return max(0, member.gpus.get(gres_type, 0) - member.used_gpus.get(gres_type, 0))


async def list_accelerators(
    sites: Sites, caller: Caller, region: str | None
) -> list[AcceleratorInfo]:
    chosen, found = sites.usable(region, caller), []
    surveys = await asyncio.gather(*(outcome(site.survey()) for site in chosen))
    for site, survey in zip(chosen, surveys, strict=True):
        infra = f"slurm/{site.name}"
        if isinstance(survey, ProviderError):
            found.append(AcceleratorInfo("", infra, 0, error=str(survey)))
            continue
        # A machine may be in several partitions, and is counted once.
        for member in {each.host: each for each in survey.members}.values():
            partitions = ", ".join(it.partition for it in survey.members if it.host == member.host)
            note = f"in {partitions}" + ("" if takes_work(member) else f"; {member.state}")
            for gres_type, count in member.gpus.items():
                kind, idle = device(gres_type), free(member, gres_type)
                info = AcceleratorInfo(kind.name, infra, count, member.host, idle, kind.memory_gb)
                found.append(replace(info, note=note, aliases=kind.aliases, maker=maker(gres_type)))
    return found
