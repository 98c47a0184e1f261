"""Remembers this node's last setup, to tell whether the next one must run."""

from __future__ import annotations

import contextlib
import json

from node_runtime.layout import Layout
from node_runtime.steps.folder import StepFolder
from node_runtime.steps.step import SetupDecision
from node_runtime.supervisor.slots import read_slot
from node_runtime.wire import Setup


class SetupMemory:
    """One file: missing before any setup, empty while none has succeeded."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._path = layout.root / "last-setup.json"

    def decide(self, setup: Setup) -> SetupDecision:
        if cause := self._cause_to_run(setup):
            return SetupDecision(True, f"Running setup: {cause}.")
        return SetupDecision(False, "Skipped setup: nothing has changed since it last succeeded.")

    def clear(self) -> None:
        self._path.write_bytes(b"")

    def remember(self, setup: Setup, background: StepFolder | None) -> None:
        last = {"inputs": setup.inputs, "background": background and background.path.name}
        # With no room for this, the only harm is that setup runs again.
        with contextlib.suppress(OSError):
            self._path.write_text(json.dumps(last))

    def _cause_to_run(self, setup: Setup) -> str | None:
        if not self._path.exists():
            return "this is the first time on this node"
        try:
            last = json.loads(read_slot(self._path))
        except ValueError:
            return "the last one failed or was cut short"
        before, now = last["inputs"], setup.inputs
        if changed := [name for name in {**now, **before} if before.get(name) != now.get(name)]:
            return f"{_listed(changed)} changed"
        background = last["background"]
        if background and not StepFolder(self._layout.steps / background).is_supervised():
            return "the last one left background processes, which are now gone"
        return None


def _listed(names: list[str]) -> str:
    if len(names) > 5:
        names = [*names[:4], f"{len(names) - 4} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
