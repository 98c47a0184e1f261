"""Reads one secret's value from a file or a pipe."""

from __future__ import annotations

import os
from typing import BinaryIO

from sky_jupyter.errors import LimitExceeded, UsageError

MAX_SECRET_BYTES = 64 * 1024


def read_secret_file(path: str) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return read_secret_stream(file, path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def read_secret_stream(stream: BinaryIO, source: str) -> str:
    """Return the text, less the one newline that editors and `echo` add."""
    data = stream.read(MAX_SECRET_BYTES + 1)
    if len(data) > MAX_SECRET_BYTES:
        raise LimitExceeded(f"The secret in {source} is over {MAX_SECRET_BYTES // 1024} KiB.")
    text = data.decode("utf-8-sig", "replace")
    if "\0" in text or "\ufffd" in text:
        raise UsageError(
            f"The secret in {source} is not UTF-8 text, so it cannot be an environment variable.",
            fix="Store it encoded, for example as base64.",
        )
    return text.removesuffix("\n").removesuffix("\r")
