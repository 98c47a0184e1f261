"""The spellings of `accelerators`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from .amounts import Amount, parse_amount
from .places import Place
from .readers import as_number, must_be, tidy

_BY_MEMORY = re.compile(r"(?:([a-z]+):)?([0-9][0-9.e-]{0,40} ?[mgt](?:i?b|i)\+?)(?::(.*))?", re.I)
# Drivers report less than the size on the box: a 48 GB L40S shows 45 GB.
_REPORTED_SHARE_OF_NOMINAL = (0.92, 1.02)


@dataclass(frozen=True)
class Accelerator:
    """A number of devices, asked for by name, or by memory and perhaps maker."""

    name: str | None = None
    count: float = 1
    memory: Amount | None = None
    maker: str | None = None

    def matches(self, name: str, memory_gb: float | None, maker: str | None = "nvidia") -> bool:
        """Say whether a device is of the kind asked for. The count is not compared."""
        if self.name is not None and self.name.casefold() != name.casefold():
            return False
        if self.maker is not None and self.maker.casefold() != (maker or "").casefold():
            return False
        if self.memory is None:
            return True
        least, most = (share * self.memory.value for share in _REPORTED_SHARE_OF_NOMINAL)
        return (
            memory_gb is not None
            and least <= memory_gb
            and (self.memory.at_least or memory_gb <= most)
        )

    @property
    def implied_cloud(self) -> str | None:
        name = (self.name or "").lower()
        if not name.startswith("tpu-"):
            return None
        return "gcp" if re.fullmatch(r"tpu-v\w+-[0-9]+", name) else "kubernetes"

    def default_tpu_runtime(self, *, tpu_vm: bool) -> str:
        if not tpu_vm:
            return "2.12.0"
        name = (self.name or "").lower()
        if name.startswith("tpu-v5"):
            return "v2-alpha-tpuv5"
        return "v2-alpha-tpuv6e" if name.startswith("tpu-v6e") else "tpu-vm-base"

    def __str__(self) -> str:
        kind = self.memory.spell("GB") if self.memory else self.name
        return f"{self.maker + ':' if self.maker else ''}{kind}:{tidy(self.count)}"

    def to_yaml_config(self) -> str:
        return str(self)


class AcceleratorChoices(NamedTuple):
    options: list[Accelerator]
    ordered: bool


def read_accelerators(value: Any, at: Place) -> AcceleratorChoices:
    """Read one accelerator, a set of them (a YAML map), or a list in order of preference."""
    if isinstance(value, list):
        options = [one for index, item in enumerate(value) for one in _read_set(item, at / index)]
    else:
        options = _read_set(value, at)
    if not options:
        raise at.error("is empty.", "Name an accelerator, or leave the key out.")
    return AcceleratorChoices(options, ordered=isinstance(value, list) and len(options) > 1)


def _read_set(value: Any, at: Place) -> list[Accelerator]:
    if not isinstance(value, dict):
        return [_read_one(value, at)]
    # `{A100:4}` has no space, so YAML makes all of it the key.
    return [_read_one(key if n is None else f"{key}:{n}", at) for key, n in value.items()]


def _read_one(value: Any, at: Place) -> Accelerator:
    if isinstance(value, str) and value.isprintable():
        if match := _BY_MEMORY.fullmatch(value.strip()):
            memory, count = parse_amount(match[2]), _count(match[3])
            if memory and count:
                return Accelerator(None, count, memory, match[1] and match[1].lower())
        else:
            name, colon, rest = (part.strip() for part in value.partition(":"))
            count = _count(rest if colon else None)
            if name and count and not _BY_MEMORY.fullmatch(name):
                return Accelerator(name, count)
    raise must_be("a name or size with a count above 0, such as A100:4 or 24GB+:1", value, at)


def _count(typed: str | None) -> float | None:
    count = 1 if typed is None else as_number(typed)
    return count if count is not None and 1e-9 < count < 1e9 else None
