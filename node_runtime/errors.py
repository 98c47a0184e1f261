"""How a request to an agent fails."""

from __future__ import annotations

import errno

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


class AgentError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class AgentUnreachable(AgentError):
    """No answer came, so the request may or may not have taken effect. Repeating it is safe."""


class AgentRefused(AgentError):
    """The agent said no. `status` is HTTP's: 409 for a job that cannot fit, 507 for a full disk."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
