"""A remote Python cell in a notebook: its outputs as if they were made here."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython
from IPython.display import clear_output, publish_display_data

from sky_jupyter.commands.cell_display import CellDisplay
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import printable

from .endings import interruption
from .front_end import in_notebook

if TYPE_CHECKING:
    from sky_jupyter.client import Job
    from sky_jupyter.python.session import Failure

_NOTE = (
    '<div class="tex2jax_ignore mathjax_ignore" style="color:var(--jp-ui-font-color2,#808080);'
    'font-size:12px;margin:0 0 0 8px;white-space:pre-wrap">{}</div>'
)


class NotebookCell(CellDisplay):
    def __init__(self, front: Frontend, cluster: str) -> None:
        super().__init__(front, cluster)
        # A kernel batches its own streams, which keeps them under the server's limit on messages.
        self._flushes = not in_notebook()

    def note(self, text: str) -> None:
        text = printable(text)
        publish_display_data({"text/plain": text, "text/html": _NOTE.format(escape(text))})

    @contextlib.contextmanager
    def launching(self, job: Job) -> Iterator[None]:
        from .python_launch import showing_launch

        with showing_launch(job) if in_notebook() else super().launching(job):
            yield

    def _show_rich(self, rank: int, kind: str, content: Mapping[str, Any]) -> None:
        if kind == "clear_output":
            # Or each rank would wipe what the others have shown.
            if rank == 0:
                clear_output(wait=bool(content.get("wait")))
            return
        data, metadata = content["data"], content.get("metadata") or {}
        is_update = kind == "update_display_data"
        if self._has_ranks and not is_update:
            self.note(f"(rank {rank})")
        shell: Any = get_ipython()
        if kind == "execute_result" and rank == 0:
            hook = shell.displayhook
            hook.start_displayhook()
            hook.write_output_prompt()
            hook.write_format_data(data, metadata)
            hook.finish_displayhook()
        else:
            transient = content.get("transient") or {}
            shell.display_pub.publish(data, metadata, transient=transient, update=is_update)

    def _interruption(self, lines: list[str]) -> BaseException:
        return interruption(lines[-1], above=lines[:-1])

    def _failure(self, first: Failure, lines: list[str]) -> BaseException:
        # A notebook saves the class's name, and shows these lines in place of a traceback.
        kind = type(first.ename, (Exception,), {"_render_traceback_": lambda _: lines})
        failure: Exception = kind(first.evalue)
        return failure
