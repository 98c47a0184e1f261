"""Small readers. Each checks one plain value and returns it in its canonical form."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from sky_jupyter.errors import SkyError

from .names import without_value
from .places import Place, show, suggest
from .variables import VARIABLE, Concealed

Reader = Callable[[Any, Place], Any]

NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"


def must_be(wanted: str, value: object, at: Place, fix: str | None = None) -> SkyError:
    variable = VARIABLE.search(value) if type(value) is str else None
    if variable and at.path[:1] in {("file_mounts",), ("service",), ("volumes",)}:
        fix = f"Give {variable[1] or variable[2]} a value under envs, or with --env."
    return at.error(f"must be {wanted}, not {show(value)}.", fix)


def read(reader: Reader, value: Any, at: Place) -> Any:
    if at.in_template and isinstance(value, str) and VARIABLE.search(value):
        return text(value, at)
    return reader(value, at)


def anything(value: Any, at: Place) -> Any:
    return value


def text(value: Any, at: Place) -> str:
    """Read text. What YAML took for a number or a boolean comes back as it was typed."""
    if isinstance(value, int | float):
        return at.spelling or str(value)
    if not isinstance(value, str):
        raise must_be("text", value, at)
    if "\0" in value:
        raise at.error("contains a NUL character.")
    return value


def word(value: Any, at: Place) -> str:
    result = text(value, at)
    if not result.strip():
        raise at.error("is empty.", "Give it a value, or leave it out.")
    return result


def script(value: Any, at: Place) -> str:
    if isinstance(value, list):
        raise must_be("one script", value, at, "Write '|' after the key, then one command a line.")
    if isinstance(value, dict):
        fix = "YAML reads ': ' as a key. Write '|' after the key, and the script below it."
        raise must_be("a script", value, at, fix)
    return text(value, at)


def boolean(value: Any, at: Place) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise must_be("true or false", value, at)


def as_number(value: Any) -> float | None:
    """Return the finite number in `value`. Flags and variables give numbers as text."""
    if isinstance(value, str) and re.fullmatch(f"[-+]?{NUMBER}", value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return None
    return tidy(value)


def tidy(value: float) -> float:
    """Return a whole number as an int, so that it prints with no '.0'."""
    return int(value) if value == int(value) and abs(value) < 1e15 else value


def integer(minimum: int, maximum: int | None = None) -> Reader:
    bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
    ceiling = math.inf if maximum is None else maximum

    def read_integer(value: Any, at: Place) -> int:
        number = as_number(value)
        if not isinstance(number, int) or not minimum <= number <= ceiling:
            raise must_be(f"a whole number {bounds}", value, at)
        return number

    return read_integer


def positive(value: Any, at: Place) -> float:
    number = as_number(value)
    if number is None or number <= 0:
        raise must_be("a number above 0", value, at)
    return number


def not_negative(value: Any, at: Place) -> float:
    number = as_number(value)
    if number is None or number < 0:
        raise must_be("a number of at least 0", value, at)
    return number


def choice(*spellings: str) -> Reader:
    """Make a reader for one of `spellings`, in any case."""
    by_lower_case = {spelling.lower(): spelling for spelling in spellings}

    def read_choice(value: Any, at: Place) -> str:
        typed = text(value, at)
        if typed.lower() in by_lower_case:
            return by_lower_case[typed.lower()]
        if isinstance(typed, Concealed) or VARIABLE.search(typed):
            raise must_be(f"one of {', '.join(spellings)}", typed, at)
        raise at.error(f"cannot be {show(typed)}.", suggest(typed, spellings))

    return read_choice


def matching(pattern: str, wanted: str, fix: str | None = None) -> Reader:
    """Make a reader for text that `pattern` matches whole, and that `wanted` describes."""

    def read_matching(value: Any, at: Place) -> str:
        typed = text(value, at)
        if re.fullmatch(pattern, typed):
            return typed
        if re.match(r"\w+://[^/]*@", typed):
            raise hiding_value(at).error("has a user or a password.", "Leave them out.")
        raise must_be(wanted, typed, at, fix)

    return read_matching


def mapping(value: Any, at: Place) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) and "\xa0" in value:
        raise at.error("holds a no-break space where YAML needs a plain one.", "Retype it.")
    # The text is not shown: a mistyped `NAME=value` line may hold a secret.
    kind = "text" if isinstance(value, str) else "a list" if isinstance(value, list) else "a value"
    raise at.error(
        f"must be a map of keys and values, not {kind}.",
        "Write each entry as 'key: value', with a space after the colon.",
    )


def map_of(reader: Reader) -> Reader:
    def read_map(value: Any, at: Place) -> dict[str, Any]:
        entries = mapping(value, at).items()
        return {key: read(reader, item, at / key) for key, item in entries if item is not None}

    return read_map


def list_of(reader: Reader, *, or_one: bool = False) -> Reader:
    def read_list(value: Any, at: Place) -> list[Any]:
        if isinstance(value, list):
            return [read(reader, item, at / index) for index, item in enumerate(value)]
        if or_one:
            return [reader(value, at)]
        raise must_be("a list", value, at)

    return read_list


def fields(
    readers: Mapping[str, Reader],
    *,
    required: Collection[str] = (),
    elsewhere: Mapping[str, str] | None = None,
) -> Callable[[Any, Place], dict[str, Any]]:
    """Make a reader for a map with fixed keys. A null value counts as absent.

    `elsewhere` says where a key belongs that is often put in this map by mistake.
    """

    def read_fields(value: Any, at: Place) -> dict[str, Any]:
        result = {}
        for key, item in mapping(value, at).items():
            if key not in readers:
                raise _unknown_key(key, at, readers, elsewhere or {})
            if item is not None:
                result[key] = read(readers[key], item, at / key)
        for key in required:
            if key not in result:
                raise at.error(f"needs the key {key!r}.")
        return result

    return read_fields


def _unknown_key(
    key: str, parent: Place, valid: Collection[str], elsewhere: Mapping[str, str]
) -> SkyError:
    at = parent / key
    if key in elsewhere:
        return at.error("is in the wrong place.", f"It belongs {elsewhere[key]}.")
    if key != key.strip():
        fix = "Replace the no-break or other unusual spaces around it with plain ones."
    elif ":" in key:
        fix = "Put a space after the colon."
    else:
        fix = suggest(key, valid)
    return hiding_value(at).error("is not a known key.", fix)


def hiding_value(at: Place) -> Place:
    """Return the same place, named without what follows a stray '=' or ':' in its key."""
    renamed = Place(at.origin, (*at.path[:-1], without_value(str(at.path[-1]))))
    if at.path in at.origin.lines:
        at.origin.lines[renamed.path] = at.origin.lines[at.path]
    return renamed


def only_one_of(written: Collection[str], first: str, second: str, at: Place) -> None:
    if first in written and second in written:
        raise (at / second).error(f"cannot be combined with {first}.", "Keep one of the two.")
