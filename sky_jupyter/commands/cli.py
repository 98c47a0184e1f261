"""`jupyter sky`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from sky_jupyter.commands.dispatch import dispatch
from sky_jupyter.commands.terminal import Terminal
from sky_jupyter.commands.words import Line
from sky_jupyter.errors import SkyError

# What a shell reports for a process that SIGINT or SIGPIPE ended.
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    # httpx would load its own command line, with click and rich: an eighth of a short command.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    terminal = Terminal()
    try:
        return _run(terminal, sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        return EXIT_PIPE_CLOSED
    finally:
        _settle_output()


def _run(terminal: Terminal, argv: Sequence[str]) -> int:
    try:
        dispatch(terminal, Line.from_argv(argv))
    except BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("SKY_JUPYTER_DEBUG"):
            raise
        known = _explain(error)
        terminal.say(f"Error: {known.describe(terminal.prefix)}")
        return known.exit_code
    return terminal.exit_code


def _explain(error: Exception) -> SkyError:
    if isinstance(error, SkyError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return SkyError(f"{error.strerror}: {error.filename}" if error.filename else error.strerror)
    return SkyError(
        f"sky-jupyter met a fault of its own ({type(error).__name__}: {error}).",
        fix="Set SKY_JUPYTER_DEBUG=1 to see where.",
    )


def _settle_output() -> None:
    # Python flushes again at exit, and would complain of a closed pipe or a full disk.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


if __name__ == "__main__":
    sys.exit(main())
