"""What a command is made of."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sky_jupyter.commands.arguments import Arguments
    from sky_jupyter.commands.frontend import Frontend
    from sky_jupyter.commands.views import View

_MINUTES = {"s": 1 / 60, "": 1, "m": 1, "h": 60, "d": 1440}


class Kind(enum.Enum):
    """What a value is, which decides how it is completed and recorded."""

    TEXT = enum.auto()
    CLUSTER = enum.auto()
    SERVICE = enum.auto()
    POOL = enum.auto()
    # A managed job, by its id and by its name.
    MANAGED_JOB = enum.auto()
    MANAGED_NAME = enum.auto()
    PATH = enum.auto()
    # NAME or NAME=VALUE. The value is never recorded or repeated in a message.
    VARIABLE = enum.auto()
    # Names of the notebook's variables, with commas between them.
    PYTHON_NAMES = enum.auto()
    # Never recorded at all.
    SECRET = enum.auto()
    # A task file or a shell command. It is the last parameter and takes the rest of the line.
    ENTRY = enum.auto()


@dataclass(frozen=True, eq=False)
class Flag:
    # Space-separated, with the main one last: "-c --cluster".
    spellings: str
    help: str
    # What help calls its value. A flag without one is a switch.
    value: str | None = None
    kind: Kind = Kind.TEXT
    # Raises ValueError with what was expected, such as "a whole number".
    convert: Callable[[str], Any] = str
    choices: Sequence[str] = ()
    repeats: bool = False
    notebook_only: bool = False

    @property
    def names(self) -> list[str]:
        return self.spellings.split()

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def keyword(self) -> str:
        """Its name as Python and YAML spell it: `num_nodes` for --num-nodes."""
        return self.name.removeprefix("--").replace("-", "_")


@dataclass(frozen=True, eq=False)
class Param:
    """A positional argument."""

    name: str
    help: str
    kind: Kind = Kind.TEXT
    convert: Callable[[str], Any] = str
    required: bool = False
    repeats: bool = False
    # A flag that may give the value instead.
    flag: Flag | None = None
    # An optional parameter leaves a word to the next one unless this accepts it.
    accepts: Callable[[str], bool] = lambda text: True


@dataclass(frozen=True, eq=False)
class Command:
    name: str
    summary: str
    # Returns data for `view`, or None when it has nothing to list.
    run: Callable[[Frontend, Arguments], Any]
    params: Sequence[Param] = ()
    flags: Sequence[Flag] = ()
    view: View | None = None
    # Whether a `%%sky` cell's body may stand for its last parameter.
    takes_body: bool = False
    # Space-separated flags of SkyPilot's that are refused by name.
    unsupported: str = ""
    # What follows the verb in help's example.
    example: str = ""

    def offered_flags(self, in_notebook: bool) -> list[Flag]:
        flags = [*self.flags, *(self.view.flags if self.view else ())]
        return [flag for flag in flags if in_notebook or not flag.notebook_only]


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    summary: str
    members: Sequence[Command | Group]
    # Space-separated verbs of SkyPilot's that are refused by name.
    unsupported: str = ""

    def member(self, name: str) -> Command | Group | None:
        return next((member for member in self.members if member.name == name), None)


def whole_number(minimum: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= minimum):
            raise ValueError(f"a whole number from {minimum}")
        return int(text)

    return convert


def minutes(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd]?)", text)):
        raise ValueError("a duration such as 30m, 8h or 2d")
    return float(match[1]) * _MINUTES[match[2]]


def not_blank(text: str) -> str:
    # An unset shell variable must not turn into "the default cluster" or "every cluster".
    if not text.strip():
        raise ValueError("a name")
    return text
