"""Who a host is: the folder of its ledger, and its addresses."""

from __future__ import annotations

import contextlib
import hashlib
import ipaddress
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class HostIdentity:
    folder: str
    # The address at which the SSH connection arrived.
    reached_at: str
    # Such as "10.0.0.5/24", without loopback.
    interfaces: list[str]


def identify() -> HostIdentity:
    connection = os.environ.get("SSH_CONNECTION", "").split()
    return HostIdentity(
        folder=str(Path.home() / ".sky-jupyter" / "hosts" / _folder_name()),
        reached_at=connection[2] if len(connection) == 4 else "127.0.0.1",
        interfaces=_interfaces(),
    )


def _folder_name() -> str:
    """Differs between hosts that share a home, even if they are clones or have one name."""
    name = re.sub(r"[^a-z0-9-]", "", socket.gethostname().lower().partition(".")[0])[:24]
    machine = b""
    with contextlib.suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    return f"{name}-{hashlib.sha256(machine).hexdigest()[:6]}"


def _interfaces() -> list[str]:
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        ipaddress.ip_interface(f"{each.address}/{each.netmask or 32}")
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in up and each.family == socket.AF_INET
    ]
    return [str(each) for each in found if not (each.is_loopback or each.is_link_local)]
