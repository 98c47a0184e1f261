"""The patterns of one ignore file, matched as git matches them."""

from __future__ import annotations

import functools
import itertools
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple

# The group by which pathspec lets a pattern match what is beneath a matching folder.
_DESCENDANTS = re.compile(r"\(\?P<\w+>/\)")
_TRAILING_SPACES = re.compile(r"(?<!\\)[ \t]+$")
_NAMED_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": " \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": " \t\n\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}

_Matcher = Callable[[str], object]


class _Rule(NamedTuple):
    ignores: bool
    only_folders: bool
    # It matches the path from the ignore file's folder, rather than the name at any depth.
    is_anchored: bool
    regex: str


class Patterns:
    def __init__(self, rules: list[_Rule]) -> None:
        self._for_folders = _merge(rules)
        self._for_files = _merge([rule for rule in rules if not rule.only_folders])

    def ignores(self, prefix: str, name: str, is_folder: bool) -> bool | None:
        """Return the verdict of the last pattern that matches `prefix + name`, if any does."""
        path = prefix + name
        if not path.isascii():
            name, path = _as_text(name), _as_text(path)
        for verdict, by_name, by_path in self._for_folders if is_folder else self._for_files:
            if by_name(name) or by_path(path):
                return verdict
        return None


@functools.lru_cache(maxsize=256)
def compile_patterns(lines: tuple[str, ...]) -> Patterns:
    with warnings.catch_warnings():
        # `re` warns about a class such as `[[a]`, which means to it what it means to git.
        warnings.simplefilter("ignore", FutureWarning)
        return Patterns([rule for line in lines if (rule := _parse(_composed(line)))])


def _as_text(name: str) -> str:
    # Names on disk are UTF-8 even where the locale says ASCII.
    return _composed(os.fsencode(name).decode(errors="surrogateescape"))


def _composed(text: str) -> str:
    # macOS may spell an accent in a name otherwise than the editor did.
    return unicodedata.normalize("NFC", text)


def _parse(line: str) -> _Rule | None:
    glob = _TRAILING_SPACES.sub("", line.removeprefix("!"))
    only_folders = glob.endswith("/")
    glob = re.sub(r"(?<![^/])\*{3,}(?![^/])", "**", glob.removesuffix("/"))
    if glob.endswith("/**"):
        glob += "/*"
    anywhere = re.fullmatch(r"(?:/?(?:\*\*/)+)?([^/]+)", glob)
    if anywhere:
        glob = re.sub(r"^\*\*$", "*", anywhere[1])
    regex = _translate(glob.removeprefix("/"))
    return _Rule(not line.startswith("!"), only_folders, not anywhere, regex) if regex else None


def _translate(glob: str) -> str | None:
    """Return a regex for exactly the paths that match. Like git, drop a malformed pattern."""
    import pathspec

    if not glob or glob.endswith("/"):
        return None
    for name, members in _NAMED_CLASSES.items():
        glob = glob.replace(name, members)
    try:
        patterns = pathspec.GitIgnoreSpec.from_lines([f"/{glob}"]).patterns
    except (ValueError, re.error):
        return None
    regex = next((each.regex for each in patterns), None)
    # A walk judges each folder before its children, and `!folder` must not bring those back.
    return _DESCENDANTS.sub("(?!)", regex.pattern).removeprefix("^") if regex else None


def _merge(rules: list[_Rule]) -> list[tuple[bool, _Matcher, _Matcher]]:
    """Join each run of rules with one verdict, the last run first: one match tests them all."""
    merged = []
    for verdict, group in itertools.groupby(reversed(rules), key=lambda rule: rule.ignores):
        run = list(group)
        by_name = _any_of(rule.regex for rule in run if not rule.is_anchored)
        merged.append((verdict, by_name, _any_of(rule.regex for rule in run if rule.is_anchored)))
    return merged


def _any_of(regexes: Iterable[str]) -> _Matcher:
    return re.compile("|".join(regexes) or "(?!)", re.DOTALL).fullmatch
