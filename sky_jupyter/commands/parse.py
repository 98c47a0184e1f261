"""Reads a command's words against its declaration.

argparse and click forget where a word lay in the line and what was typed before expansion. We need
both: a shell command passes as typed, and a message never repeats an expanded secret.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Sequence

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, Param
from sky_jupyter.commands.words import Line, Word
from sky_jupyter.errors import Run, Unsupported, UsageError

HELP_FLAGS = ("-h", "--help")


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    import difflib

    known = list(known)
    longer = [name for name in known if len(typed) > 2 and name.startswith(typed)]
    nearest = difflib.get_close_matches(typed, longer or known, n=1, cutoff=0 if longer else 0.7)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def names_task_file(text: str) -> bool:
    if not text.lower().endswith((".yaml", ".yml")):
        return False
    if len(text.split()) == 1:
        return True
    # With a space it is more often a command: "python train.py --config big.yaml".
    path = os.path.expanduser(text)
    folder, name = os.path.split(path)
    return os.path.isfile(path) or (" " not in name and os.path.isdir(folder))


def is_whole_entry(text: str) -> bool:
    """Tell a task file or a quoted command from what may be a command's first word."""
    return names_task_file(text) or any(character.isspace() for character in text)


def parse(
    command: Command, path: tuple[str, ...], line: Line, *, in_notebook: bool = False
) -> Arguments:
    """Parse what follows the verb's `path`. Raises UsageError or Unsupported."""
    return _Parser(command, path, line, in_notebook).parse()


class _Parser:
    def __init__(
        self, command: Command, path: tuple[str, ...], line: Line, in_notebook: bool
    ) -> None:
        self.command = command
        self.line = line
        self.verb = " ".join(path)
        self.flags = {
            name: flag for flag in command.offered_flags(in_notebook) for name in flag.names
        }
        self.params = deque(command.params)
        self.words = deque(line.words[len(path) :])
        self.arguments = Arguments(path)
        self.flags_ended = False

    def parse(self) -> Arguments:
        while self.words and not self.arguments.wants_help:
            word = self.words.popleft()
            if self.flags_ended or not _is_flag(word):
                self.read_positional(word)
            elif word.typed == "--":
                self.flags_ended = True
                self.arguments.recorded.append("--")
            else:
                self.read_flag(word)
        for param in self.params:
            if param.required and not self.arguments.has(param) and not self.arguments.wants_help:
                raise self.misuse(f"`{self.verb}` needs {param.name}.")
        return self.arguments

    def misuse(self, message: str) -> UsageError:
        return UsageError(message, fix=Run("help", *self.arguments.path))

    def read_flag(self, word: Word) -> None:
        name = _flag_name(word)
        if name in HELP_FLAGS:
            self.arguments.wants_help = True
            return
        flag = self.find_flag(name)
        self.arguments.recorded.append(name)
        joined = len(word.typed) > len(name)
        if flag.value is None:
            if word.typed.startswith(f"{name}="):
                raise self.misuse(f"{name} takes no value.")
            self.arguments.add(flag, word, True)
            if joined:  # -dy
                self.words.appendleft(Word(f"-{word.typed[2:]}", f"-{word.value[2:]}"))
        elif joined:
            self.store(flag, word.after(len(name) + (word.typed[len(name)] == "=")))
        elif self.words and not _is_flag(self.words[0]):
            self.store(flag, self.words.popleft())
        else:
            raise self.misuse(f"{name} needs a value: {name} {flag.value}.")

    def find_flag(self, name: str) -> Flag:
        if flag := self.flags.get(name):
            if flag.value and self.is_spent(flag):
                raise self.misuse(f"{flag.value} is given twice, the second time by {name}.")
            return flag
        if name in self.command.unsupported.split():
            raise Unsupported(f"`{self.verb} {name}` is not supported in this version.")
        if any(name in flag.names for flag in self.command.flags):
            raise self.misuse(
                f"{name} is only for notebook cells. Here no run attaches to an earlier one."
            )
        known = [*self.flags, *self.command.unsupported.split(), "--help"]
        raise self.misuse(f"`{self.verb}` has no flag {name}.{did_you_mean(name, known)}")

    def is_spent(self, flag: Flag) -> bool:
        by_position = any(p.flag is flag and self.arguments.has(p) for p in self.command.params)
        return by_position or (self.arguments.has(flag) and not flag.repeats)

    def read_positional(self, word: Word) -> None:
        while self.params and self.passes_over(self.params[0], word):
            self.params.popleft()
        if not self.params:
            raise self.misuse(self.describe_surplus(word))
        param = self.params[0] if self.params[0].repeats else self.params.popleft()
        if param.kind is Kind.ENTRY:
            self.read_entry(word)
        else:
            self.store(param, word)

    def passes_over(self, param: Param, word: Word) -> bool:
        if param.flag and self.arguments.has(param.flag):
            return True
        if self.flags_ended and self.params[-1].kind is Kind.ENTRY:
            return param.kind is not Kind.ENTRY
        return not param.accepts(word.value)

    def describe_surplus(self, word: Word) -> str:
        keys: list[Flag | Param] = [*self.command.params, *self.command.flags]
        if any(key.kind is Kind.VARIABLE for key in keys):
            # It may be the second half of a secret.
            position = len(self.line.words) - len(self.arguments.path) - len(self.words)
            return f"`{self.verb}` did not expect word {position} after it. Quote what has spaces."
        return f"`{self.verb}` did not expect {word.typed!r}."

    def read_entry(self, first: Word) -> None:
        if names_task_file(first.value):
            self.refuse_expression(first)
            self.arguments.task_file = first.value
            self.arguments.recorded.append(first.value)
            return
        words = [first]
        is_whole = self.line.is_quoted(first) and is_whole_entry(first.typed)
        if self.flags_ended or not is_whole:
            words += self.take_rest_of_command(first)
        self.arguments.script = self.line.shell_command(words)
        self.arguments.recorded.append(self.arguments.script)

    def take_rest_of_command(self, first: Word) -> list[Word]:
        rest = list(self.words)
        if rest and not self.flags_ended:
            if self.is_ours(rest[0]):  # As in SkyPilot's `launch nvidia-smi --gpus A10`.
                self.arguments.warnings.append(
                    f"{_flag_name(rest[0])} is read as a flag of `{self.verb}`. "
                    f"To give it to {first.typed}, put -- before the command."
                )
                return []
            self.refuse_ambiguity(rest)
        self.words.clear()
        return rest

    def is_ours(self, word: Word) -> bool:
        name = word.typed.partition("=")[0]
        if flag := self.flags.get(name):
            return not self.is_spent(flag)
        return name.startswith("--") and name in self.command.unsupported.split()

    def refuse_ambiguity(self, words: Sequence[Word]) -> None:
        for word in filter(self.is_ours, words):
            name = _flag_name(word)
            raise UsageError(
                f"{name} could be a flag of `{self.verb}` or a part of the command.",
                fix=f"If it is for `{self.verb}`, move it before the command. "
                "If it is for the command, put -- before the command.",
            )

    def refuse_expression(self, word: Word) -> None:
        if word.expression:
            raise UsageError(
                f"{word.expression} is an expression, and only plain variables expand.",
                fix="Assign it to a variable first, or keep it as text in single quotes.",
            )

    def store(self, key: Flag | Param, word: Word) -> None:
        self.refuse_expression(word)
        try:
            if isinstance(key, Flag) and key.choices and word.value not in key.choices:
                raise ValueError(" or ".join(key.choices))
            self.arguments.add(key, word, key.convert(word.value))
        except ValueError as expected:
            takes_names = key.kind is Kind.MANAGED_JOB and "--name" in self.flags
            hint = " For a job's name, write -n NAME." if takes_names else ""
            raise self.misuse(f"{key.name} must be {expected}, not {word.typed!r}.{hint}") from None
        shown = {Kind.VARIABLE: word.typed.partition("=")[0], Kind.SECRET: "..."}
        self.arguments.recorded.append(shown.get(key.kind, word.value))


def _is_flag(word: Word) -> bool:
    # What a variable holds is never a flag, and nor is a negative number.
    return word.typed.startswith("-") and len(word.typed) > 1 and not word.typed[1].isdigit()


def _flag_name(word: Word) -> str:
    return word.typed.partition("=")[0] if word.typed.startswith("--") else word.typed[:2]
