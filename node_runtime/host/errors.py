"""The error of this package."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from node_runtime.errors import DISK_FULL_ERRNOS


class Fault(str, enum.Enum):
    """The values are those of a provider's error kinds."""

    CAPACITY = "capacity"
    INVALID = "invalid"
    UNKNOWN_OUTCOME = "unknown_outcome"


class HostError(Exception):
    def __init__(self, fault: Fault, message: str, *, fix: str | None = None) -> None:
        super().__init__(message)
        self.fault = fault
        self.fix = fix


def is_disk_full(error: OSError) -> bool:
    return error.errno in DISK_FULL_ERRNOS


@contextlib.contextmanager
def explained(action: str, fault: Fault = Fault.UNKNOWN_OUTCOME) -> Iterator[None]:
    """Report an `OSError` as a failure to do `action`."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            message = f"Could not {action}: the disk is full."
            raise HostError(
                Fault.CAPACITY, message, fix="Free some space and try again."
            ) from error
        raise HostError(fault, f"Could not {action}: {error}.") from error
