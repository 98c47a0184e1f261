"""Reading a log by offset, while something else appends to it."""

from __future__ import annotations

import os
from pathlib import Path


def read_from(path: Path, offset: int, limit: int) -> bytes:
    """Return up to `limit` bytes. A log that does not exist yet is empty."""
    try:
        log = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        unread = min(os.fstat(log).st_size - offset, limit)
        return os.pread(log, unread, offset) if unread > 0 else b""
    finally:
        os.close(log)
