"""The files of `--env-file` and `--secret-file`."""

from __future__ import annotations

import io
import os
import re

from sky_jupyter.errors import InvalidTask

from .names import ENV_NAME_RULE, is_env_name
from .text_files import StrPath, read_text

# In an unquoted value, python-dotenv takes time by the square of such a run's length. So it gets
# a copy without them, and a value that had one is read again from its own lines.
_MANY_SPACES = re.compile(r"[^\S\r\n]{64,}")


def read_env_file(path: StrPath) -> dict[str, str]:
    """Read `NAME=value` lines, with `$X` left as it is. An error never quotes the line."""
    from dotenv.parser import parse_stream

    content = read_text(path, InvalidTask)
    values, unread = {}, _lines(content)
    for binding in parse_stream(io.StringIO(_MANY_SPACES.sub(" ", content))):
        text = binding.original.string
        written = "".join(unread.readline() for _ in _lines(text))
        if binding.key is None and not binding.error:
            continue
        # A binding begins at the blank lines before it.
        line = binding.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
        where = f"{os.fspath(path)}, line {line}"
        if binding.key is None or binding.value is None:
            raise InvalidTask(
                f"{where}: this is not a NAME=value line.",
                fix="Check for a missing '=' or an unclosed quote.",
            )
        if not is_env_name(binding.key):
            raise InvalidTask(f"{where}: the name before '=' is not valid.", fix=ENV_NAME_RULE)
        is_shortened = binding.value and written != text
        values[binding.key] = _value_in(written) if is_shortened else binding.value
    return values


def _value_in(written: str) -> str:
    """For an assignment whose value is not empty."""
    from dotenv.parser import parse_stream

    rest = written.partition("=")[2].lstrip()
    if rest.startswith(("'", '"')):
        return next(parse_stream(io.StringIO(written))).value or ""
    return re.split(r"\s#", rest, maxsplit=1)[0].rstrip()


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")
