"""Counts, sizes and durations: `4+`, `16GB`, `4x`, `2h`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from .places import Place
from .readers import NUMBER, must_be, tidy

_POWER_OF_1024 = {"k": -2, "m": -1, "g": 0, "t": 1, "p": 2}
_AMOUNT = re.compile(
    rf"({NUMBER})\s*(?:(?P<unit>[kmgtp])(?:i?b|i)?|(?P<per_cpu>x))?\s*(?P<at_least>\+)?", re.I
)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Amount:
    """A number of CPUs or of GB: exactly that, at least that, or that for each CPU."""

    value: float
    at_least: bool = False
    per_cpu: bool = False

    def spell(self, unit: str = "") -> str:
        return f"{tidy(self.value)}{'x' if self.per_cpu else unit}{'+' if self.at_least else ''}"

    def __str__(self) -> str:
        return self.spell()

    def to_yaml_config(self) -> float | str:
        return self.spell() if self.at_least or self.per_cpu else tidy(self.value)


def parse_amount(value: Any, *, units: bool = True) -> Amount | None:
    """Return the amount above zero that `value` spells, sizes in GB, or None."""
    match = _AMOUNT.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    if not match or (not units and (match["unit"] or match["per_cpu"])):
        return None
    number = float(match[1]) * 1024.0 ** _POWER_OF_1024[(match["unit"] or "g").lower()]
    if not 1e-9 < number < 1e15:
        return None
    return Amount(number, at_least=bool(match["at_least"]), per_cpu=bool(match["per_cpu"]))


def read_cpus(value: Any, at: Place) -> Amount:
    if amount := parse_amount(value, units=False):
        return amount
    raise must_be("a count above 0, such as 4 or 4+", value, at)


def read_memory(value: Any, at: Place) -> Amount:
    if amount := parse_amount(value):
        return amount
    raise must_be("a size above 0, such as 16, 16GB+ or 4x", value, at)


def read_whole_gb(value: Any, at: Place) -> int:
    amount = parse_amount(value)
    if not amount or amount.at_least or amount.per_cpu or not amount.value.is_integer():
        raise must_be("a whole number of GB above 0, such as 256 or 1TB", value, at)
    return int(amount.value)


def read_local_disk(value: Any, at: Place) -> str:
    match = re.fullmatch(r"(nvme|ssd)?:?(.*)", str(value).strip().lower())
    size = parse_amount(match[2] or "100+") if match and match[0] else None
    if not match or not size or size.per_cpu:
        raise must_be("nvme or ssd, a size in GB, or both, such as nvme:500+", value, at)
    return f"{match[1] or 'nvme'}:{size}"


def parse_seconds(value: Any, units: str, default_unit: str) -> int | None:
    match = re.fullmatch(rf"([0-9]{{1,9}})\s*([{units}])?", str(value).strip().lower())
    return int(match[1]) * _UNIT_SECONDS[match[2] or default_unit] if match else None


def read_minutes(value: Any, at: Place) -> int:
    seconds = parse_seconds(value, "mhdw", "m")
    if seconds is None or seconds >= 60 * 10**9:
        raise must_be("whole minutes, or a duration such as 10m, 1h, 2d or 1w", value, at)
    return seconds // 60


def read_seconds(value: Any, at: Place) -> int:
    seconds = parse_seconds(value, "smhdw", "s")
    if seconds is None:
        raise must_be("whole seconds, or a duration such as 30s, 5m or 1h", value, at)
    return seconds
