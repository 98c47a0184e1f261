"""Starts supervisors, and collects them when they exit."""

from __future__ import annotations

import asyncio
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from node_runtime.supervisor import protocol

# A module, unlike a script, is compiled only once. `-S` hides every package, so paths are given.
_BOOTSTRAP = (
    "import sys; sys.path += sys.argv[1:]; from node_runtime.supervisor.main import main; main()"
)


class Spawner:
    def __init__(self) -> None:
        self._argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP, *_import_paths()]
        self._children: list[subprocess.Popen[bytes]] = []
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._collect)

    def spawn(self, plan: protocol.Plan, folder: Path) -> None:
        # The plan holds secrets, so its file has no name. A pipe could block, or be cut short.
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(protocol.encode(plan))
            file.seek(0)
            child = subprocess.Popen(
                self._argv,
                stdin=file,
                pass_fds=(plan["events"], plan["control"]),
                env={**os.environ, protocol.STEP_MARKER: str(folder)},
                start_new_session=True,
            )
        self._children.append(child)

    def _collect(self) -> None:
        self._children = [child for child in self._children if child.poll() is None]


def _import_paths() -> list[str]:
    specs = map(importlib.util.find_spec, ("node_runtime", "psutil"))
    return [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
