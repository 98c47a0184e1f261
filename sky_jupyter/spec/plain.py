"""Turning Python arguments into the plain data that YAML gives, within the same limits."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from enum import Enum
from typing import Any

from .limits import MAX_DEPTH, MAX_TEXT_CHARACTERS, MAX_VALUES, MIB
from .places import Place


class Budget:
    """Counts values and text as they are produced, and stops at the first one too many."""

    def __init__(self) -> None:
        self._values = 0
        self._characters = 0

    def spend(self, at: Place, characters: int = 0, *, values: int = 1) -> None:
        self._values += values
        self._characters += characters
        if len(at.path) > MAX_DEPTH:
            raise _section(at).over_limit(
                f"contains itself, or is nested deeper than the limit of {MAX_DEPTH} levels."
            )
        if self._values > MAX_VALUES:
            raise _section(at).over_limit(
                f"expands beyond the limit of {MAX_VALUES:,} values, counting each use of an alias."
            )
        if self._characters > MAX_TEXT_CHARACTERS:
            raise _section(at).over_limit(
                f"expands beyond the limit of {MAX_TEXT_CHARACTERS // MIB} MiB of text."
            )


def _section(at: Place) -> Place:
    return Place(at.origin, at.path[:1])


def to_plain(value: Any, at: Place, budget: Budget | None = None) -> Any:
    """Return a JSON-safe deep copy. Paths become text, and our own types their YAML form."""
    budget = budget or Budget()
    if isinstance(value, Enum):
        value = value.value
    elif isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    elif hasattr(value, "to_yaml_config") and not isinstance(value, type):
        value = value.to_yaml_config()
    budget.spend(at, len(value) if isinstance(value, str) else 0)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and value.bit_length() > 1000:
        raise at.error("is too large a number.")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        entries = ((_plain_key(key, at), item) for key, item in value.items())
        return {key: to_plain(item, at / key, budget) for key, item in entries}
    if isinstance(value, list | tuple):
        return [to_plain(item, at / index, budget) for index, item in enumerate(value)]
    raise at.error(f"must be text, a number, a list or a map, not {type(value).__name__}.")


def _plain_key(key: object, at: Place) -> str:
    if isinstance(key, str | os.PathLike):
        return os.fsdecode(key)
    raise at.error(f"must have text keys, not {type(key).__name__}.")


def without_none(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
