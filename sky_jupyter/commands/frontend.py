"""What a command may ask of the terminal or the notebook that runs it."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar

from sky_jupyter.errors import Run

if TYPE_CHECKING:
    from sky_jupyter.client import Client, Job
    from sky_jupyter.client.fleet import FleetState
    from sky_jupyter.commands.views import Grid, Table
    from sky_jupyter.records import ClusterInfo, JobInfo

Progress = Callable[[str, int, int], None]


class Frontend(abc.ABC):
    # How its users spell a command.
    prefix: ClassVar[str]
    in_notebook: ClassVar[bool]

    # For a command whose answer is also an exit code. A notebook has no use for it.
    exit_code = 0
    cell_id: str | None = None
    # Whether an output can stay current after its command. Only then are the next two called.
    is_live = False

    def show_live(
        self,
        table: Table,
        records: Sequence[Any],
        select: Callable[[FleetState], Sequence[Any]],
        *,
        verbose: bool,
    ) -> None:
        """Show `records` now, and from then on what `select` finds."""
        raise NotImplementedError

    def show_dashboard(
        self, patterns: Sequence[str], clusters: Sequence[ClusterInfo], jobs: Sequence[JobInfo]
    ) -> None:
        raise NotImplementedError

    @property
    def client(self) -> Client:
        from sky_jupyter.client import default_client

        return default_client()

    def spell(self, *words: str) -> str:
        return Run(*words).spell(self.prefix)

    @abc.abstractmethod
    def write(self, text: str) -> None:
        """Show a command's result, and end the line."""

    @abc.abstractmethod
    def show(self, grid: Grid) -> None:
        """Show a table that has rows."""

    @abc.abstractmethod
    def say(self, message: str) -> None:
        """Tell the user something that is not the result."""

    @abc.abstractmethod
    def warn(self, message: str) -> None: ...

    @property
    def can_ask(self) -> bool:
        """Whether someone is there to answer `confirm`."""
        return False

    def confirm(self, question: str) -> None:
        """Raise if the user says no. With nobody to ask, go ahead."""
        return

    def read_secret(self, name: str) -> str | None:
        """Return a piped or typed value, or None where nothing may wait for input."""
        return None

    @abc.abstractmethod
    def transferring(self, *, receiving: bool = False) -> AbstractContextManager[Progress]: ...

    @abc.abstractmethod
    def watch(
        self, job: Job, *, detach: bool = False, tail: int | None = None, follow: bool = True
    ) -> None:
        """Show a job's notices and log. Unless detached, wait for it and raise if it failed."""
