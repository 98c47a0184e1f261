"""Help pages, made from the declarations."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

from sky_jupyter.commands.declare import Command, Flag, Group, Param
from sky_jupyter.commands.frontend import Frontend

_WIDTH = 96


def help_page(front: Frontend, node: Command | Group, path: tuple[str, ...]) -> str:
    spelled = " ".join([front.prefix, *path])
    if isinstance(node, Group):
        sections = [
            f"Usage: {spelled} COMMAND",
            node.summary,
            _listing("Commands", ((member.name, member.summary) for member in node.members)),
            f"For a command's flags: {front.spell('help', *path)} COMMAND",
        ]
    else:
        flags = node.offered_flags(front.in_notebook)
        sections = [
            f"Usage: {spelled} {usage(node)}".rstrip(),
            node.summary,
            _listing("Arguments", ((param.name, param.help) for param in node.params)),
            _listing("Flags", ((flag_label(flag), flag.help) for flag in flags)),
            _body_note(node, spelled) if front.in_notebook else "",
            f"Example: {spelled} {node.example}" if node.example else "",
        ]
    return "\n\n".join(filter(None, sections))


def usage(command: Command) -> str:
    flags = ["[FLAGS]"] if command.offered_flags(in_notebook=True) else []
    return " ".join([*flags, *map(_param_label, command.params)])


def flag_label(flag: Flag) -> str:
    return " ".join(filter(None, [", ".join(flag.names), flag.value]))


def _param_label(param: Param) -> str:
    label = f"{param.name}..." if param.repeats else param.name
    return label if param.required else f"[{label}]"


def _body_note(command: Command, spelled: str) -> str:
    if not command.takes_body:
        return ""
    replaced = command.params[-1].name
    return f"Under %{spelled}, the cell's body (task YAML or a script) stands for {replaced}."


def _listing(title: str, items: Iterable[tuple[str, str]]) -> str:
    entries = dict(items)
    if not entries:
        return ""
    column = max(map(len, entries)) + 4
    lines = (
        textwrap.fill(
            text,
            _WIDTH,
            initial_indent=f"  {label}".ljust(column),
            subsequent_indent=" " * column,
            break_on_hyphens=False,
        )
        for label, text in entries.items()
    )
    return "\n".join([f"{title}:", *lines])
