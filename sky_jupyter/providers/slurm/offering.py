"""An offer for each partition, and each kind of GPU in it, that can ever hold the task."""

from __future__ import annotations

import asyncio
import math
from dataclasses import dataclass

from node_runtime.slurm.commands import seconds
from node_runtime.slurm.messages import NOTICE_SECONDS, Member, Partition, Survey
from sky_jupyter.providers.contract import Caller, ErrorKind, Offer, ProviderError
from sky_jupyter.providers.shared_host import REPORTED_SHARE_OF_MEMORY
from sky_jupyter.providers.slurm import gres
from sky_jupyter.providers.slurm.site import Site
from sky_jupyter.providers.slurm.sites import Sites
from sky_jupyter.providers.tasks import combined, outcome
from sky_jupyter.spec import Config, Resources

_REFUSED = ("use_spot", "image_id", "instance_type", "disk_tier", "local_disk", "accelerator_args")
# For a task that does not say, where the machines have that much.
_CPUS, _CPUS_PER_GPU, _MB_PER_CPU = 2, 4, 4096
# What a site that does not count memory says of each machine.
_UNCOUNTED_MB = 1
# With less, the notice would come as the work began.
_SHORTEST_WITH_NOTICE_SECONDS = 5 * 60
_NO_LIMIT_SECONDS = 365 * 24 * 3600
# Once one site has an offer, how much longer the others get.
_STRAGGLER_SECONDS = 2


@dataclass(frozen=True)
class Ask:
    site: str
    wanted: Resources
    count: int
    options: dict[str, str | bool]
    workdir: str | None
    patience_seconds: float

    @classmethod
    def of(cls, site: str, wanted: Resources, count: int, config: Config) -> Ask:
        own = [layer.get(site, {}) for layer in config.layers("slurm.cluster_configs")]
        layers = [
            *config.layers("slurm.sbatch_options"),
            *(each.get("sbatch_options", {}) for each in own),
            *config.of_the_call().layers("slurm.sbatch_options"),
        ]
        options = {name: value for layer in layers for name, value in layer.items()}
        workdir = next((each["workdir"] for each in reversed(own) if "workdir" in each), None)
        patience = config.get("slurm.provision_timeout")
        patience = _NO_LIMIT_SECONDS if patience < 0 else patience
        return cls(site, wanted, count, options, workdir, patience)

    @property
    def gpu_count(self) -> int:
        return math.ceil(self.wanted.accelerators.count) if self.wanted.accelerators else 0


async def find_offers(sites: Sites, wanted: Resources, count: int, caller: Caller) -> list[Offer]:
    _refuse_fields(wanted)

    async def of_site(site: Site) -> list[Offer]:
        ask = Ask.of(site.name, wanted, count, caller.config)
        return site_offers(await site.survey(ask.workdir), ask)

    tasks = [
        asyncio.create_task(outcome(of_site(it))) for it in sites.usable(wanted.region, caller)
    ]
    try:
        for first in asyncio.as_completed(tasks):
            if isinstance(await first, list):
                await asyncio.wait(tasks, timeout=_STRAGGLER_SECONDS)
                break
        answers = [task.result() for task in tasks if task.done()]
    finally:
        for task in tasks:
            task.cancel()
    if offers := [offer for each in answers if isinstance(each, list) for offer in each]:
        return sorted(offers, key=lambda offer: not offer.details["has_room"])
    raise combined([each for each in answers if isinstance(each, ProviderError)])


def site_offers(survey: Survey, ask: Ask) -> list[Offer]:
    """Those with room now come first, and among them the default partition's."""
    wanted = ask.wanted
    partitions = [each for each in survey.partitions if wanted.zone in (None, each.name)]
    if not partitions:
        names = ", ".join(each.name for each in survey.partitions) or "none"
        message = f"Slurm cluster {ask.site} has no partition {wanted.zone!r}. It has: {names}."
        raise ProviderError(ErrorKind.INVALID, message, fix=f"Use --infra slurm/{ask.site}.")
    if (wanted.disk_size or 0) * ask.count > survey.free_disk_gb:
        raise ProviderError(
            ErrorKind.CAPACITY,
            f"The task's disk_size is {wanted.disk_size} GB for each node, and "
            f"{ask.workdir or 'the home'} on {ask.site} has {survey.free_disk_gb:.0f} GB free.",
            fix=f"Ask for less, or set slurm.cluster_configs.{ask.site}.workdir.",
        )
    offers, refusals = [], []
    for partition in sorted(partitions, key=lambda each: not each.is_default):
        try:
            offers += _partition_offers(survey, partition, ask)
        except ProviderError as refusal:
            refusals.append(refusal)
    if not offers:
        raise combined(refusals)
    return sorted(offers, key=lambda offer: not offer.details["has_room"])


def sbatch_options(offer: Offer) -> list[str]:
    details = offer.details
    options = [f"--partition={offer.zone}", f"--cpus-per-task={offer.cpus:.0f}"]
    if details["memory_mb"]:
        options.append(f"--mem={details['memory_mb']}M")
    if offer.accelerator_count:
        parts = "gpu", details["gres_type"], str(offer.accelerator_count)
        options.append(f"--gres={':'.join(filter(None, parts))}")
    given = (pair for pair in details["sbatch_options"].items() if pair[1] is not False)
    return [*(f"--{name}" + ("" if it is True else f"={it}") for name, it in given), *options]


def _refuse_fields(wanted: Resources) -> None:
    fields = [name for name in _REFUSED if getattr(wanted, name)]
    fields += ["network_tier"] if wanted.network_tier == "best" else []
    if fields:
        raise ProviderError(
            ErrorKind.INVALID,
            f"slurm cannot honour {', '.join(fields)}: the site decides what its machines are.",
            fix="Remove that from resources. To choose among machines, name a partition, or "
            "give a constraint or a qos under slurm.sbatch_options.",
        )


def _partition_offers(survey: Survey, partition: Partition, ask: Ask) -> list[Offer]:
    where = f"{ask.site}/{partition.name}"
    if not partition.is_up:
        raise ProviderError(ErrorKind.CAPACITY, f"{where} is not up.", fix="Try again later.")
    limit = _time_limit(where, partition, ask)
    members = [each for each in survey.members if each.partition == partition.name]
    kinds: dict[str, str | None] = {"": None}
    if asked := ask.wanted.accelerators:
        names = {kind: gres.name_asked_for(kind, asked) for it in members for kind in it.gpus}
        kinds = {kind: name for kind, name in names.items() if name}
    offers = []
    for kind, name in kinds.items():
        having = [each for each in members if each.gpus.get(kind, 0) >= ask.gpu_count]
        if not (size := _size(having, kind, ask)):
            continue
        cpus, memory_mb = size
        idle = [each for each in having if gres.takes_work(each) and each.idle_cpus >= cpus]
        has_room = sum(gres.free(each, kind) >= ask.gpu_count for each in idle) >= ask.count
        details: dict[str, object] = {
            "account": survey.account,
            "gres_type": kind,
            "memory_mb": memory_mb,
        }
        details |= {"sbatch_options": ask.options, "workdir": ask.workdir, "has_room": has_room}
        details["gives_notice"] = _gives_notice(limit)
        offers.append(
            Offer(
                "slurm",
                cpus,
                round((memory_mb or _asked_mb(ask, cpus) or cpus * _MB_PER_CPU) / 1024, 3),
                hourly_usd=0,
                region=ask.site,
                zone=partition.name,
                accelerator=name,
                accelerator_count=ask.gpu_count,
                accelerator_memory_gb=gres.device(kind).memory_gb if name else None,
                accelerator_maker=gres.maker(kind),
                disk_gb=ask.wanted.disk_size,
                details=details,
                patience_seconds=ask.patience_seconds,
                notes=[_limit_note(limit)] if limit else [],
                can_stop=False,
            )
        )
    if not offers:
        raise _too_small(where, members, ask)
    return offers


def _size(members: list[Member], kind: str, ask: Ask) -> tuple[int, int | None] | None:
    """Return the CPUs and MiB to ask for, if enough machines have them."""
    wanted, gpus = ask.wanted, ask.gpu_count
    for model in sorted(members, key=lambda each: (each.cpus, each.memory_mb)):
        share = model.cpus * gpus // model.gpus[kind] if gpus else model.cpus
        usual = max(1, min(gpus * _CPUS_PER_GPU or _CPUS, share))
        cpus = math.ceil(wanted.cpus.value) if wanted.cpus else usual
        memory_mb = _asked_mb(ask, cpus) or cpus * min(_MB_PER_CPU, model.memory_mb // model.cpus)
        if memory_mb * REPORTED_SHARE_OF_MEMORY <= model.memory_mb:
            memory_mb = min(memory_mb, model.memory_mb)
        is_counted = model.memory_mb > _UNCOUNTED_MB
        least_mb = memory_mb if is_counted else 0
        if sum(it.cpus >= cpus and it.memory_mb >= least_mb for it in members) >= ask.count:
            return cpus, least_mb or None
    return None


def _asked_mb(ask: Ask, cpus: int) -> int | None:
    memory = ask.wanted.memory
    return math.ceil(memory.value * (cpus if memory.per_cpu else 1) * 1024) if memory else None


def _time_limit(where: str, partition: Partition, ask: Ask) -> int | None:
    most = partition.max_seconds
    if "time" not in ask.options:
        limit = partition.default_seconds or most
    else:
        limit = seconds(str(ask.options["time"])) or None
    # A QOS can lift the partition's limit.
    if most and (limit or math.inf) > most and not {"qos", "time-min"} & ask.options.keys():
        message = f"{where} allows a time of {_clock(most)}, and not {ask.options.get('time')}."
        fix = "Change `time` under slurm.sbatch_options."
        raise ProviderError(ErrorKind.INVALID, message, fix=fix)
    return limit


def _gives_notice(limit: int | None) -> bool:
    return limit is None or limit >= _SHORTEST_WITH_NOTICE_SECONDS


def _limit_note(limit: int) -> str:
    notice = f"{NOTICE_SECONDS} s of" if _gives_notice(limit) else "no"
    return (
        f"Slurm ends the allocation after {_clock(limit)}, with {notice} notice. "
        "To change that: --config slurm.sbatch_options.time=H:MM:SS."
    )


def _clock(length: int) -> str:
    return f"{length // 3600}:{length // 60 % 60:02}:{length % 60:02}"


def _too_small(where: str, members: list[Member], ask: Ask) -> ProviderError:
    wanted = ask.wanted
    needs = [str(wanted.accelerators)] if wanted.accelerators else []
    needs += [f"{wanted.cpus} CPUs"] if wanted.cpus else []
    needs += [f"{wanted.memory} GB of memory"] if wanted.memory else []
    nodes = "a node" if ask.count == 1 else f"{ask.count} nodes"
    shapes = [_shape(each) for each in members]
    present = [f"{shapes.count(shape)} with {shape}" for shape in dict.fromkeys(shapes)]
    return ProviderError(
        ErrorKind.CAPACITY,
        f"The task asks for {nodes}{' with ' if needs else ''}{' and '.join(needs)}, "
        f"and {where} has {'; '.join(present[:6]) or 'none'}.",
        fix="Ask for what a partition has, or launch elsewhere with --infra.",
    )


def _shape(member: Member) -> str:
    parts = [f"{gres.device(kind).name}:{count}" for kind, count in member.gpus.items()]
    parts.append(f"{member.cpus} CPUs")
    if member.memory_mb > _UNCOUNTED_MB:
        parts.append(f"{member.memory_mb / 1024:.4g} GB")
    return ", ".join(parts)
