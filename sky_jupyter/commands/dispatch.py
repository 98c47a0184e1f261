"""Finds a line's command, runs it and shows what it returns."""

from __future__ import annotations

from collections.abc import Sequence

from sky_jupyter.commands.arguments import Body
from sky_jupyter.commands.declare import Command, Group
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.parse import HELP_FLAGS, did_you_mean, parse
from sky_jupyter.commands.table import TABLE
from sky_jupyter.commands.words import Line
from sky_jupyter.errors import Run, Unsupported, UsageError


def dispatch(front: Frontend, line: Line, body: Body | None = None) -> None:
    words = [word.typed for word in line.words]
    if words == ["--version"]:
        from node_runtime import __version__

        return front.write(f"sky-jupyter {__version__}")
    if words[:1] == ["help"]:
        return _show_help(front, *resolve(words[1:]))
    node, path = resolve(words)
    has_body = body is not None and not body.is_blank
    if isinstance(node, Group):
        if has_body:
            raise UsageError("The line names no command.", fix="Start the cell with %%sky launch.")
        return _show_help(front, node, path)
    args = parse(node, path, line, in_notebook=front.in_notebook)
    if args.wants_help:
        return _show_help(front, node, path)
    if has_body and not node.takes_body:
        raise UsageError(
            f"`{' '.join(path)}` takes no cell body.", fix="Write it with one %, as a line."
        )
    args.body = body if has_body else None
    data = node.run(front, args)
    if node.view and data is not None:
        node.view.present(front, args, data)
    return None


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
    hint = did_you_mean(word, known if path else [*known, "help", "--version"])
    if word.startswith("-") and not hint:
        hint = " Flags go after the command."
    raise UsageError(f"There is no command `{name}`.{hint}", fix=Run("help", *path))


def _show_help(front: Frontend, node: Command | Group, path: tuple[str, ...]) -> None:
    from sky_jupyter.commands.help import help_page

    front.write(help_page(front, node, path))
