"""What one node must have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from . import amounts, infra, readers
from .accelerators import Accelerator, read_accelerators
from .amounts import Amount
from .lifecycle import Autostop, JobRecovery, read_autostop, read_job_recovery
from .places import Place
from .plain import to_plain, without_none
from .ports import expand_ports, read_ports


class FrozenMap(dict[str, Any]):
    """A dict that can be part of a hashable value."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Resources cannot be changed. Use .copy(...) to make a changed one.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


def _frozen(reader: readers.Reader) -> readers.Reader:
    return lambda value, at: FrozenMap(reader(value, at)) or None


def _read_image_id(value: Any, at: Place) -> Any:
    reader = _frozen(readers.map_of(readers.word)) if isinstance(value, dict) else readers.word
    return reader(value, at)


_read_tpu_arguments = readers.fields(
    {
        "runtime_version": readers.word,
        "tpu_name": readers.word,
        "tpu_vm": readers.boolean,
        "gcp_queued_resource": readers.boolean,
    }
)

RESOURCE_READERS: dict[str, readers.Reader] = {
    "infra": infra.read_infra,
    "cloud": infra.read_cloud_or_any,
    "region": infra.read_area,
    "zone": infra.read_area,
    "instance_type": readers.word,
    "cpus": amounts.read_cpus,
    "memory": amounts.read_memory,
    "accelerators": read_accelerators,
    "gpus": read_accelerators,
    "accelerator_args": _frozen(_read_tpu_arguments),
    "use_spot": readers.boolean,
    "disk_size": amounts.read_whole_gb,
    "ephemeral_storage": readers.anything,
    "disk_tier": readers.choice("low", "medium", "high", "ultra", "best"),
    "network_tier": readers.choice("standard", "best"),
    "local_disk": amounts.read_local_disk,
    "ports": read_ports,
    "image_id": _read_image_id,
    "labels": _frozen(readers.map_of(readers.text)),
    "autostop": read_autostop,
    "job_recovery": read_job_recovery,
    "spot_recovery": read_job_recovery,
    "max_hourly_cost": readers.positive,
    "priority": readers.integer(-1000, 1000),
    "priority_class": readers.word,
}
OLDER_SPELLINGS = {"gpus": "accelerators", "spot_recovery": "job_recovery"}

_TASK_KEYS = ("name", "num_nodes", "workdir", "setup", "run", "envs", "secrets", "file_mounts")
MISPLACED_IN_RESOURCES = {
    **dict.fromkeys((*_TASK_KEYS, "volumes", "service", "config"), "at the top level of the task"),
    **dict.fromkeys(("any_of", "ordered"), "directly under resources"),
    "hooks": "under config",
}
read_resource_fields = readers.fields(RESOURCE_READERS, elsewhere=MISPLACED_IN_RESOURCES)


def to_attributes(written: dict[str, Any], at: Place) -> dict[str, Any]:
    """Rename the keys of a resources map that was read to the attributes of Resources."""
    for key in infra.LOCATION_KEYS:
        readers.only_one_of(written, "infra", key, at)
    attributes = {OLDER_SPELLINGS.get(key, key): value for key, value in written.items()}
    for older, current in OLDER_SPELLINGS.items():
        readers.only_one_of(written, current, older, at)
    if attributes.pop("ephemeral_storage", None) is not None:
        (at / "ephemeral_storage").warn("is ignored. Use disk_size.")
    attributes.update(attributes.pop("infra", {}))
    return attributes


@dataclass(frozen=True, init=False, repr=False)
class Resources:
    """One kind of node. Takes the keys of a task's `resources`; what is not given is None.

    Raises InvalidTask for a value that the task file would refuse.
    """

    cloud: str | None = None
    region: str | None = None
    zone: str | None = None
    instance_type: str | None = None
    cpus: Amount | None = None
    memory: Amount | None = None
    accelerators: Accelerator | None = None
    accelerator_args: Mapping[str, Any] | None = None
    use_spot: bool | None = None
    disk_size: int | None = None
    disk_tier: str | None = None
    network_tier: str | None = None
    local_disk: str | None = None
    ports: tuple[str, ...] | None = None
    image_id: str | Mapping[str, str] | None = None
    labels: Mapping[str, str] | None = None
    autostop: Autostop | None = None
    job_recovery: JobRecovery | None = None
    max_hourly_cost: float | None = None
    priority: int | None = None
    priority_class: str | None = None

    def __init__(
        self,
        *,
        infra: str | None = None,
        cpus: Amount | float | str | None = None,
        memory: Amount | float | str | None = None,
        accelerators: Accelerator | str | Mapping[str, float] | None = None,
        use_spot: bool | None = None,
        disk_size: int | str | None = None,
        ports: int | str | Sequence[int | str] | None = None,
        **other_keys: Any,
    ) -> None:
        at = Place() / "resources"
        given = other_keys | without_none(
            infra=infra,
            cpus=cpus,
            memory=memory,
            accelerators=accelerators,
            use_spot=use_spot,
            disk_size=disk_size,
            ports=ports,
        )
        attributes = to_attributes(read_resource_fields(to_plain(given, at), at), at)
        if choices := attributes.get("accelerators"):
            if len(choices.options) > 1:
                fix = "Give the task a set or a list of Resources, one for each."
                raise (at / "accelerators").error("names several accelerators.", fix)
            attributes["accelerators"] = choices.options[0]
        self._assign(attributes)

    @classmethod
    def _from_attributes(cls, attributes: Mapping[str, Any]) -> Resources:
        resources = cls.__new__(cls)
        resources._assign(attributes)
        return resources

    def _assign(self, attributes: Mapping[str, Any]) -> None:
        vars(self).update(attributes)
        if self.accelerators and self.accelerators.implied_cloud:
            self._fill_in_for_tpu(self.accelerators)

    def _fill_in_for_tpu(self, tpu: Accelerator) -> None:
        vars(self)["cloud"] = self.cloud or tpu.implied_cloud
        if self.cloud == "gcp":
            arguments = self.accelerator_args or {}
            runtime = tpu.default_tpu_runtime(tpu_vm=arguments.get("tpu_vm", True))
            vars(self)["accelerator_args"] = FrozenMap({"runtime_version": runtime, **arguments})

    def _attributes(self) -> dict[str, Any]:
        return without_none(**{name: getattr(self, name) for name in self.__dataclass_fields__})

    def copy(self, **changes: Any) -> Resources:
        """Return these resources with some keys changed. None unsets a key."""
        replaced = {OLDER_SPELLINGS.get(key, key) for key in changes}
        if "infra" in changes:
            replaced.update(infra.LOCATION_KEYS)
        kept = {name: value for name, value in self._attributes().items() if name not in replaced}
        return Resources(**kept, **changes)

    def port_numbers(self) -> list[int]:
        return expand_ports(self.ports or ())

    def to_yaml_config(self) -> dict[str, Any]:
        attributes = self._attributes()
        location = infra.location_config(*(attributes.pop(k, None) for k in infra.LOCATION_KEYS))
        return {**location, **to_plain(attributes, Place())}

    def __repr__(self) -> str:
        keywords = ", ".join(f"{key}={value!r}" for key, value in self.to_yaml_config().items())
        return f"Resources({keywords})"

    def __str__(self) -> str:
        parts = (
            infra.spell_infra(self.cloud, self.region, self.zone),
            self.instance_type,
            self.cpus and f"{self.cpus} {'CPU' if self.cpus == Amount(1) else 'CPUs'}",
            self.memory and f"{self.memory} {'memory' if self.memory.per_cpu else 'GB memory'}",
            self.accelerators,
            self.disk_size and f"{self.disk_size} GB disk",
            self.use_spot and "spot",
        )
        return ", ".join(str(part) for part in parts if part) or "any"
