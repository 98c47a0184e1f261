"""Small files that take their room when first written, and are then overwritten in place.

So an outcome can be recorded on a full disk. A write of one page is never torn by a kill.
"""

import errno
import os

SLOT_BYTES = 4096


def write_slot(path: "str | os.PathLike[str]", data: bytes) -> None:
    """Write `data`, padded with spaces. Readers must ignore whatever follows it."""
    padded = data.ljust(SLOT_BYTES)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        if os.write(descriptor, padded) < len(padded):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(path))
    finally:
        os.close(descriptor)


def read_slot(path: "str | os.PathLike[str]") -> bytes:
    """Return nothing for a slot that is missing."""
    try:
        with open(path, "rb") as slot:
            return slot.read()
    except FileNotFoundError:
        return b""
