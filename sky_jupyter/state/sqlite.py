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
_RESERVED_PAGES = 512


def open_engine(path: Path) -> Engine:
    path.touch(mode=0o600, exist_ok=True)
    # WAL needs shared memory, which network file systems do not keep coherent.
    journal = "PERSIST" if is_on_network(path) else "WAL"
    engine = create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        # The driver's own transactions leave schema changes out, so we begin them ourselves.
        connection.isolation_level = None
        connection.execute(f"PRAGMA journal_mode={journal}")
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        # Freed pages are then really written, which `reserve_pages` depends on.
        connection.execute("PRAGMA secure_delete=ON")
        connection.execute(f"PRAGMA wal_autocheckpoint={_RESERVED_PAGES // 2}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.connection.cursor().execute("BEGIN")

    return engine


def reserve_pages(engine: Engine) -> None:
    """Keep free pages in the file and its journal, so that writing goes on when the disk is full.

    SQLite shrinks neither. Without this, the `down` that would make room could not be recorded.
    """
    with engine.begin() as connection:
        free_pages = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        if free_pages >= _RESERVED_PAGES // 2 and connection.info.get("has_reserved"):
            return
        filler = f"SELECT randomblob({_RESERVED_PAGES} * page_size) FROM pragma_page_size"
        connection.exec_driver_sql(f"CREATE TABLE filler AS {filler}")
        connection.exec_driver_sql("DROP TABLE filler")
        connection.info["has_reserved"] = True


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
