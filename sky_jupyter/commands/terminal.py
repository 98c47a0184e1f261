"""The terminal front end. Results and logs go to stdout, and all else to stderr."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sky_jupyter.commands.frontend import Frontend, Progress
from sky_jupyter.commands.secret_input import read_secret_stream
from sky_jupyter.commands.text import one_line, printable
from sky_jupyter.commands.views import Grid
from sky_jupyter.errors import CLI_PREFIX, SkyError

if TYPE_CHECKING:
    from sky_jupyter.client import Job


class Terminal(Frontend):
    prefix = CLI_PREFIX
    in_notebook = False

    def write(self, text: str) -> None:
        encoding = sys.stdout.encoding
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)

    def show(self, grid: Grid) -> None:
        self.write(grid.as_text())

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.say(f"Warning: {message}")

    @property
    def can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())

    def confirm(self, question: str) -> None:
        if not self.can_ask:
            return
        print(f"{one_line(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise SkyError("Not confirmed, so nothing was changed.")

    def read_secret(self, name: str) -> str | None:
        if sys.stdin is None:
            return None
        if not sys.stdin.isatty():
            return read_secret_stream(sys.stdin.buffer, "standard input")
        import getpass

        try:
            return getpass.getpass(f"Value for {name} (hidden): ")
        except EOFError:
            return None

    @contextlib.contextmanager
    def transferring(self, *, receiving: bool = False) -> Iterator[Progress]:
        meter = _Meter("Receiving" if receiving else "Sending", redraws=sys.stderr.isatty())
        try:
            yield meter.update
        finally:
            meter.close()

    def watch(
        self, job: Job, *, detach: bool = False, tail: int | None = None, follow: bool = True
    ) -> None:
        from sky_jupyter.commands.terminal_job import JobWatcher

        watcher = JobWatcher(self, job)
        if detach:
            watcher.announce()
        else:
            watcher.stream(tail=tail, follow=follow)


class _Meter:
    """One redrawn line on a terminal, and an occasional one elsewhere. Quick copies show none."""

    def __init__(self, doing: str, *, redraws: bool) -> None:
        self._doing = doing
        self._redraws = redraws
        self._due: float | None = None
        self._drawn = False

    def update(self, what: str, done_bytes: int, total_bytes: int) -> None:
        self._due = self._due or time.monotonic() + 0.5
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (0.1 if self._redraws else 10)
        self._drawn = self._redraws
        amount = f"{done_bytes / 1e6:.1f} of {total_bytes / 1e6:.1f} MB"
        line = f"{self._doing} {one_line(what)}: {amount}"
        sys.stderr.write(f"\r{line}\x1b[K" if self._redraws else f"{line}\n")
        sys.stderr.flush()

    def close(self) -> None:
        if self._drawn:
            sys.stderr.write("\r\x1b[K")
