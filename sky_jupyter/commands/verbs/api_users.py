"""`api user` and `api token`: who gets into the broker."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, minutes, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import timestamp
from sky_jupyter.commands.verbs.shared import YES
from sky_jupyter.commands.views import Column, Table, moment

if TYPE_CHECKING:
    from sky_jupyter.client.team import Team
    from sky_jupyter.team_records import TokenInfo, UserInfo

NAME = Param("NAME", "The user.", convert=not_blank, required=True)
ROLE = Flag("--role", "By default, user.", "ROLE", choices=("admin", "user", "viewer"))
NEW_ROLE = Param(
    "ROLE", "admin, user or viewer; or hub, for whichever JupyterHub gives.", required=True
)
HOLDER = Flag("--user", "Whose, for an admin. By default, yours.", "NAME", convert=not_blank)
ALL_HOLDERS = Flag("-u --all-users", "Everybody's, for an admin.")
NOTE = Flag("--note", "What it is for, to know it by later.", "TEXT")
EXPIRES = Flag(
    "--expires",
    "How long it works, such as 12h or 90d. A token for yourself cannot outlast the one in use.",
    "DURATION",
    convert=minutes,
)
# The token itself is easily given by mistake, and must then not be recorded.
TOKEN_ID = Param("ID", "As `api token ls` shows it.", Kind.SECRET, required=True)


def team_of(front: Frontend) -> Team:
    from sky_jupyter.client.team import Team

    return Team(front.client.connection)


def _add(front: Frontend, args: Arguments) -> None:
    user = team_of(front).add_user(args.get(NAME), args.get(ROLE))
    front.say(f"User {user.name} has the role {user.role}.")
    if user.source == "token":
        front.say(f"For their token: {front.spell('api', 'token', 'create', '--user', user.name)}")


def _list_users(front: Frontend, args: Arguments) -> list[UserInfo]:
    return team_of(front).users()


def _set_role(front: Frontend, args: Arguments) -> None:
    user = team_of(front).set_role(args.get(NAME), args.get(NEW_ROLE))
    if args.get(NEW_ROLE) == user.role:
        front.say(f"User {user.name} now has the role {user.role}.")
    else:
        front.say(f"JupyterHub decides the role of {user.name} from their next request.")


def _remove(front: Frontend, args: Arguments) -> None:
    if not args.has(YES):
        front.confirm(f"Shut {args.get(NAME)} out, and revoke their tokens?")
    user = team_of(front).remove_user(args.get(NAME))
    front.say(f"Removed {user.name}. What they launched goes on, and may bill.")
    front.say(f"To see it: {front.spell('status', '--all-users')}")


def _create(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.home import write_private_file

    seconds = 60 * args.get(EXPIRES) if args.has(EXPIRES) else None
    token = team_of(front).create_token(args.get(HOLDER), args.get(NOTE) or "", seconds)
    front.say(f"Made token {token.info.id} for {token.info.user}. The broker cannot show it again.")
    if not front.may_be_saved:
        front.write(token.secret)
        return
    home = front.client.connection.home.path
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_private_file(path := home / f"token-{token.info.id}", f"{token.secret}\n".encode())
    front.say(
        f"A notebook would save it, so it is in a file that only you can read: {path}\n"
        "Delete the file once the token is where it is needed."
    )


def _list_tokens(front: Frontend, args: Arguments) -> list[TokenInfo]:
    args.refuse_together(HOLDER, ALL_HOLDERS)
    return team_of(front).tokens(args.get(HOLDER), args.has(ALL_HOLDERS))


def _revoke(front: Frontend, args: Arguments) -> None:
    token = team_of(front).revoke_token(args.get(TOKEN_ID))
    front.say(f"Revoked token {token.id} of {token.user}.")


def _status(token: TokenInfo) -> str:
    if token.revoked_at is not None:
        return "REVOKED"
    return "EXPIRED" if token.expires_at and token.expires_at <= time.time() else "ENABLED"


USER_TABLE = Table(
    Column("Name"),
    Column("Role"),
    Column("Source"),
    moment("Added", "created_at"),
    empty="No users.",
)
TOKEN_TABLE = Table(
    Column("ID"),
    Column("User"),
    Column("Status", _status),
    Column("Note", sparse=True),
    Column("Made by", lambda token: token.created_by),
    moment("Made", "created_at"),
    moment("Used", "used_at"),
    Column("Expires", lambda token: timestamp(token.expires_at), sparse=True),
    empty="No tokens.",
)

USER = Group(
    "user",
    "Manage a shared broker's users.",
    members=(
        Command(
            "add",
            "Add a user, or let a removed one back in.",
            _add,
            params=(NAME,),
            flags=(ROLE,),
            example="ann --role viewer",
        ),
        Command("ls", "List the users.", _list_users, view=USER_TABLE),
        Command(
            "role", "Change a user's role.", _set_role, params=(NAME, NEW_ROLE), example="ann admin"
        ),
        Command(
            "rm",
            "Shut a user out. What they launched goes on.",
            _remove,
            params=(NAME,),
            flags=(YES,),
            example="ann",
        ),
    ),
)
TOKEN = Group(
    "token",
    "Manage the tokens that `api login` takes.",
    members=(
        Command(
            "create",
            "Make a token and print it, once. In a notebook it goes to a private file instead.",
            _create,
            flags=(HOLDER, NOTE, EXPIRES),
            example="--user ann --note laptop --expires 90d",
        ),
        Command("ls", "List tokens.", _list_tokens, flags=(HOLDER, ALL_HOLDERS), view=TOKEN_TABLE),
        Command(
            "revoke",
            "Revoke a token, and end the streams that were opened with it.",
            _revoke,
            params=(TOKEN_ID,),
            example="3f9c2a71d0be",
        ),
    ),
)
