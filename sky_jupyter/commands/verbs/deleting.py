"""Steps that the commands which delete by name or glob share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Flag, Param
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import one_line
from sky_jupyter.commands.verbs.shared import YES, see_through
from sky_jupyter.errors import Run, UsageError

if TYPE_CHECKING:
    from sky_jupyter.client import Operation

PURGE = Flag("-p --purge", "Forget it even if a provider cannot confirm that its nodes are gone.")


class _Deletable(Protocol):
    def status(self, names: list[str], /) -> Sequence[Any]: ...

    def down(self, names: list[str], /, *, purge: bool) -> Operation[Any]: ...


def chosen_patterns(args: Arguments, chosen: Param, every: Flag, *, listed_by: str) -> list[str]:
    """Return names and globs. `listed_by` is the verb of the same group that shows the choices."""
    args.refuse_together(every, chosen)
    if patterns := ["*"] if args.has(every) else args.all(chosen):
        return patterns
    raise UsageError(
        f"`{' '.join(args.path)}` needs a {chosen.name}, or {every.name}.",
        fix=Run(*args.path[:-1], listed_by),
    )


def take_down(
    front: Frontend, args: Arguments, kind: _Deletable, names: list[str], *, noun: str, loss: str
) -> None:
    """Delete services or pools. `loss` follows their names in the question."""
    if front.can_ask and not args.has(YES) and (matches := kind.status(names)):
        # Delete what the question named, not what a glob matches by the time it is answered.
        names = [each.name for each in matches]
        front.confirm(f"Delete {', '.join(names)}, {loss}?")
    operation = kind.down(names, purge=args.has(PURGE))
    if not operation.items:
        front.say(f"No {noun} matches.")
        return
    see_through(
        front,
        args,
        operation,
        name_of=lambda each: each.name,
        doing="Deleting",
        outcome=lambda each: f"{noun.capitalize()} {each.name} is deleted.",
    )


def question_about_data(ours: Sequence[str], others: Sequence[str], *, release: str) -> str:
    """What was made elsewhere keeps its data, and `release` is the verb for that."""
    parts = [f"delete {', '.join(ours)}, with all the data"] if ours else []
    parts += [f"{release} {', '.join(others)}"] if others else []
    question = one_line(", and ".join(parts))
    return f"{question[0].upper()}{question[1:]}?"
