"""`api`: the broker itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import ago
from sky_jupyter.commands.views import Column, Table, Text

if TYPE_CHECKING:
    from sky_jupyter.records import BrokerInfo

TAIL = Flag(
    "--tail",
    "Show only this many lines from the end. 0 shows every line.",
    "LINES",
    convert=whole_number(0),
)


def _start(front: Frontend, args: Arguments) -> None:
    broker = front.client.api_start()
    front.say(f"The broker is running at {broker.url} (pid {broker.pid}).")


def _stop(front: Frontend, args: Arguments) -> None:
    stopped = front.client.api_stop()
    front.say(
        "The broker is stopped. Clusters and jobs carry on." if stopped else "No broker is running."
    )


def _info(front: Frontend, args: Arguments) -> list[BrokerInfo]:
    broker = front.client.api_info()
    return [broker] if broker else []


def _logs(front: Frontend, args: Arguments) -> str | None:
    log = front.client.api_logs(args.get(TAIL) or None)
    if not log:
        front.say("The broker's log is empty.")
    return log or None


API = Group(
    "api",
    "Manage the broker, which other commands start when they need it.",
    members=(
        Command(
            "start",
            "Start the broker, unless it is running.",
            _start,
            unsupported="--deploy --host --port --foreground",
        ),
        Command("stop", "Stop the broker. Clusters and jobs carry on.", _stop),
        Command(
            "info",
            "Describe the running broker, without starting one.",
            _info,
            view=Table(
                Column("URL"),
                Column("Version"),
                Column("Host"),
                Column("PID"),
                Column("User"),
                Column("Started", lambda broker: ago(broker.started_at)),
                Column("Home"),
                empty="No broker is running.",
            ),
        ),
        Command(
            "logs",
            "Show the broker's own log.",
            _logs,
            flags=(TAIL,),
            view=Text(),
            unsupported="--follow --server-logs -l --log-path",
            example="--tail 50",
        ),
    ),
    unsupported="cancel login logout status",
)
