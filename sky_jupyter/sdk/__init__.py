"""The SDK's functions. `sky_jupyter.aio` has an awaitable twin of each."""

from __future__ import annotations

import sys

from sky_jupyter.client import Job


def _show_live(shown: Job) -> None:
    from sky_jupyter.notebook.display import show_live

    show_live(shown)


def _render_jobs_live() -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if getattr(shell, "kernel", None):
        shell.display_formatter.ipython_display_formatter.for_type(Job, _show_live)  # type: ignore[union-attr]


_render_jobs_live()
