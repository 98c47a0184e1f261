"""What a node's `conda`, `uv` and `uvx` commands run."""

from __future__ import annotations

import signal
import sys

from node_runtime.environment.errors import EnvironmentUnavailable, explained
from node_runtime.environment.layout import Layout


def main(home: str, name: str, *arguments: str) -> None:
    # Python ignores these, and the program that it becomes would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        with explained(f"run {name}"):
            if name == "conda":
                from node_runtime.environment.tools import conda

                conda.run(Layout(home), list(arguments))
            else:
                from node_runtime.environment.tools import uv

                uv.run(Layout(home), name, list(arguments))
    except EnvironmentUnavailable as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
