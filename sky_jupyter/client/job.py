"""The handle for one job."""

from __future__ import annotations

import contextlib
import io
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from node_runtime.ranks import RankFilter
from node_runtime.wire import JobStatus, from_json
from sky_jupyter.client.awaiting import in_thread
from sky_jupyter.client.connection import Connection, Reconnecting
from sky_jupyter.client.job_handle import JobHandle
from sky_jupyter.client.operation import Operation
from sky_jupyter.errors import NotFound, Run, UsageError
from sky_jupyter.records import JobInfo, Notice

Update = JobInfo | bytes | Reconnecting | None


class Job(JobHandle[JobInfo]):
    """A job on a cluster. It runs whether or not this handle, or this process, lives."""

    def __init__(
        self, connection: Connection, info: JobInfo, notices: Sequence[Notice] = ()
    ) -> None:
        super().__init__(connection, f"/jobs/{info.uid}", info, notices)
        self._rank: int | None = None

    @property
    def name(self) -> str | None:
        return self.info.name

    @property
    def cluster(self) -> str:
        return self.info.cluster

    @property
    def status(self) -> JobStatus:
        """The status now. Asks the broker, unless the job is known to have ended."""
        return self.refresh().status

    def wait(self, timeout: float | None = None) -> JobStatus:
        """Block until the job ends, and return how. A failure is returned, not raised.

        Its outputs are here by then. Raises `WaitTimeout` after `timeout` seconds.
        """
        return self._wait(timeout, threading.Event()).status

    def __await__(self) -> Generator[Any, None, JobStatus]:
        return in_thread(lambda abandoned: self._wait(None, abandoned).status).__await__()

    def cancel(self) -> Operation[JobInfo]:
        """Ask for the job to be cancelled, and return at once."""
        info = from_json(JobInfo, self._connection.send("POST", f"{self._path}/cancel"))
        return Operation(self._connection, "cancel", [info])

    def of_rank(self, rank: int) -> Job:
        """Return a handle on the same job whose log holds only that node's lines."""
        if not 0 <= rank < self.info.num_nodes:
            raise NotFound(
                f"Job {self.id} has no rank {rank}.",
                fix=f"Its ranks are 0 to {self.info.num_nodes - 1}.",
            )
        narrowed = Job(self._connection, self.info)
        narrowed._rank = rank if self.info.num_nodes > 1 else None
        return narrowed

    def logs(self, tail: int | None = None) -> str:
        """Return the log so far, or its last `tail` lines. To stream a large one, use `follow`."""
        if self._rank is not None:
            pieces = (each for each in self.follow(wait=False) if isinstance(each, bytes))
            lines = io.BytesIO(b"".join(pieces)).readlines()
            kept = lines if tail is None else lines[max(len(lines) - tail, 0) :]
            return b"".join(kept).decode(errors="replace")
        return self._read_log(tail=tail)

    def follow(
        self, *, tail: int | None = None, wait: bool = True, outwait_stop: bool = False
    ) -> Iterator[Update]:
        """Yield each change and each piece of log, exactly once, across any break.

        `bytes` are log, a `JobInfo` is a change, and None comes when there is nothing new. It
        ends with the job's final `JobInfo`; without `wait`, at the log's present end. With
        `outwait_stop`, it waits for a broker that was stopped on purpose, and does not start it.
        """
        only = None if self._rank is None else RankFilter(self._rank)
        if only and tail is not None:
            raise UsageError("One rank's log cannot be followed from its tail.")
        with contextlib.closing(self._follow(outwait_stop, tail=tail, wait=wait)) as updates:
            for update in updates:
                if only and isinstance(update, bytes):
                    update = only.feed(update) or None
                elif only and isinstance(update, JobInfo) and update.status.is_final:
                    yield only.flush() or None
                yield update

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Job {self.id}{name} on {self.cluster!r}: {self.info.status}>"

    @property
    def _subject(self) -> str:
        return f"Job {self.id} on cluster {self.cluster!r}"

    def _where_to_look(self) -> Run | None:
        return Run("logs", self.cluster, str(self.id)) if self.info.started_at else None

    def _without_outputs(self) -> NotFound:
        return NotFound(
            f"Job {self.id} on {self.cluster} was submitted without --outputs.",
            fix=f"While its cluster is up, copy the files with `cp {self.cluster}:PATH .`",
        )
