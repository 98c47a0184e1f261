"""A live listing. It is plain HTML and no widget, so a saved notebook always holds the table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from IPython.display import DisplayHandle

from sky_jupyter.client.fleet import FleetState
from sky_jupyter.commands.views import Table
from sky_jupyter.notebook.tables import joined, note_bundle, records_bundle

from .output import LiveOutput


class LiveListing(LiveOutput):
    def __init__(
        self,
        cell_id: str | None,
        table: Table,
        records: Sequence[Any],
        select: Callable[[FleetState], Sequence[Any]],
        verbose: bool,
    ) -> None:
        super().__init__(cell_id)
        self._table, self._records, self._select, self._verbose = table, records, select, verbose
        self._handle = DisplayHandle()
        self._drawn: tuple[dict[str, str], str] | None = None

    def take(self, state: FleetState) -> None:
        self._records = self._select(state)

    def draw(self, remark: str, *, is_last: bool = False) -> int:
        rows = records_bundle(self._table, self._records, verbose=self._verbose)
        if self._drawn == (rows, remark):
            return 0
        send: Callable[..., None] = self._handle.update if self._drawn else self._handle.display
        self._drawn = rows, remark
        bundle = joined(rows, note_bundle(self.as_of(remark)))
        send(bundle, raw=True)
        return sum(map(len, bundle.values()))
