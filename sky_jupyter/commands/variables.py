"""Words of the form NAME or NAME=VALUE. No message here shows a value."""

from __future__ import annotations

import os
from collections.abc import Iterable

from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.words import Word
from sky_jupyter.errors import UsageError


def split_assignment(word: Word, given_to: str) -> tuple[str, str | None]:
    """Return the name, and the value if there is one."""
    name, equals, value = word.value.partition("=")
    if not (name.isascii() and name.isidentifier()):
        # What stands in a name's place may be the secret itself.
        raise UsageError(
            f"The name given to {given_to} is not a valid variable name.",
            fix="Start with a letter or '_', and use only letters, digits and '_'.",
        )
    return name, value if equals else None


def typed_name(word: Word) -> str:
    """Return the name as it was typed, in case a variable there held the secret by mistake."""
    return word.typed.partition("=")[0]


def read_assignments(words: Iterable[Word], flag: str) -> dict[str, str]:
    """Return values by name. A bare NAME takes its value from this process's environment."""
    values = {}
    for word in words:
        name, value = split_assignment(word, flag)
        if flag == "--secret":
            refuse_missing_variable(word, name)
        if value is None and name not in os.environ:
            raise UsageError(
                f"{flag} {typed_name(word)}: no variable of that name is in the environment.",
                fix=_how_to_supply(flag),
            )
        values[name] = os.environ[name] if value is None else value
    return values


def refuse_missing_variable(word: Word, name: str) -> None:
    """A mistyped variable's name must not become the secret."""
    if word.lacks_variable:
        raise UsageError(
            f"The value for the secret {name} names a Python variable that does not exist.",
            fix="Check its spelling. If that text is the secret itself, put it in single quotes.",
        )


def _how_to_supply(flag: str) -> str:
    if flag == "--secret":
        return "Set it there first. For a stored secret, leave it blank under `secrets:` instead."
    return f"Set it there first, or write {flag} NAME=VALUE."


def is_literal(word: Word, value: str | None) -> bool:
    """Tell whether `value` was typed out in `word`, and did not come from a variable."""
    return bool(value) and str(value) in word.typed


def warn_of_typed_secrets(front: Frontend, names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        if front.in_notebook:
            where = "typed in this cell, so it is saved with the notebook"
        else:
            where = "on the command line, where shell history and the process list show it"
        front.warn(
            f"The value of the secret {name} is {where}.\n"
            f"Store it from a terminal with `jupyter sky secret set {name}`, "
            "and leave it blank under `secrets:`.\n"
            f"Or put it in the environment and pass `--secret {name}`."
        )
