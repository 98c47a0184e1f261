"""Where a path that a user wrote after `CLUSTER:` lies on the node."""

from __future__ import annotations

import json
import os
from pathlib import Path

from node_runtime.environment.layout import Layout as EnvironmentLayout
from node_runtime.environment.layout import read_file
from node_runtime.files.errors import TransferError
from node_runtime.layout import Layout
from node_runtime.wire import AgentConfig


def locate_on_node(config: AgentConfig, written: str, *, to_write: bool) -> str:
    """Return the place that a job would mean by it. A final slash is kept."""
    layout = Layout(config.home)
    first, _, rest = written.partition("/")
    if first.startswith("~") and first != "~":
        raise TransferError("Only the node's own home can be named. Start with '~/'.")
    joined = f"{layout.home}/{rest}" if first == "~" else layout.workdir / written
    path = Path(os.path.normpath(joined))
    if any(path.is_relative_to(mount) for mount in _mounts(layout.home)):
        path = layout.root / "root" / path.relative_to("/")
    elif to_write and path.is_relative_to(layout.root):
        raise TransferError(f"~/{layout.root.name} is the runtime's own folder. Choose another.")
    elif to_write and config.shared_host and not path.is_relative_to(layout.home):
        raise TransferError(
            f"{str(path)!r} is outside the node's home and its file mounts, on a host that others "
            "use too. Choose a place under '~/'."
        )
    is_folder = written.rpartition("/")[2] in ("", ".") or path == layout.workdir
    return f"{path}/" if is_folder else str(path)


def _mounts(home: Path) -> list[str]:
    return list(json.loads(read_file(EnvironmentLayout(home).mounts) or "[]"))
