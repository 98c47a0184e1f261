"""The files of `--env-file` and `--secret-file`."""

from __future__ import annotations

import io
import os
import re

from sky_jupyter.errors import InvalidTask, LimitExceeded

from .limits import MAX_SPACES_IN_A_ROW
from .names import ENV_NAME_RULE, is_env_name
from .text_files import StrPath, read_text

_TOO_MANY_SPACES = re.compile(rf"(?<![^\S\n])[^\S\n]{{{MAX_SPACES_IN_A_ROW + 1}}}")


def read_env_file(path: StrPath) -> dict[str, str]:
    """Read `NAME=value` lines, with `$X` left as it is. An error never quotes the line."""
    from dotenv.parser import parse_stream

    content = read_text(path, InvalidTask)
    _check_spaces(content, path)
    values = {}
    for binding in parse_stream(io.StringIO(content)):
        if binding.key is None and not binding.error:
            continue
        # A binding begins at the blank lines before it.
        text = binding.original.string
        line = binding.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
        where = f"{os.fspath(path)}, line {line}"
        if binding.key is None or binding.value is None:
            raise InvalidTask(
                f"{where}: this is not a NAME=value line.",
                fix="Check for a missing '=' or an unclosed quote.",
            )
        if not is_env_name(binding.key):
            raise InvalidTask(f"{where}: the name before '=' is not valid.", fix=ENV_NAME_RULE)
        values[binding.key] = binding.value
    return values


def _check_spaces(content: str, path: StrPath) -> None:
    if found := _TOO_MANY_SPACES.search(content):
        line = content.count("\n", 0, found.start()) + 1
        raise LimitExceeded(
            f"{os.fspath(path)}, line {line}: more than the limit of {MAX_SPACES_IN_A_ROW} "
            "spaces in a row.",
            fix="Remove them, or pass that value with --env or --secret.",
        )
