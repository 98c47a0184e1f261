"""`secret`: the broker's store, which fills a task's blank secrets."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.secret_input import read_secret_file
from sky_jupyter.commands.variables import (
    is_literal,
    refuse_missing_variable,
    split_assignment,
    typed_name,
    warn_of_typed_secrets,
)
from sky_jupyter.commands.verbs.shared import YES
from sky_jupyter.commands.views import Column, Table, moment
from sky_jupyter.errors import UsageError

if TYPE_CHECKING:
    from sky_jupyter.records import SecretInfo

NAME = Param(
    "NAME",
    "The value comes from --from-file, or else the environment variable NAME, or else standard "
    "input, where a terminal asks for it unseen.",
    Kind.VARIABLE,
    required=True,
)
VALUE = Param(
    "VALUE",
    "The value itself, also written NAME=VALUE. Typing it out gets a warning.",
    Kind.SECRET,
)
FROM_FILE = Flag(
    "--from-file", "Read the value from a file, less one final newline.", "PATH", Kind.PATH
)
REMOVED = Param("NAME", "The secrets to delete.", convert=not_blank, required=True, repeats=True)


def _set(front: Frontend, args: Arguments) -> None:
    (word,) = args.words(NAME)
    name, joined = split_assignment(word, "`secret set`")
    if (joined is not None) + args.has(VALUE) + args.has(FROM_FILE) > 1:
        raise UsageError("The secret's value is given twice.", fix="Give it in one way.")
    refuse_missing_variable((args.words(VALUE) or [word])[0], name)
    value, source = _find_value(front, args, name, joined)
    if not value:
        raise UsageError(
            f"There is no value for the secret {typed_name(word)} in {source}.",
            fix="Put it in the environment, pass --from-file PATH, or run "
            f"`jupyter sky secret set {typed_name(word)}` in a terminal, which asks for it.",
        )
    if source == "the line" and is_literal((args.words(VALUE) or [word])[0], value):
        warn_of_typed_secrets(front, [typed_name(word)])
    front.client.set_secret(name, value)
    front.say(f"Stored the secret {typed_name(word)} from {source}.")


def _find_value(
    front: Frontend, args: Arguments, name: str, joined: str | None
) -> tuple[str | None, str]:
    if joined is not None or args.has(VALUE):
        return joined or args.get(VALUE), "the line"
    if args.has(FROM_FILE):
        return read_secret_file(args.get(FROM_FILE)), args.get(FROM_FILE)
    if os.environ.get(name) or front.in_notebook:
        return os.environ.get(name), "the environment"
    return front.read_secret(name), "standard input"


def _list(front: Frontend, args: Arguments) -> list[SecretInfo]:
    return front.client.list_secrets()


def _remove(front: Frontend, args: Arguments) -> None:
    names = list(dict.fromkeys(args.all(REMOVED)))
    if not args.has(YES):
        front.confirm(f"Delete {', '.join(names)} from the secret store?")
    for name in names:
        front.client.delete_secret(name)
        front.say(f"Deleted the secret {name}.")


SECRET = Group(
    "secret",
    "Keep secrets in the broker, out of notebooks and task files.",
    members=(
        Command(
            "set",
            "Store a secret, or replace it.",
            _set,
            params=(NAME, VALUE),
            flags=(FROM_FILE,),
            example="HF_TOKEN",
        ),
        Command(
            "ls",
            "List the names of the stored secrets.",
            _list,
            view=Table(
                Column("Name"),
                moment("Updated", "updated_at"),
                empty="No secrets.",
            ),
        ),
        Command(
            "rm", "Delete secrets.", _remove, params=(REMOVED,), flags=(YES,), example="HF_TOKEN"
        ),
    ),
)
