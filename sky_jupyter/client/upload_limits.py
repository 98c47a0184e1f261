"""Refusing a source that is too large, before any of it is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from stat import S_ISDIR, S_ISREG

from node_runtime.files.scanner import Found
from sky_jupyter.errors import LimitExceeded

_NAMED_IN_ERRORS = 3


def list_within_limits(
    walk: Iterable[Found], *, subject: str, max_files: int, max_bytes: int
) -> list[Found]:
    """Return all that the walk finds. Past `max_files` it stops, however many more there are."""
    found = []
    file_count = size_bytes = 0
    for item in walk:
        found.append(item)
        _, mode, size, _ = item
        if S_ISDIR(mode):
            continue
        file_count += 1
        size_bytes += size if S_ISREG(mode) else 0
        if file_count > max_files:
            counts = _largest(found, lambda _: 1, lambda count: f"{count:,} so far")
            raise LimitExceeded(
                f"{subject} has more than the limit of {max_files:,} files.{counts}",
                fix=_fix("uploads.max_files"),
            )
    if size_bytes > max_bytes:
        sizes = _largest(found, lambda size: size, _spell_size)
        raise LimitExceeded(
            f"{subject} holds {_spell_size(size_bytes)}, over the limit of "
            f"{_spell_size(max_bytes)}.{sizes}",
            fix=_fix("uploads.max_gb"),
        )
    return found


def _fix(setting: str) -> str:
    return f"List what the job does not need in .skyignore, or raise {setting} in config.yaml."


def _largest(found: list[Found], weigh: Callable[[int], int], spell: Callable[[int], str]) -> str:
    totals: Counter[str] = Counter()
    for path, mode, size, _ in found:
        if path and not S_ISDIR(mode):
            top, slash, _rest = path.partition("/")
            totals[top + slash] += weigh(size)
    named = [f"{name!r} ({spell(total)})" for name, total in totals.most_common(_NAMED_IN_ERRORS)]
    return f" The largest: {', '.join(named)}." if named else ""


def _spell_size(size_bytes: int) -> str:
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("kB", 2**10)):
        if size_bytes >= scale:
            return f"{round(size_bytes / scale, 2):g} {unit}"
    return f"{size_bytes} bytes"
