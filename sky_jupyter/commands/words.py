"""The words of a command line, from a process's arguments or from a magic's line."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sky_jupyter.errors import UsageError

_UNDECODED = re.compile("[\udc80-\udcff]")
_GAP = re.compile(r"(?:\s|\\\r?\n|#[^\n]*)*")
_PIECE = re.compile(
    r"""'(?P<single>[^']*)' | "(?P<double>(?:[^"\\]|\\.)*)" | (?P<bare>(?:[^\s'"\\]|\\.|\\\Z)+)""",
    re.VERBOSE | re.DOTALL,
)
_VARIABLE = r"\$?\{(?P<braced>[^\W\d]\w*)(?P<rest>[^{}]*)\}|\$(?P<plain>[^\W\d]\w*)"
_LONE_VARIABLE = re.compile(r'(?:[-\w]+=)*"?(?:\$([^\W\d]\w*)|\$?\{([^\W\d]\w*)\})"?')
_SPECIAL = {
    "bare": re.compile(rf"\\(?P<escaped>\r\n|.)|{_VARIABLE}", re.DOTALL),
    "double": re.compile(rf"\\(?P<escaped>\r\n|[\n\"\\$`])|{_VARIABLE}"),
}


@dataclass(frozen=True, repr=False)
class Word:
    # Without its quotes, and with no variable expanded. Messages quote this one.
    typed: str
    # With Python variables expanded.
    value: str
    # Where it lies in a magic's line.
    start: int = 0
    end: int = 0
    # A Python expression in braces, which is not evaluated.
    expression: str | None = None
    # It is, or assigns, nothing but a `$name` that Python does not have.
    lacks_variable: bool = False

    def after(self, count: int) -> Word:
        """Return the rest of a word such as `--tail=5` or `-ctrain`."""
        return replace(self, typed=self.typed[count:], value=self.value[count:], start=0, end=0)


@dataclass(frozen=True, repr=False)
class Line:
    words: Sequence[Word]
    # A magic's line as typed. A process has only its words.
    text: str | None = None

    @classmethod
    def from_argv(cls, argv: Sequence[str]) -> Line:
        for number, argument in enumerate(argv, 1):
            if _UNDECODED.search(argument):
                raise UsageError(
                    f"Argument {number} holds bytes that are not UTF-8.",
                    fix="In a script, write such bytes as escapes: $'\\xff'.",
                )
        return cls([Word(argument, argument) for argument in argv])

    @classmethod
    def from_text(cls, text: str, variables: Mapping[str, object]) -> Line:
        """Split as a shell does. Outside single quotes, `$x` and `{x}` expand from `variables`."""
        return cls(list(_split(text, variables)), text)

    def is_quoted(self, word: Word) -> bool:
        """Tell whether a word opens with a quote. Any of a process's arguments may have."""
        return self.text is None or self.text[word.start] in "'\""

    def shell_command(self, words: Sequence[Word]) -> str:
        """Return the script that adjacent `words` spell. One quoted word is a whole script."""
        if len(words) == 1 and self.is_quoted(words[0]):
            return words[0].typed
        if self.text is None:
            return shlex.join(word.typed for word in words)
        return self.text[words[0].start : words[-1].end]


def _split(text: str, variables: Mapping[str, object]) -> Iterator[Word]:
    position = 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        position = gap.end()
        pieces = []
        while piece := _PIECE.match(text, position):
            pieces.append(piece)
            position = piece.end()
        if position < len(text) and not text[position].isspace():
            raise UsageError(f"A {text[position]} quote in the line is never closed.")
        typed = "".join(_unquote(piece, {}) for piece in pieces)
        value = "".join(_unquote(piece, variables) for piece in pieces)
        alone = _LONE_VARIABLE.fullmatch(text, gap.end(), position)
        lacks_variable = alone is not None and (alone[1] or alone[2]) not in variables
        expression = _find_expression(pieces, variables)
        yield Word(typed, value, gap.end(), position, expression, lacks_variable)


def _unquote(piece: re.Match[str], variables: Mapping[str, object]) -> str:
    def substitute(found: re.Match[str]) -> str:
        if found["escaped"] is not None:
            return "" if found["escaped"].endswith("\n") else found["escaped"]
        name = found["braced"] or found["plain"]
        return str(variables[name]) if name in variables and not found["rest"] else found[0]

    quoting = str(piece.lastgroup)
    if quoting == "single":
        return piece[quoting]
    return _SPECIAL[quoting].sub(substitute, piece[quoting])


def _find_expression(pieces: list[re.Match[str]], variables: Mapping[str, object]) -> str | None:
    for piece in pieces:
        quoting = str(piece.lastgroup)
        if quoting != "single":
            for found in _SPECIAL[quoting].finditer(piece[quoting]):
                if found["rest"] and found["braced"] in variables:
                    return found[0]
    return None
