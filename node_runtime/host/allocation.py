"""Decide which GPUs and ports a node gets. Nothing here is saved."""

from __future__ import annotations

import contextlib
import errno
import random
import socket
from collections.abc import Iterable, Sequence

import psutil

from node_runtime.host.errors import Fault, HostError
from node_runtime.host.ledger import HostNode
from node_runtime.host.processes import node_processes

# Below the ports that Linux and macOS hand to outgoing connections, which could take a task's.
_TASK_PORTS = range(20_000, 30_000)
_OTHER_PORT = "Choose another port, or leave `ports` out and listen on $SKY_JUPYTER_PORT."


def allocate(node: HostNode, nodes: Sequence[HostNode]) -> None:
    """Give `node` what it needs beside the active `nodes`: what it had before, where possible."""
    others = [other for other in nodes if other.is_active and other.id != node.id]
    node.gpus = _choose_gpus(node, others)
    check_ports(node, node.ports, nodes)
    # The fixed ports of stopped clusters are avoided too, so that those can start again.
    taken = {port for each in (node, *nodes) for port in each.ports}
    node.task_port = _choose_task_port(node, taken | {other.task_port for other in others})


def check_ports(node: HostNode, ports: Iterable[int], nodes: Sequence[HostNode]) -> None:
    """Raise unless each port is free, or in the hands of the node's own cluster."""
    holders = {
        port: other
        for other in nodes
        if other.is_active and other.token != node.token
        for port in (*other.ports, other.task_port)
    }
    for port in ports:
        if holder := holders.get(port):
            message = f"Port {port} is held by {holder.cluster}."
            raise HostError(Fault.CAPACITY, message, fix=f"Stop that cluster. Or: {_OTHER_PORT}")
        if not _is_free(port):
            _refuse_unless_ours(port, [each.id for each in nodes if each.token == node.token])


def _choose_gpus(node: HostNode, others: Sequence[HostNode]) -> list[int]:
    holders = {gpu: other for other in others for gpu in other.gpus if gpu in node.gpu_choices}
    free = [gpu for gpu in dict.fromkeys(node.gpus + node.gpu_choices) if gpu not in holders]
    if len(free) >= node.gpu_count:
        return sorted(free[: node.gpu_count])
    held = (f"GPU {gpu} is held by {holders[gpu].cluster}." for gpu in sorted(holders))
    shortage = f"A node needs {node.gpu_count} of the GPUs that fit, and finds {len(free)} free."
    raise HostError(
        Fault.CAPACITY,
        " ".join([shortage, *held]),
        fix="Stop a cluster that holds one, or run the task on that cluster with `exec`.",
    )


def _choose_task_port(node: HostNode, taken: set[int | None]) -> int:
    # From a random start, because other accounts on the host keep ledgers of their own.
    start = random.SystemRandom().randrange(len(_TASK_PORTS))
    for port in (node.task_port, *_TASK_PORTS[start:], *_TASK_PORTS[:start]):
        if port is not None and port not in taken and _is_free(port):
            return port
    raise HostError(Fault.CAPACITY, f"No port from {_TASK_PORTS[0]} to {_TASK_PORTS[-1]} is free.")


def _is_free(port: int) -> bool:
    # macOS lets a wildcard share a port with a listener on one address, so both are tried.
    for address in ("0.0.0.0", "127.0.0.1", "::", "::1"):
        try:
            with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
                # Connections that are only winding down do not count.
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
            if error.errno == errno.EACCES and address == "0.0.0.0":
                message = f"This account may not listen on port {port}."
                raise HostError(Fault.INVALID, message, fix=_OTHER_PORT) from error
    return True


def _refuse_unless_ours(port: int, node_ids: Sequence[str]) -> None:
    if any(_listens(process, port) for process in node_processes(node_ids)):
        return
    holder = "another program"
    for process in psutil.process_iter():
        if _listens(process, port):
            with contextlib.suppress(psutil.Error):
                holder = f"{process.name()} (pid {process.pid})"
            break
    raise HostError(Fault.CAPACITY, f"Port {port} is in use by {holder}.", fix=_OTHER_PORT)


def _listens(process: psutil.Process, port: int) -> bool:
    try:
        connections = process.net_connections("tcp")
    except psutil.Error:
        return False
    return any(
        each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,) for each in connections
    )
