"""Joining this process's standard streams, and its terminal, to a shell on a node."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import sys
from collections.abc import Iterator

from node_runtime.reach.messages import STDERR, STDOUT, Opening, Size
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.shell import INPUT_BYTES, Shell
from sky_jupyter.errors import Unsupported


def attach(connection: Connection, cluster: str, rank: int, command: str | None, tty: bool) -> int:
    """Return the shell's exit code."""
    size = _size() if tty or (command is None and os.isatty(0)) else None
    variables = {"TERM": os.environ.get("TERM") or "xterm"} if size else {}
    shell = Shell(connection, cluster, rank, Opening(command, size, variables, in_workdir=True))
    # Leaving by an exception hangs the shell up and restores the terminal.
    for name in {"SIGHUP", "SIGTERM"} & set(dir(signal)):
        if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    with contextlib.closing(shell):
        shell.open()
        with _raw_terminal(shell) if size and os.isatty(0) else contextlib.nullcontext():
            return shell.run(read_input, write_output)


def read_input() -> bytes:
    while True:
        try:
            return os.read(0, INPUT_BYTES)
        except BlockingIOError:
            select.select([0], [], [])
        except OSError:
            return b""


def write_output(stream: int, data: bytes) -> None:
    # The node names the stream, and must not be able to name another of our descriptors.
    descriptor = STDERR if stream == STDERR else STDOUT
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def _size() -> Size:
    return Size(*(os.get_terminal_size(0) if os.isatty(0) else shutil.get_terminal_size()))


@contextlib.contextmanager
def _raw_terminal(shell: Shell) -> Iterator[None]:
    if sys.platform == "win32":
        raise Unsupported("An interactive shell needs WSL2 on Windows.", fix="Give a command.")
    import termios
    import tty

    before = termios.tcgetattr(0)
    signal.signal(signal.SIGWINCH, lambda *_: shell.resize(_size()))
    shell.resize(_size())
    try:
        # Not flushed, so that what was typed ahead reaches the shell.
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
