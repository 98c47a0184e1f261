"""`api status`, `api cancel` and `api logs REQUEST`: the record of who asked for what."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import one_line, printable, zoned_timestamp
from sky_jupyter.commands.verbs.api_users import team_of
from sky_jupyter.commands.views import Column, Table, moment

if TYPE_CHECKING:
    from sky_jupyter.team_records import RequestInfo

_ID_HELP = "Its id, as `api status` shows it."
REQUEST = Param("REQUEST", f"{_ID_HELP} Without one, the broker's own log.")
SHOWN = Param("REQUEST", "Show only these.", repeats=True)
CANCELLED = Param("REQUEST", _ID_HELP, required=True, repeats=True)
USER = Flag("--user", "Another user's, for an admin or a viewer.", "NAME", convert=not_blank)
ALL_USERS = Flag("-u --all-users", "Everybody's, for an admin or a viewer.")
LIMIT = Flag("-l --limit", "How many to show. By default, 50.", "COUNT", convert=whole_number(1))


def _status(front: Frontend, args: Arguments) -> list[RequestInfo]:
    args.refuse_together(USER, ALL_USERS)
    for flag in (USER, ALL_USERS, LIMIT):
        args.refuse_together(SHOWN, flag)
    team = team_of(front)
    if args.has(SHOWN):
        return [team.request(each) for each in args.all(SHOWN)]
    return team.requests(args.get(USER), args.has(ALL_USERS), args.get(LIMIT))


def _cancel(front: Frontend, args: Arguments) -> None:
    team = team_of(front)
    # All are looked up first, so that a mistyped one cancels nothing.
    for asked in [team.request(each) for each in dict.fromkeys(args.all(CANCELLED))]:
        request = team.cancel(asked.id)
        if request.status == "RUNNING":
            front.say(f"Cancelling request {request.id}: {_what(request)}.")
        else:
            front.say(f"Request {request.id} had ended already, as {request.status}.")


def request_log(front: Frontend, request_id: str, tail: int | None) -> str:
    """What was asked and what came of it, then the log so far of the job that it started."""
    team = team_of(front)
    request = team.request(request_id)
    lines = [f"{zoned_timestamp(request.started_at)} {request.user} asked: {_what(request)}"]
    lines.append(f"{request.status}: {request.error}" if request.error else request.status)
    if len(ids := request.managed_ids) > 1:
        lines.append(f"It started managed jobs {min(ids)} to {max(ids)}, which have a log each.")
    work = team.work_of(request)
    return "".join(f"{one_line(line)}\n" for line in lines) + (work.logs(tail) if work else "")


def _what(request: RequestInfo) -> str:
    whose = f"(of {request.owner})" if request.owner else ""
    return printable(" ".join(filter(None, (request.action, request.subject, whose))))


REQUEST_TABLE = Table(
    Column("ID"),
    moment("Asked", "started_at"),
    Column("User"),
    Column("Action"),
    Column("Subject"),
    Column("Owner", sparse=True),
    Column("Status"),
    Column("Error", verbose=True, sparse=True),
    empty="No requests.",
)

STATUS = Command(
    "status",
    "List the latest requests for a change: who asked, and what came of it.",
    _status,
    params=(SHOWN,),
    flags=(USER, ALL_USERS, LIMIT),
    view=REQUEST_TABLE,
    unsupported="-a --all-status",
    example="--all-users",
)
CANCEL = Command(
    "cancel",
    "Cancel running requests, or the jobs that they started.",
    _cancel,
    params=(CANCELLED,),
    unsupported="-a --all -u --all-users",
    example="3f9c2a71d0be",
)
