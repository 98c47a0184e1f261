"""Making a `Storage`'s bucket and filling it, with no task and no machine."""

from __future__ import annotations

import os

from node_runtime.wire import from_json
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.copying import Copied, Progress, copy
from sky_jupyter.client.ignore import IgnoreRules
from sky_jupyter.client.settings import read_config
from sky_jupyter.errors import UsageError
from sky_jupyter.spec import Config, Storage
from sky_jupyter.spec.storage_rules import check_storage
from sky_jupyter.storage_records import StorageInfo


def create_storage(
    connection: Connection,
    storage: Storage,
    *,
    config: Config | None = None,
    progress: Progress | None = None,
) -> tuple[StorageInfo, list[Copied]]:
    if not isinstance(storage, Storage):
        raise UsageError(
            f"storage_create takes a Storage, not a {type(storage).__name__}.",
            fix="Make one with Storage(name=..., source=...).",
        )
    if not storage.persistent:
        raise UsageError(
            "persistent=False ties a bucket to a cluster, and there is none here.",
            fix="Leave it out, or mount the Storage in a task.",
        )
    check_storage(storage)
    if storage.name is None:
        raise UsageError("A bucket that is given by its URL exists already, and needs no creating.")
    sources = _local_sources(storage)
    body = {
        "name": storage.name,
        "store": storage.store and storage.store.value,
        "config": read_config(connection.home, config).to_json(),
        "environment": connection.callers_environment(),
    }
    info = from_json(StorageInfo, connection.send("POST", "/storage", body))
    home = os.path.realpath(connection.home.path)
    return info, [
        copy(
            connection,
            source,
            info.url,
            progress=progress,
            config=config,
            select=IgnoreRules(os.path.realpath(source), home).select,
        )
        for source in sources
    ]


def _local_sources(storage: Storage) -> list[str]:
    """As `cp` takes them: one folder gives its contents, and a list gives each by its name."""
    if isinstance(storage.source, list):
        return [_existing(each) for each in storage.source]
    if storage.source is None:
        return []
    if not os.path.isdir(path := _existing(storage.source)):
        raise UsageError(f"The source {storage.source!r} is a file.", fix="Put it in a list.")
    return [f"{path}/."]


def _existing(written: str) -> str:
    if not os.path.exists(path := os.path.abspath(os.path.expanduser(written))):
        raise UsageError(f"The source {written!r} does not exist: there is nothing at {path}.")
    return path
