"""How a command's data is shown: as a table, as text or as JSON."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Flag
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import ago, display_width, one_line, timestamp

if TYPE_CHECKING:
    from sky_jupyter.client.fleet import FleetState

JSON = Flag("--json", "Print JSON.")
OUTPUT = Flag(
    "-o --output", "Print a table (the default) or JSON.", "FORMAT", choices=("table", "json")
)
VERBOSE = Flag("-v --verbose", "Show more columns.")


class View(Protocol):
    @property
    def flags(self) -> Sequence[Flag]: ...

    def present(self, front: Frontend, args: Arguments, data: Any) -> None: ...


@dataclass(frozen=True)
class Grid:
    """A table's cells, as single lines free of control characters."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]

    def as_text(self) -> str:
        lines = [[title.upper() for title in self.titles], *self.rows]
        widths = [max(map(display_width, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                cell + " " * (width - display_width(cell))
                for cell, width in zip(line, widths, strict=True)
            ).rstrip()
            for line in lines
        )


@dataclass(frozen=True)
class Column:
    title: str
    # By default, the field with the title's name.
    read: Callable[[Any], object] | None = None
    verbose: bool = False
    # Left out when no row has anything in it.
    sparse: bool = False
    # In place of `read`, for an output that stays on show: a time, where that gives an age.
    lasting: Callable[[Any], object] | None = None

    def cell(self, record: Any, *, lasting: bool = False) -> str:
        read = (self.lasting if lasting else None) or self.read
        value = read(record) if read else getattr(record, self.title.lower())
        return "" if value is None else one_line(str(value))


def moment(title: str, field: str, *, verbose: bool = False) -> Column:
    """A column of ages, which are times in an output that stays on show."""
    return Column(
        title,
        lambda record: ago(getattr(record, field)),
        verbose=verbose,
        lasting=lambda record: timestamp(getattr(record, field)),
    )


class Table:
    """A list of records. It brings `--json`, `-o` and, if any column wants it, `-v`."""

    def __init__(
        self, *columns: Column, empty: str, as_json: Callable[[Any], Any] = dataclasses.asdict
    ) -> None:
        self.columns = columns
        self.empty = empty
        self.as_json = as_json

    @property
    def flags(self) -> Sequence[Flag]:
        verbose = [VERBOSE] if any(column.verbose for column in self.columns) else []
        return [*verbose, JSON, OUTPUT]

    def present(self, front: Frontend, args: Arguments, data: Sequence[Any]) -> None:
        if wants_json(args):
            front.write(json.dumps([self.as_json(record) for record in data], indent=2))
        elif data:
            front.show(self.shown_by(front).grid(data, verbose=args.has(VERBOSE)))
        else:
            front.write(self.empty)

    def shown_by(self, front: Frontend) -> Table:
        """With a column for the owner, where the records are not the caller's own."""
        if front.others_client is None:
            return self
        owner = Column("Owner", lambda record: getattr(record, "owner", None), sparse=True)
        return Table(owner, *self.columns, empty=self.empty)

    def grid(self, records: Sequence[Any], *, verbose: bool = False, lasting: bool = False) -> Grid:
        columns = {}
        for column in self.columns:
            if verbose or not column.verbose:
                cells = [column.cell(record, lasting=lasting) for record in records]
                if any(cells) or not column.sparse:
                    columns[column.title] = [cell or "-" for cell in cells]
        return Grid(list(columns), list(zip(*columns.values(), strict=True)))


@dataclass(frozen=True)
class Section:
    """One table of an output. Only the first is shown when it is empty, and it has no title."""

    title: str
    table: Table
    records: Sequence[Any]
    # Finds its records again after a change.
    select: Callable[[FleetState], Sequence[Any]] = lambda fleet: ()

    def show(self, front: Frontend, verbose: bool) -> None:
        if self.records:
            front.write(f"\n{self.title}")
            front.show(self.table.shown_by(front).grid(self.records, verbose=verbose))


class LiveTable(Table):
    """A table that a notebook keeps current. `select` finds its records again after a change.

    `below` gives the tables that go under it. JSON leaves those out.
    """

    def __init__(
        self,
        *columns: Column,
        empty: str,
        select: Callable[[Arguments, FleetState], Sequence[Any]],
        below: Callable[[Frontend, Arguments, Sequence[Any]], Sequence[Section]] | None = None,
    ) -> None:
        super().__init__(*columns, empty=empty)
        self._select, self._below = select, below

    def present(self, front: Frontend, args: Arguments, data: Sequence[Any]) -> None:
        below = self._below(front, args, data) if self._below and not wants_json(args) else ()
        if front.is_live and not wants_json(args):
            own = Section("", self, data, functools.partial(self._select, args))
            front.show_live([own, *below], verbose=args.has(VERBOSE))
            return
        super().present(front, args, data)
        for section in below:
            section.show(front, args.has(VERBOSE))


class Text:
    """A string, shown as it is."""

    flags: Sequence[Flag] = ()

    def present(self, front: Frontend, args: Arguments, data: str) -> None:
        front.write(data.removesuffix("\n"))


def wants_json(args: Arguments) -> bool:
    if args.get(OUTPUT) == "table":
        args.refuse_together(JSON, OUTPUT)
    return args.has(JSON) or args.get(OUTPUT) == "json"
