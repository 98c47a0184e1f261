"""Opening SQLite so that it survives a power cut and a network file system."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import URL, Connection, Engine, create_engine, event

_NETWORK_TYPES = (
    *("nfs", "cifs", "smb", "afs", "afp", "lustre", "gpfs", "beegfs", "ceph", "gluster"),
    *("panfs", "weka", "9p", "fuse", "virtiofs"),
)


def open_engine(path: Path) -> Engine:
    path.touch(mode=0o600, exist_ok=True)
    # WAL needs shared memory, which network file systems do not keep coherent.
    journal = "TRUNCATE" if is_on_network(path) else "WAL"
    engine = create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        # The driver's own transactions leave schema changes out, so we begin them ourselves.
        connection.isolation_level = None
        connection.execute(f"PRAGMA journal_mode={journal}")
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.connection.cursor().execute("BEGIN")

    return engine


def is_on_network(path: Path) -> bool:
    real = path.resolve()
    holders = [
        each for each in psutil.disk_partitions(True) if real.is_relative_to(each.mountpoint)
    ]
    nearest = max(reversed(holders), key=lambda each: len(each.mountpoint), default=None)
    return nearest is not None and nearest.fstype.lower().startswith(_NETWORK_TYPES)


def is_disk_full(error: BaseException | None) -> bool:
    """A quota, or no room to grow the WAL's index, is reported as a failed write."""
    return isinstance(error, sqlite3.Error) and getattr(error, "sqlite_errorname", "") in (
        "SQLITE_FULL",
        "SQLITE_IOERR_WRITE",
        "SQLITE_IOERR_SHMSIZE",
    )
