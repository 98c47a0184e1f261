"""What a client and an agent say about a shell or a copy. The broker only passes it on.

Each request is `POST /v1/KIND/ID/OPERATION/NUMBER`. The client chooses the id and numbers its
requests, and the agent keeps its last answer. So any request may be repeated, and a session
outlives a broken link or a restart of the broker.

    shells   open     an Opening          nothing
             input    bytes, none at EOF  DONE or PENDING
             output   nothing             frames with `fd` or `exit`, or none yet
             resize   a Size              nothing
             alive    nothing             nothing
             close    nothing             nothing
    copies   see CopySource and CopySink  DONE and the result, PENDING or START_OVER
"""

from __future__ import annotations

from dataclasses import dataclass, field

DONE = b"D"
# Ask again.
PENDING = b"P"
# The agent has restarted, or a file has changed. Followed by the cause.
START_OVER = b"S"

# The longest that the agent holds a request.
POLL_SECONDS = 5
# How long either side of a shell waits for a silent other.
PATIENCE_SECONDS = 45
STDOUT, STDERR = 1, 2
# Starts the names of the files that an unfinished copy has at its destination.
UNFINISHED_PREFIX = ".sky-jupyter-copy-"


@dataclass(frozen=True)
class Size:
    columns: int
    rows: int


@dataclass(frozen=True)
class Opening:
    # Without one, the shell reads its commands from its input.
    command: str | None = field(default=None, repr=False)
    # With one, it runs on a terminal.
    size: Size | None = None
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    in_workdir: bool = False
    # In place of a shell: the node's sftp-server, a TCP address, or a Unix socket.
    sftp: bool = False
    host: str | None = None
    port: int = 0
    socket_path: str | None = None
    patience_seconds: float = PATIENCE_SECONDS


@dataclass(frozen=True)
class Placing:
    """Where a copy goes."""

    destination: str
    # The source's name inside a destination that is a folder. Empty for its contents alone.
    name: str
    # The source as the user wrote it, by which an unfinished copy is recognised.
    source: str
