"""Finds a line's command, runs it and shows what it returns."""

from __future__ import annotations

from collections.abc import Sequence

from node_runtime import __version__
from sky_jupyter.commands.arguments import Arguments, Body
from sky_jupyter.commands.arrivals import catch_up
from sky_jupyter.commands.declare import Command, Group
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.parse import HELP_FLAGS, did_you_mean, parse
from sky_jupyter.commands.table import TABLE
from sky_jupyter.commands.verbs.others import turned
from sky_jupyter.commands.words import Line
from sky_jupyter.errors import Run, Unsupported, UsageError

# One group's word for a thing, or another tool's, is easily tried in a group that has its own.
_SYNONYMS = (
    ("status", "queue", "ls", "list", "ps"),
    ("down", "delete", "rm", "close", "cancel", "remove", "destroy", "terminate"),
    ("cancel", "down", "stop", "kill"),
    ("launch", "up", "apply", "create", "add", "set", "run", "submit"),
    ("cost-report", "bill", "costs"),
    ("jobs", "spot"),
)


def dispatch(front: Frontend, line: Line, body: Body | None = None) -> None:
    words = [word.typed for word in line.words]
    if words == ["--version"]:
        front.write(f"sky-jupyter {__version__}")
    elif words[:1] == ["help"]:
        _show_help(front, *resolve(words[1:]))
    else:
        node, path = resolve(words)
        if isinstance(node, Command):
            _run(front, node, parse(node, path, line, in_notebook=front.in_notebook), body)
        elif body and not body.is_blank:
            raise UsageError("The line names no command.", fix="Start the cell with %%sky launch.")
        else:
            _show_help(front, node, path)


def _run(front: Frontend, command: Command, args: Arguments, body: Body | None) -> None:
    if args.wants_help:
        _show_help(front, command, args.path)
        return
    args.in_cell = body is not None
    args.body = None if body is None or body.is_blank else body
    if args.body and not command.takes_body:
        raise UsageError(
            f"`{' '.join(args.path)}` takes no cell body.", fix="Write it as a line, with one %."
        )
    for warning in args.warnings:
        front.warn(warning)
    acting = turned(front, args)
    data = command.run(acting, args)
    if command.view and data is not None:
        command.view.present(acting, args, data)
    catch_up(front, args.path)


def resolve(words: Sequence[str]) -> tuple[Command | Group, tuple[str, ...]]:
    """Follow the leading words down the table. Returns where they end, and the words used."""
    node: Command | Group = TABLE
    path: tuple[str, ...] = ()
    for word in words:
        if isinstance(node, Command) or word in HELP_FLAGS:
            break
        node, path = _member(node, path, word), (*path, word)
    return node, path


def _member(group: Group, path: tuple[str, ...], word: str) -> Command | Group:
    if member := group.member(word):
        return member
    name = " ".join([*path, word.partition("=")[0]])
    if word in group.unsupported.split():
        raise Unsupported(f"`{name}` is not supported in this version.")
    known = [member.name for member in group.members] + group.unsupported.split()
    hint = _synonym_hint(group, word)
    hint = hint or did_you_mean(word, known if path else [*known, "help", "--version"])
    if word.startswith("-") and not hint:
        hint = " Flags go after the command."
    raise UsageError(f"There is no command `{name}`.{hint}", fix=Run("help", *path))


def _synonym_hint(group: Group, word: str) -> str:
    meant = (verb for verbs in _SYNONYMS if word in verbs for verb in verbs)
    return next((f" Did you mean {verb}?" for verb in meant if group.member(verb)), "")


def _show_help(front: Frontend, node: Command | Group, path: tuple[str, ...]) -> None:
    from sky_jupyter.commands.help import help_page

    front.write(help_page(front, node, path))
