"""The commands for forwarded ports."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import (
    Command,
    Flag,
    Group,
    Kind,
    Param,
    minutes,
    not_blank,
    whole_number,
)
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.views import Column, Table
from sky_jupyter.errors import CLI_PREFIX, UsageError

if TYPE_CHECKING:
    from sky_jupyter.client.forwards import Forward

_TRUST_RISK = (
    "On Jupyter's origin this page has no sandbox. Whoever controls the application can run code "
    "and read your files as you."
)


CLUSTER = Param("CLUSTER", "The cluster.", Kind.CLUSTER, not_blank, required=True)
PORT = Param(
    "PORT", "The port on the node. By default, its $SKY_JUPYTER_PORT.", convert=whole_number(1)
)
RANK = Flag("--rank", "The node. By default, the head.", "N", convert=whole_number(0))
TRUST = Flag(
    "--trust", "Drop the sandbox on Jupyter's origin. The page can then act as you in Jupyter."
)
EXPIRES = Flag(
    "--expires",
    "How long it lasts, such as 30m or 2d. By default, 12h.",
    "DURATION",
    convert=minutes,
)
VIA = Flag(
    "--via",
    "Serve it on localhost (the broker's machine) or through jupyter. By default, auto.",
    "WAY",
    choices=("auto", "localhost", "jupyter"),
)
IDS = Param("ID", "The forwards to close.", convert=not_blank, repeats=True)
ALL = Flag("-a --all", "Close every forward.")


def _forward(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.forwards import open_forward
    from sky_jupyter.forward_records import ForwardRequest

    keys: dict[str, Flag | Param] = {
        "port": PORT,
        "rank": RANK,
        "trust": TRUST,
        "expires_minutes": EXPIRES,
        "via": VIA,
    }
    given = {name: args.get(key) for name, key in keys.items() if args.has(key)}
    forward = open_forward(ForwardRequest(args.get(CLUSTER), **given))
    if forward.trust:
        front.warn(_TRUST_RISK)
    _show_link(front, args, forward)
    closing = front.spell("forwards", "close", forward.id)
    front.say(f"Port {forward.port} is forwarded until {_expiry(forward)}. To end it: {closing}")


def _show_link(front: Frontend, args: Arguments, forward: Forward) -> None:
    if forward.url and front.in_notebook:
        from IPython.display import display

        display({"text/plain": forward.url, "text/html": forward._repr_html_()}, raw=True)
    elif forward.url:
        front.write(forward.url)
    elif front.may_be_saved:
        front.say(
            "This kernel has no Jupyter server to guard the link, and a saved notebook must not "
            f"hold it. Get it in a terminal: {args.spell(CLI_PREFIX)}"
        )
    else:
        front.write(forward.secret_url())
        front.say("Whoever has this link can use the application.")


def _expiry(forward: Forward) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(forward.expires_at))


def _list(front: Frontend, args: Arguments) -> list[Forward]:
    from sky_jupyter.client.forwards import list_forwards

    return list_forwards()


def _close(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.forwards import close_forward, list_forwards

    args.refuse_together(IDS, ALL)
    if not (args.has(IDS) or args.has(ALL)):
        raise UsageError("`forwards close` needs an ID, or --all.")
    ids = args.all(IDS) or [forward.id for forward in list_forwards()]
    for closed in map(close_forward, dict.fromkeys(ids)):
        front.say(f"Closed the forward to port {closed.port} of {closed.cluster}.")
    if not ids:
        front.say("No forwards.")


FORWARD = Command(
    "forward",
    "Open a web application on a cluster in the browser.",
    _forward,
    params=(CLUSTER, PORT),
    flags=(RANK, TRUST, EXPIRES, VIA),
    example="train 6006",
)
FORWARDS = Group(
    "forwards",
    "List and close forwarded ports.",
    members=(
        Command(
            "ls",
            "List the open forwards.",
            _list,
            view=Table(
                Column("ID"),
                Column("Cluster"),
                Column("Port"),
                Column("Rank"),
                Column("Via"),
                Column("Trusted", lambda forward: "yes" if forward.trust else None, sparse=True),
                Column("Expires", _expiry),
                Column("URL", sparse=True),
                empty="No forwards.",
            ),
        ),
        Command("close", "Close forwards.", _close, params=(IDS,), flags=(ALL,), example="--all"),
    ),
)
