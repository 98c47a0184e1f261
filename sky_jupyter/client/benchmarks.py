"""The verbs for benchmarks, as blocking calls."""

from __future__ import annotations

import dataclasses
import glob
import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from node_runtime.wire import from_json
from sky_jupyter.bench_records import (
    MAX_CANDIDATES,
    BenchAdmitted,
    BenchmarkInfo,
    BenchmarkStatus,
    BenchSubmission,
    check_candidate_count,
)
from sky_jupyter.client.approval import Approval
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.listing import Listing, read_listing
from sky_jupyter.client.origin import Origin, default_cluster_name, label_from
from sky_jupyter.errors import NotFound, Run, UsageError, WaitTimeout
from sky_jupyter.plan_records import Plan
from sky_jupyter.submission import AutostopFlags, Submission

if TYPE_CHECKING:
    from sky_jupyter.client.submitting import Progress
    from sky_jupyter.spec import Config, Resources, Task

    Candidates = Iterable[Resources | Mapping[str, Any]]

# Reports come through the logs, which are not events.
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.1, 2.0


class Benchmarks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def launch(
        self,
        task: Task,
        name: str | None,
        candidates: Candidates | None,
        *,
        duration_minutes: float | None = None,
        idle_minutes: float | None = None,
        dry_run: bool = False,
        approve: Callable[[Plan], None] | None = None,
        config: Config | None = None,
        origin: Origin | None = None,
        progress: Progress | None = None,
    ) -> BenchAdmitted:
        """`approve` is shown a paid benchmark's plan first, and raises to refuse it."""
        from sky_jupyter.client.submitting import check_is_task, submit

        check_is_task("bench.launch", task)
        wanted = _resources_of(task, candidates)
        if name is None:
            name = (label_from(task.name) if task.name else default_cluster_name())[-50:].strip("-")
        approval = Approval(self._connection, approve)

        def send(launch: Submission) -> BenchAdmitted | list[str]:
            tasks = [{**launch.task, "resources": each.to_yaml_config()} for each in wanted]
            launches = [dataclasses.replace(launch, task=each) for each in tasks]
            given = BenchSubmission(launch.cluster, launch.token, launches, duration_minutes)
            admitted = approval.submit("/benchmarks", given, BenchAdmitted, dry_run=dry_run)
            return admitted.missing_trees or admitted

        return submit(
            self._connection,
            "launch",
            task,
            name,
            send,
            options={"autostop": AutostopFlags(idle_minutes)},
            config=config,
            origin=origin or Origin("sky.bench.launch()"),
            progress=progress,
        )

    def ls(self, patterns: Iterable[str] = ()) -> Listing[BenchmarkInfo]:
        found = self._connection.get("/benchmarks", name=list(patterns))
        return read_listing(BenchmarkInfo, found)

    def get(self, name: str) -> BenchmarkInfo:
        if found := self.ls([glob.escape(name)]):
            return found[0]
        raise NotFound(f"There is no benchmark {name!r}.", fix=Run("bench", "ls"))

    def wait(
        self,
        name: str,
        timeout: float | None = None,
        on_news: Callable[[BenchmarkInfo], object] | None = None,
    ) -> BenchmarkInfo:
        began, pause = time.monotonic(), _FIRST_POLL_SECONDS
        while (benchmark := self.get(name)).status is not BenchmarkStatus.FINISHED:
            if on_news:
                on_news(benchmark)
            if timeout is not None and time.monotonic() - began >= timeout:
                raise WaitTimeout(
                    f"After {timeout:g} s, benchmark {name!r} is still {benchmark.status}. "
                    "The work goes on."
                )
            time.sleep(pause)
            pause = min(1.2 * pause, _LONGEST_POLL_SECONDS)
        return benchmark

    def down(self, name: str) -> BenchmarkInfo:
        return from_json(BenchmarkInfo, self._connection.send("POST", f"{_path(name)}/down"))

    def delete(self, name: str) -> BenchmarkInfo:
        return from_json(BenchmarkInfo, self._connection.send("DELETE", _path(name)))


def _path(name: str) -> str:
    if not name.strip("."):
        raise UsageError(f"{name!r} is not a benchmark's name.", fix=Run("bench", "ls"))
    return f"/benchmarks/{quote(name, safe='')}"


def _resources_of(task: Task, candidates: Candidates | None) -> list[Resources]:
    from sky_jupyter.spec import Resources

    found = list(task.resources) if candidates is None else []
    for each in itertools.islice(candidates or (), MAX_CANDIDATES + 1):
        if isinstance(each, Resources):
            found.append(each)
        elif isinstance(each, Mapping):
            found += [base.copy(**each) for base in task.resources]
        else:
            raise UsageError(
                f"A candidate is a Resources, or a dict of its keys, not a {type(each).__name__}.",
                fix='For example: [{"accelerators": "T4"}, {"accelerators": "L4"}]',
            )
    check_candidate_count(len(found))
    return found
