"""A progress bar for a transfer that takes long enough to be noticed."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from html import escape

from IPython.display import DisplayHandle

from sky_jupyter.commands.text import one_line

from .card import CARD_CLASSES, style_sheet
from .front_end import in_notebook
from .pacing import Pacer

QUIET_SECONDS = 0.5


@contextlib.contextmanager
def upload_progress(doing: str = "Uploading") -> Iterator[Callable[[str, int, int], None]]:
    """Yield `progress(what, done_bytes, total_bytes)`. Whatever it showed goes on leaving."""
    bar = _NotebookBar() if in_notebook() else _TerminalBar()
    latest = ("", 0, 0)
    pacer = Pacer(lambda: bar.show(*latest), delay_seconds=QUIET_SECONDS)

    def progress(what: str, done_bytes: int, total_bytes: int) -> None:
        nonlocal latest
        latest = (f"{doing} {one_line(what)}", done_bytes, total_bytes)
        pacer.request()

    try:
        yield progress
    finally:
        pacer.stop()
        bar.remove()


class _NotebookBar:
    """Not a widget, whose state nbclient would save."""

    def __init__(self) -> None:
        self._handle: DisplayHandle | None = None

    def show(self, what: str, done_bytes: int, total_bytes: int) -> int:
        amount = _amount(done_bytes, total_bytes)
        markup = (
            f'<div class="{" ".join(CARD_CLASSES)}">{style_sheet()}<div class="sky-bar">'
            f'<span class="sky-title">{escape(what)}</span>'
            f'<span class="sky-elapsed">{amount}</span>'
            f'<progress value="{done_bytes}" max="{max(1, total_bytes)}"></progress></div></div>'
        )
        bundle = {"text/plain": f"{what}: {amount}", "text/html": markup}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = DisplayHandle()
            self._handle.display(bundle, raw=True)
        return len(markup)

    def remove(self) -> None:
        # An output cannot be deleted, except with all the others in its cell.
        if self._handle:
            self._handle.update({"text/plain": "", "text/html": ""}, raw=True)


class _TerminalBar:
    def __init__(self) -> None:
        self._shown = False

    def show(self, what: str, done_bytes: int, total_bytes: int) -> int:
        if sys.stderr.isatty():
            self._shown = True
            self._replace_line(f"{what}: {_amount(done_bytes, total_bytes)}")
        return 0

    def remove(self) -> None:
        if self._shown:
            self._replace_line("")

    def _replace_line(self, text: str) -> None:
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _amount(done_bytes: int, total_bytes: int) -> str:
    scale, unit = (1e9, "GB") if total_bytes >= 1e9 else (1e6, "MB")
    if total_bytes < 1e6:
        scale, unit = 1e3, "kB"
    return f"{done_bytes / scale:.1f} of {total_bytes / scale:.1f} {unit}"
