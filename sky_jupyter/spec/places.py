"""Where a value was written, so that an error can point at it."""

from __future__ import annotations

from collections.abc import Iterable

from sky_jupyter.errors import InvalidTask, LimitExceeded, SkyError

KeyPath = tuple[str | int, ...]


class Origin:
    """One document: the line of each key, and the flags that replaced some of them."""

    def __init__(self, source: str = "", error: type[SkyError] = InvalidTask) -> None:
        self.source = source
        self.error = error
        self.lines: dict[KeyPath, int] = {}
        self.flags: dict[KeyPath, str] = {}
        # The text of each scalar that YAML read as a number or a boolean.
        self.spellings: dict[KeyPath, str] = {}
        self.warnings: list[str] = []

    def without(self, *prefixes: KeyPath) -> Origin:
        """Return a copy that has forgotten the keys under `prefixes`, which were replaced."""

        def kept(path: KeyPath) -> bool:
            return not any(path[: len(prefix)] == prefix for prefix in prefixes)

        rest = Origin(self.source, self.error)
        rest.lines = {path: line for path, line in self.lines.items() if kept(path)}
        rest.flags = {path: flag for path, flag in self.flags.items() if kept(path)}
        rest.warnings = list(self.warnings)
        return rest


class Place:
    """A key in a document. `place / "key"` is the place one level down."""

    __slots__ = ("in_template", "origin", "path")

    def __init__(
        self, origin: Origin | None = None, path: KeyPath = (), *, in_template: bool = False
    ) -> None:
        self.origin = origin or Origin()
        self.path = path
        # In a template, text that holds `$NAME` is checked only once it is filled in.
        self.in_template = in_template

    def __truediv__(self, key: str | int) -> Place:
        return Place(self.origin, (*self.path, key), in_template=self.in_template)

    @property
    def spelling(self) -> str | None:
        return self.origin.spellings.get(self.path)

    def error(self, problem: str, fix: str | None = None) -> SkyError:
        """Build the error for a sentence that has this key as its subject."""
        return self.origin.error(self._sentence(problem), fix=fix)

    def over_limit(self, problem: str, fix: str | None = None) -> LimitExceeded:
        return LimitExceeded(self._sentence(problem), fix=fix)

    def warn(self, problem: str) -> None:
        self.origin.warnings.append(self._sentence(problem))

    def _sentence(self, problem: str) -> str:
        subject = dotted(self.path) or "the top level"
        for length in range(len(self.path), -1, -1):
            path = self.path[:length]
            if path in self.origin.flags:
                keys = (_printable(key) for key in self.path[length:] if isinstance(key, str))
                return " ".join((self.origin.flags[path], *keys, problem))
            # A key with no line of its own was set from Python, not by the document.
            if path in self.origin.lines and (path or not self.path):
                return f"{self.origin.source}, line {self.origin.lines[path]}: {subject} {problem}"
        if self.origin.source and not self.origin.lines:
            return f"{self.origin.source}: {subject} {problem}"
        return f"{subject} {problem}"


def dotted(path: KeyPath) -> str:
    parts = (f"[{key}]" if isinstance(key, int) else f".{_printable(key)}" for key in path)
    return "".join(parts).removeprefix(".")


def _printable(key: str) -> str:
    # Quoting shows up what the eye cannot see, such as a pasted no-break space.
    return key if type(key) is str and key.isprintable() and 0 < len(key) < 200 else show(key)


def show(value: object) -> str:
    """Name a value in an error. Lists and maps may hold secrets, so only their kind is told."""
    if isinstance(value, dict):
        return "a map" if value else "an empty map"
    if isinstance(value, list):
        return "a list" if value else "an empty list"
    if value is None or isinstance(value, bool):
        return {None: "empty", True: "true", False: "false"}[value]
    shown = repr(value)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {spelling.lower(): spelling for spelling in valid}
    matches = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a fix that gives the nearest valid spelling, or else all of them."""
    spellings = sorted(valid)
    match = nearest(word, spellings)
    return f"Did you mean {match!r}?" if match else f"Use one of: {', '.join(spellings)}."
