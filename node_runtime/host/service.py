"""Answer calls on this package, one JSON line each way, so that a call costs one round trip.

A request is {"id", "call", "folder", "args"}. Its answer is {"id", "result"} or {"id", "error"}.
Calls overlap, since deleting one node must not hold up listing another.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from node_runtime.host import nodes
from node_runtime.host.errors import Fault, HostError
from node_runtime.host.gpus import GpuQuery
from node_runtime.host.identity import identify
from node_runtime.host.inventory import Inventory, take_inventory
from node_runtime.wire import from_json, to_json


def _inventory(folder: str, with_gpus: bool) -> Inventory:
    # WSL keeps nvidia-smi where only a login shell's PATH leads.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/lib/wsl/lib"])
    return take_inventory(folder, GpuQuery.of({**os.environ, "PATH": path}) if with_gpus else None)


_CALLS: dict[str, Callable[..., object]] = {
    "inventory": _inventory,
    "create": lambda folder, order: nodes.create_nodes(folder, from_json(nodes.NodeOrder, order)),
    "try": lambda folder, order: nodes.try_order(folder, from_json(nodes.NodeOrder, order)),
    "list": nodes.list_nodes,
    "list_known": nodes.list_known_nodes,
    "existing": nodes.existing_node,
    "stop": nodes.stop_nodes,
    "start": nodes.start_nodes,
    "terminate": nodes.terminate_nodes,
    "open_ports": nodes.open_ports,
}
_writing = threading.Lock()


def serve() -> None:
    """Begin with the host's identity. Calls under way are finished even if the caller goes."""
    _send(identify())
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            threading.Thread(target=_answer, args=(json.loads(line),)).start()


def _answer(request: dict[str, Any]) -> None:
    answer: dict[str, object]
    try:
        answer = {"result": _CALLS[request["call"]](request["folder"], *request["args"])}
    except HostError as error:
        answer = {"error": {"fault": error.fault, "message": str(error), "fix": error.fix}}
    except Exception as error:
        message = f"The runtime failed with {error!r}."
        answer = {"error": {"fault": Fault.UNKNOWN_OUTCOME, "message": message, "fix": None}}
    _send({"id": request["id"], **answer})


def _send(message: object) -> None:
    with _writing, contextlib.suppress(BrokenPipeError):
        print(json.dumps(message, default=to_json), flush=True)
