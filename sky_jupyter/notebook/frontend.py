"""The notebook front end. Nothing here waits for typed input."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from IPython.display import display

from sky_jupyter.commands.frontend import Frontend, Progress
from sky_jupyter.commands.text import printable
from sky_jupyter.commands.views import Grid
from sky_jupyter.errors import MAGIC_PREFIX
from sky_jupyter.notebook.tables import grid_as_html

if TYPE_CHECKING:
    from sky_jupyter.client import Job


class Notebook(Frontend):
    prefix = MAGIC_PREFIX
    in_notebook = True

    def __init__(self, cell_id: str | None) -> None:
        self.cell_id = cell_id

    def write(self, text: str) -> None:
        print(printable(text), flush=True)

    def show(self, grid: Grid) -> None:
        display({"text/plain": grid.as_text(), "text/html": grid_as_html(grid)}, raw=True)

    def say(self, message: str) -> None:
        # Notebooks paint stderr red, so it is kept for warnings.
        self.write(message)

    def warn(self, message: str) -> None:
        print(f"Warning: {printable(message)}", file=sys.stderr, flush=True)

    def uploading(self) -> AbstractContextManager[Progress]:
        from sky_jupyter.notebook.display import upload_progress

        return upload_progress()

    def watch(
        self, job: Job, *, detach: bool = False, tail: int | None = None, follow: bool = True
    ) -> None:
        from sky_jupyter.notebook.display import watch_job

        # A look at the log so far is no reason to stop Run All.
        watch_job(job, detach=detach, tail=tail, follow=follow, raise_on_failure=follow)
