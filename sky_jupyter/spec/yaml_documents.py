"""YAML text to plain data, with the line of every key. No error quotes the text."""

from __future__ import annotations

import math
import re
from typing import Any

import yaml

from sky_jupyter.errors import LimitExceeded, SkyError

from .limits import MAX_DEPTH, MAX_VALUES
from .names import without_value
from .places import Origin, Place
from .plain import Budget
from .text_files import check_size

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_CONSTRUCTOR = yaml.constructor.SafeConstructor()
_CONVERTERS = {
    f"{_TAG}bool": _CONSTRUCTOR.construct_yaml_bool,
    f"{_TAG}int": _CONSTRUCTOR.construct_yaml_int,
    f"{_TAG}float": _CONSTRUCTOR.construct_yaml_float,
}
_TEXT_TAGS = {f"{_TAG}{kind}" for kind in ("str", "timestamp", "value", "merge")}
_COLLECTION_TAGS = {f"{_TAG}{kind}" for kind in ("seq", "map", "set")}
_LONGEST_NUMBER = 100
_UNPRINTABLE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]"
_QUOTE_IT = "Put the value in quotes, or write it as a block after '|'."
_COMMON_SLIPS = (
    (r" *\t", "the line is indented with a tab, which YAML forbids.", "Indent with spaces."),
    (r"```", "this is a Markdown code fence, not YAML.", "Remove the lines of backticks."),
    (r" *([\w.-]+:|-)?\xa0", "a no-break space stands where YAML needs a space.", "Retype it."),
)


def read_documents(
    text: str, source: str, error: type[SkyError], first_line: int = 1
) -> list[tuple[Any, Place]]:
    """Return each document that is not empty, with the place of its top level."""
    check_size(len(text), source)
    check_size(len(text.encode(errors="replace")), source)
    reader = _Reader(text.removeprefix("\ufeff"), source, error, first_line)
    documents = (reader.document(node) for node in reader.compose())
    return [(value, at) for value, at in documents if value is not None]


class _Reader:
    def __init__(self, text: str, source: str, error: type[SkyError], first_line: int) -> None:
        self._text = text
        self._source = source
        self._error = error
        self._first_line = first_line
        self._budget = Budget()

    def compose(self) -> list[yaml.Node]:
        try:
            self._check_shape()
            return list(yaml.compose_all(self._text, _Loader))
        except yaml.MarkedYAMLError as cause:
            failure = self._syntax_error(cause)
        except (yaml.YAMLError, ValueError):
            failure = self._character_error()
        # Raised out here so that the cause, which holds the text, is not chained to it.
        raise failure

    def _check_shape(self) -> None:
        # The C composer recurses with no guard, so deep nesting would crash the process.
        depth = 0
        for count, event in enumerate(yaml.parse(self._text, _Loader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._too_deep(_line_index(event.start_mark))
            # A value takes at most three events: its key, its start and its end.
            if count > 3 * MAX_VALUES:
                where = self._where(_line_index(event.start_mark))
                raise LimitExceeded(f"{where}: beyond the limit of {MAX_VALUES:,} values.")

    def _too_deep(self, line_index: int) -> LimitExceeded:
        where = self._where(line_index)
        return LimitExceeded(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels.")

    def _where(self, line_index: int) -> str:
        return f"{self._source}, line {line_index + self._first_line}"

    def _syntax_error(self, cause: yaml.MarkedYAMLError) -> SkyError:
        index = _line_index(cause.problem_mark)
        lines = self._text.splitlines() or [""]
        index = min(index, len(lines) - 1)
        # Some builds of libyaml meet a depth limit of their own as they read ahead.
        if "nesting depth" in (cause.problem or ""):
            return self._too_deep(index)
        # The parser often stumbles one line after the cause.
        for near in (index, max(index - 1, 0)):
            for pattern, problem, fix in _COMMON_SLIPS:
                if re.match(pattern, lines[near]):
                    return self._error(f"{self._where(near)}: {problem}", fix=fix)
        problem, context = _unquoted(cause.problem), _unquoted(cause.context)
        if cause.context_mark and cause.context_mark.line != index:
            context += f" that starts on line {cause.context_mark.line + self._first_line}"
        detail = f"{problem} ({context})" if context else problem
        return self._error(
            f"{self._where(index)}: not valid YAML: {detail}.",
            fix="Check the indentation, and put quotes around a value that contains ': ' "
            "or starts with a symbol.",
        )

    def _character_error(self) -> SkyError:
        found = re.search(_UNPRINTABLE, self._text)
        if not found:
            return self._error(f"{self._source}: not valid YAML: an escape names no character.")
        where = self._where(self._text.count("\n", 0, found.start()))
        return self._error(
            f"{where}: YAML forbids the character U+{ord(found[0]):04X}.", fix="Delete it."
        )

    def document(self, node: yaml.Node) -> tuple[Any, Place]:
        at = Place(Origin(self._source, self._error))
        self._note_line(node, at)
        return self._value(node, at), at

    def _note_line(self, node: yaml.Node, at: Place) -> None:
        at.origin.lines[at.path] = node.start_mark.line + self._first_line

    def _value(self, node: yaml.Node, at: Place) -> Any:
        if isinstance(node, yaml.ScalarNode):
            self._budget.spend(at, len(node.value))
            return _scalar(node, at)
        self._budget.spend(at)
        if node.tag not in _COLLECTION_TAGS:
            raise at.error("has a YAML tag, which is not supported.", _QUOTE_IT)
        if isinstance(node, yaml.SequenceNode):
            return [self._child(item, item, at / index) for index, item in enumerate(node.value)]
        entries = self._entries(node, at).items()
        return {name: self._child(key, item, at / name) for name, (key, item) in entries}

    def _child(self, start: yaml.Node, node: yaml.Node, at: Place) -> Any:
        self._note_line(start, at)
        return self._value(node, at)

    def _entries(
        self, node: yaml.Node, at: Place, merges: int = 0
    ) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Return a map's key and value nodes by name, with `<<` applied. Keys stay as typed."""
        if not isinstance(node, yaml.MappingNode):
            raise at.error("uses '<<' on something that is not a map.")
        if merges > MAX_DEPTH:
            raise at.over_limit(f"merges itself, or more than the limit of {MAX_DEPTH} levels.")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise at.error("has a list or a map as a key, as '{{ ... }}' reads.", _QUOTE_IT)
            if key.tag == f"{_TAG}merge":
                for base in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    self._budget.spend(at)
                    for name, entry in self._entries(base, at, merges + 1).items():
                        merged.setdefault(name, entry)
            elif key.value in own:
                raise self._duplicate(own[key.value][0], key, at)
            else:
                own[key.value] = (key, item)
                self._budget.spend(at, len(key.value), values=1 if merges else 0)
        return merged | own

    def _duplicate(self, first: yaml.Node, second: yaml.Node, parent: Place) -> SkyError:
        at = parent / without_value(second.value)
        self._note_line(second, at)
        line = first.start_mark.line + self._first_line
        return at.error(f"is written twice: it is also on line {line}.", "Keep one of the two.")


def _line_index(mark: Any) -> int:
    return int(mark.line) if mark else 0


def _scalar(node: yaml.ScalarNode, at: Place) -> Any:
    if node.tag in _TEXT_TAGS:
        return node.value
    if node.tag == f"{_TAG}null":
        return None
    if node.tag not in _CONVERTERS:
        raise at.error("starts with '!', which YAML reads as a tag.", _QUOTE_IT)
    if len(node.value) > _LONGEST_NUMBER:
        return node.value
    try:
        value = _CONVERTERS[node.tag](node)
    except (ValueError, LookupError):
        return node.value
    if not math.isfinite(value):
        return node.value
    at.origin.spellings[at.path] = node.value
    return value


def _unquoted(phrase: str | None) -> str:
    # The pure-Python parser quotes the text it met, which may be a secret. libyaml never does.
    if _Loader is yaml.SafeLoader:
        return re.sub(r"""\s*['"].*['"]""", "", phrase or "")
    return phrase or ""
