"""Checking the names and numbers that the SDK's functions are given."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from sky_jupyter.errors import UsageError

Names = str | Iterable[str]


def listed(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def is_several(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes)


def optional_name(what: str, value: object) -> str | None:
    # An empty one must not come to mean every job.
    if value is None or (isinstance(value, str) and value.strip()):
        return value
    raise UsageError(f"{what} must be a name, not {value!r:.60}.")


def whole_number(what: str, number: Any) -> int:
    if not _is_whole(number):
        raise UsageError(f"{what} must be a whole number, not {number!r:.60}.")
    return operator.index(number)


def positive(what: str, number: Any) -> int:
    if not (_is_whole(number) and 0 < operator.index(number) < 10**18):
        raise UsageError(f"{what} must be a whole number from 1, not {number!r:.60}.")
    return operator.index(number)


def _is_whole(number: object) -> bool:
    """NumPy's integers count, as a DataFrame's column gives them."""
    return hasattr(number, "__index__") and not isinstance(number, bool)
