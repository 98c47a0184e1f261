"""The error of this package."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class EnvironmentUnavailable(Exception):
    """The node cannot give a job what it needs. The message names the cause and the fix."""


@contextlib.contextmanager
def explained(action: str) -> Iterator[None]:
    """Report an `OSError` as a failure to do `action`. It stays as the cause."""
    try:
        yield
    except OSError as error:
        raise EnvironmentUnavailable(f"Could not {action}: {error}.") from error
