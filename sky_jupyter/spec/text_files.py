"""Reading a small text file, in whichever encoding an editor saved it."""

from __future__ import annotations

import codecs
import errno
import os

from sky_jupyter.errors import LimitExceeded, SkyError

from .limits import MAX_FILE_BYTES, MAX_OTHER_TOOLS_FILE_BYTES, MIB

StrPath = str | os.PathLike[str]

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_SAVE_AS_UTF8 = "Save the file as UTF-8."


def read_text(path: StrPath, error: type[SkyError], *, missing_ok: bool = False) -> str:
    """Return the file's text with plain newlines. Raises `error` or LimitExceeded."""
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        if missing_ok:
            return ""
        raise error(f"{name} does not exist.") from None
    except (OSError, ValueError) as cause:
        raise error(f"Cannot read {name}: {getattr(cause, 'strerror', cause)}.") from None
    check_size(len(data), name)
    return _plain_newlines(_decode(data, name, error))


def read_as_saved(path: StrPath) -> str:
    """Read another tool's file, in which a comment may be in any encoding. Raises OSError."""
    return as_saved(read_capped(path))


def read_capped(path: StrPath) -> bytes:
    """Read another tool's file. Raises OSError, also for one that is too large to be such."""
    with open(path, "rb") as file:
        data = file.read(MAX_OTHER_TOOLS_FILE_BYTES + 1)
    if len(data) > MAX_OTHER_TOOLS_FILE_BYTES:
        cause = f"It is larger than the limit of {MAX_OTHER_TOOLS_FILE_BYTES // MIB} MiB"
        raise OSError(errno.EFBIG, cause, os.fspath(path))
    return data


def as_saved(data: bytes) -> str:
    """Return the text with plain newlines, and U+FFFD for each byte that makes no character."""
    return _plain_newlines(data.decode(encoding_of(data), "replace").removeprefix("\ufeff"))


def encoding_of(data: bytes) -> str:
    return next((encoding for marks, encoding in _MARKS if data.startswith(marks)), "utf-8")


def check_size(size_bytes: int, source: str) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise LimitExceeded(
            f"{source} is larger than the limit of {MAX_FILE_BYTES // MIB} MiB.",
            fix="Keep long scripts and data in files of their own, and send those as the workdir.",
        )


def _plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, name: str, error: type[SkyError]) -> str:
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as cause:
        line = data[: cause.start].decode(encoding, "replace").count("\n") + 1
        problem = f"{name}, line {line}: this is not valid {encoding.upper()} text."
        raise error(problem, fix=_SAVE_AS_UTF8) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise error(
            f"{name}, line {line}: found a NUL byte, "
            "so this is a binary file, or UTF-16 with no byte order mark.",
            fix=_SAVE_AS_UTF8,
        )
    return text.removeprefix("\ufeff")
