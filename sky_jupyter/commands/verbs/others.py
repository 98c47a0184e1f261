"""`--user` and `--all-users`, which turn a command to other people's work."""

from __future__ import annotations

import copy

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Flag, not_blank
from sky_jupyter.commands.frontend import Frontend

USER = Flag("--user", "That user's, not yours. For admins.", "NAME", convert=not_blank)
LISTED_USER = Flag("--user", "List that user's. For admins and viewers.", "NAME", convert=not_blank)
ALL_USERS = Flag("-u --all-users", "List everybody's. For admins and viewers.")
WHOSE = (LISTED_USER, ALL_USERS)


def turned(front: Frontend, args: Arguments) -> Frontend:
    """Return the front end for a command that may have one of these flags."""
    if not any(map(args.has, (USER, *WHOSE))):
        return front
    from sky_jupyter.client.others import client_about

    args.refuse_together(USER, *WHOSE)
    user = args.get(USER) or args.get(LISTED_USER)
    front = copy.copy(front)
    front.others_client = client_about(user, args.has(ALL_USERS), front.client)
    # A live table follows the caller's own events.
    front.is_live = False
    return front
