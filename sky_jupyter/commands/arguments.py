"""A parsed command line."""

from __future__ import annotations

import shlex
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from sky_jupyter.commands.declare import Flag, Param
from sky_jupyter.commands.words import Word
from sky_jupyter.errors import UsageError


@dataclass(frozen=True, repr=False)
class Body:
    """What follows the line in a `%%sky` cell."""

    text: str
    # The cell's own number for the body's first line.
    first_line: int

    @property
    def is_blank(self) -> bool:
        return all(line.lstrip()[:1] in ("", "#") for line in self.text.splitlines())


@dataclass(repr=False)
class Arguments:
    # The verb's words, such as ("secret", "set").
    path: tuple[str, ...]
    in_cell: bool = False
    # Left out when it is blank.
    body: Body | None = None
    # ENTRY is one or the other.
    task_file: str | None = None
    script: str | None = None
    wants_help: bool = False
    warnings: list[str] = field(default_factory=list)
    # The line's words, less the values of envs and secrets.
    recorded: list[str] = field(default_factory=list)
    _given: dict[Flag | Param, list[tuple[Word, Any]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(self, key: Flag | Param, word: Word, value: Any) -> None:
        self._given[key].append((word, value))

    def has(self, key: Flag | Param) -> bool:
        return bool(self._given[key])

    def get(self, key: Flag | Param) -> Any:
        """Return the converted value, or None when it was not given."""
        return self.all(key)[0] if self.has(key) else None

    def all(self, key: Flag | Param) -> list[Any]:
        return [value for _, value in self._given[key]]

    def words(self, key: Flag | Param) -> list[Word]:
        return [word for word, _ in self._given[key]]

    def refuse_together(self, *keys: Flag | Param) -> None:
        """Raise if more than one of them is given."""
        if len(given := list(filter(self.has, keys))) > 1:
            raise UsageError(
                f"{given[0].name} cannot be combined with {given[1].name}.",
                fix="Give one or the other.",
            )

    def switch(self, on: Flag, off: Flag) -> bool | None:
        """Read a pair such as --boot and --no-boot. None when neither is given."""
        self.refuse_together(on, off)
        return self.has(on) if self.has(on) or self.has(off) else None

    def spell(self, prefix: str) -> str:
        """Return the command as it is safe to record."""
        return f"{prefix} {shlex.join([*self.path, *self.recorded])}"
