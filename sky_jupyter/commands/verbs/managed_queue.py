"""`jobs queue` and `jobs dashboard`."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, minutes, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.managed_views import (
    MANAGED_COLUMNS,
    MANAGED_TABLE,
    STAGE_TABLE,
    stage_rows,
    summary,
)
from sky_jupyter.commands.verbs.others import WHOSE
from sky_jupyter.commands.views import VERBOSE, Section, Table, wants_json

if TYPE_CHECKING:
    from sky_jupyter.client.managed_jobs_query import Query
    from sky_jupyter.managed_records import ManagedJobInfo

_DEFAULT_LIMIT = 50
_ENDED_ON_DASHBOARD = 20

SKIP_FINISHED = Flag("--skip-finished", "Leave out the jobs that have ended.")
STATUS = Flag("-s --status", "Only jobs with this status.", "STATUS", repeats=True)
NAME = Flag("-n --name", "Only jobs of this name, or glob.", "NAME", Kind.MANAGED_NAME, not_blank)
POOL = Flag("-p --pool", "Only this pool's jobs.", "POOL", Kind.POOL, not_blank)
SINCE = Flag(
    "--since", "Only those submitted in the last 30m, 8h or 2d.", "DURATION", convert=minutes
)
LIMIT = Flag(
    "-l --limit",
    f"Show this many of the newest. By default {_DEFAULT_LIMIT}.",
    "COUNT",
    convert=whole_number(1),
)
ALL = Flag("-a --all", "Show them all, however many.")
REFRESH = Flag("-r --refresh", "First ask the providers about the jobs' machines.")


def _query(args: Arguments) -> Query:
    from sky_jupyter.client.managed_jobs_query import Query

    args.refuse_together(ALL, LIMIT)
    return Query.of(
        skip_finished=args.has(SKIP_FINISHED),
        status=args.all(STATUS),
        name=args.get(NAME),
        pool=args.get(POOL),
        since=max(time.time() - 60 * args.get(SINCE), 0) if args.has(SINCE) else None,
        limit=None if args.has(ALL) else args.get(LIMIT) or _DEFAULT_LIMIT,
    )


def _queue(front: Frontend, args: Arguments) -> list[ManagedJobInfo]:
    args.refuse_together(REFRESH, *WHOSE)
    query, client = _query(args), front.client
    if args.has(REFRESH):
        names = [each.name for each in client.status() if each.managed_job or each.pool]
        if names:
            client.status(names, refresh=True)
    # One more than is shown tells whether there are more.
    found = client.managed.select(dataclasses.replace(query, limit=query.limit and query.limit + 1))
    if query.limit and len(found) > query.limit and not (args.has(LIMIT) or front.in_notebook):
        front.say(f"These are the newest {query.limit}. For the rest, add --all.")
    return found[: query.limit]


class _QueueTable(Table):
    """With `-v`, the stages of pipelines follow in a table of their own."""

    def present(self, front: Frontend, args: Arguments, data: Sequence[ManagedJobInfo]) -> None:
        is_verbose = args.has(VERBOSE) and not wants_json(args)
        if not front.is_live or wants_json(args):
            super().present(front, args, data)
            if is_verbose:
                Section("Stages", STAGE_TABLE, stage_rows(data)).show(front, is_verbose)
            return
        from sky_jupyter.client.managed_jobs_query import LiveQuery

        select = LiveQuery(front.client.connection, _query(args), data)
        stages = Section(
            "Stages", STAGE_TABLE, stage_rows(data), lambda fleet: stage_rows(select(fleet))
        )
        sections = [Section("", self, data, select), *[stages] * is_verbose]
        front.show_live(sections, verbose=is_verbose)


def _dashboard(front: Frontend, _args: Arguments) -> None:
    from sky_jupyter.managed_records import ManagedJobStatus

    managed = front.client.managed
    final = [each for each in ManagedJobStatus if each.is_final]
    active = managed.queue(skip_finished=True, limit=None)
    ended = managed.queue(status=final, limit=_ENDED_ON_DASHBOARD)
    # One that ended between the two questions is in both.
    by_id = {job.id: job for job in (*active, *ended)}
    jobs = [by_id[each] for each in sorted(by_id, reverse=True)]
    if front.is_live:
        front.show_managed_dashboard(jobs)
        return
    front.write(summary(jobs))
    if jobs:
        front.show(MANAGED_TABLE.grid(jobs))
    unfinished = [job for job in jobs if not job.status.is_final]
    Section("Stages", STAGE_TABLE, stage_rows(unfinished)).show(front, False)
    if not front.in_notebook:
        front.say("In a notebook, %sky jobs dashboard stays current.")


QUEUE = Command(
    "queue",
    "List managed jobs, newest first. With -v, the stages of pipelines too.",
    _queue,
    flags=(SKIP_FINISHED, STATUS, NAME, POOL, SINCE, LIMIT, ALL, REFRESH, *WHOSE),
    view=_QueueTable(*MANAGED_COLUMNS, empty=MANAGED_TABLE.empty),
    unsupported="--after --before --config",
    example="-s RUNNING -s RECOVERING",
)
DASHBOARD = Command(
    "dashboard",
    "Show active and recent managed jobs, and the cost an hour. In a notebook it is live.",
    _dashboard,
    unsupported="--config",
)
