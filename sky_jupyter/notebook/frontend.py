"""The notebook front end. Nothing here waits for typed input."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from IPython.display import display

from sky_jupyter.commands.frontend import Frontend, Progress
from sky_jupyter.commands.text import printable
from sky_jupyter.commands.views import Grid, Table
from sky_jupyter.errors import MAGIC_PREFIX
from sky_jupyter.notebook.tables import grid_bundle

if TYPE_CHECKING:
    from sky_jupyter.client import Job
    from sky_jupyter.client.fleet import FleetState
    from sky_jupyter.records import ClusterInfo, JobInfo


class Notebook(Frontend):
    prefix = MAGIC_PREFIX
    in_notebook = True

    def __init__(self, cell_id: str | None, *, is_live: bool = False) -> None:
        self.cell_id = cell_id
        self.is_live = is_live

    def write(self, text: str) -> None:
        print(printable(text), flush=True)

    def show(self, grid: Grid) -> None:
        display(grid_bundle(grid), raw=True)

    def show_live(
        self,
        table: Table,
        records: Sequence[Any],
        select: Callable[[FleetState], Sequence[Any]],
        *,
        verbose: bool,
    ) -> None:
        from sky_jupyter.notebook.live.table import LiveListing

        LiveListing(self.cell_id, table, records, select, verbose).start(self.client.connection)

    def show_dashboard(
        self, patterns: Sequence[str], clusters: Sequence[ClusterInfo], jobs: Sequence[JobInfo]
    ) -> None:
        from sky_jupyter.notebook.live.dashboard import Dashboard

        Dashboard(self.cell_id, self.client, patterns, clusters, jobs).start(self.client.connection)

    def say(self, message: str) -> None:
        # Notebooks paint stderr red, so it is kept for warnings.
        self.write(message)

    def warn(self, message: str) -> None:
        print(f"Warning: {printable(message)}", file=sys.stderr, flush=True)

    def transferring(self, *, receiving: bool = False) -> AbstractContextManager[Progress]:
        from sky_jupyter.notebook.display import upload_progress

        return upload_progress("Receiving" if receiving else "Uploading")

    def watch(
        self, job: Job, *, detach: bool = False, tail: int | None = None, follow: bool = True
    ) -> None:
        from sky_jupyter.notebook.display import watch_job

        # A look at the log so far is no reason to stop Run All.
        watch_job(job, detach=detach, tail=tail, follow=follow, raise_on_failure=follow)
