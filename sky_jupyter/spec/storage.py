"""Buckets that a task mounts or copies."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from . import readers
from .places import Place, suggest
from .plain import to_plain, without_none
from .text_files import StrPath
from .variables import Concealed, restore_templates

_AZURE_URL = r"https://[^/]+\.blob\.core\.windows\.net/[^/]"


class StorageMode(Enum):
    MOUNT = "MOUNT"
    COPY = "COPY"
    MOUNT_CACHED = "MOUNT_CACHED"


class StoreType(Enum):
    S3 = "s3"
    GCS = "gcs"
    AZURE = "azure"
    R2 = "r2"
    IBM = "ibm"
    OCI = "oci"
    NEBIUS = "nebius"
    COREWEAVE = "coreweave"
    VASTDATA = "vastdata"
    HF = "hf"
    VOLUME = "volume"
    # In the broker's home. It needs no account.
    FOLDER = "folder"


STORE_OF_SCHEME = {
    "s3": StoreType.S3,
    "gs": StoreType.GCS,
    "r2": StoreType.R2,
    "cos": StoreType.IBM,
    "oci": StoreType.OCI,
    "nebius": StoreType.NEBIUS,
    "cw": StoreType.COREWEAVE,
    "vastdata": StoreType.VASTDATA,
    "hf": StoreType.HF,
    "folder": StoreType.FOLDER,
}


def url_scheme(path: str) -> str | None:
    match = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", path)
    return match[1] if match else None


def read_source(value: Any, at: Place) -> str:
    """Read a local path or a bucket's URL."""
    source = readers.word(value, at)
    scheme = url_scheme(source)
    if scheme is None or re.match(_AZURE_URL, source):
        return source
    if scheme in STORE_OF_SCHEME:
        if not source.removeprefix(f"{scheme}://").strip("/"):
            raise at.error("names no bucket.")
        return source
    # The URL is not shown: it may carry a password or a signature.
    if scheme in ("http", "https") or isinstance(source, Concealed):
        fix = "Download other URLs in setup."
    else:
        fix = suggest(f"{scheme}://", (f"{known}://" for known in STORE_OF_SCHEME))
    raise at.error("is a URL, but not that of a bucket.", fix)


def _read_sources(value: Any, at: Place) -> Any:
    return (readers.list_of(readers.word) if isinstance(value, list) else read_source)(value, at)


def _read_bucket_name(value: Any, at: Place) -> str:
    name = readers.word(value, at)
    if url_scheme(name):
        raise at.error("must be a bucket's name, not a URL.", "Give the URL as source instead.")
    return name


_RCLONE_SIZES_AND_TIMES = (
    *("buffer_size", "vfs_cache_max_size", "vfs_cache_max_age", "vfs_read_ahead"),
    *("vfs_read_chunk_size", "vfs_write_back"),
)
_read_tuning = readers.fields(
    {
        "mount": readers.fields({"read_only": readers.boolean}),
        "mount_cached": readers.fields(
            {
                "transfers": readers.integer(1),
                "vfs_read_chunk_streams": readers.integer(0),
                "read_only": readers.boolean,
                **dict.fromkeys(_RCLONE_SIZES_AND_TIMES, readers.word),
            }
        ),
        "disk_size": readers.integer(1),
        **dict.fromkeys(("disk_tier", "storage_type", "attach_mode"), readers.word),
    }
)
read_storage_fields = readers.fields(
    {
        "name": _read_bucket_name,
        "source": _read_sources,
        "store": readers.choice(*(store.value for store in StoreType)),
        "mode": readers.choice(*(mode.value for mode in StorageMode)),
        "persistent": readers.boolean,
        "type": readers.choice(
            "MODEL_CHECKPOINT_RO", "MODEL_CHECKPOINT_RW", "DATASET_RO", "DATASET_RW"
        ),
        "config": _read_tuning,
    }
)


@dataclass(frozen=True, init=False)
class Storage:
    """A bucket. Whether its name, source and mode go together is for the launch to judge."""

    name: str | None
    source: str | list[str] | None
    store: StoreType | None
    persistent: bool
    mode: StorageMode
    type: str | None
    config: dict[str, Any]
    _written: dict[str, Any] = field(repr=False, compare=False)

    def __init__(
        self,
        name: str | None = None,
        source: StrPath | Sequence[StrPath] | None = None,
        stores: Sequence[StoreType | str] | None = None,
        persistent: bool | None = None,
        mode: StorageMode | str | None = None,
        *,
        store: StoreType | str | None = None,
        type: str | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        at = Place() / "storage"
        if stores and (store or len(stores) > 1):
            raise (at / "stores").error("can name only one store.")
        given = without_none(
            name=name,
            source=source,
            store=stores[0] if stores else store,
            persistent=persistent,
            mode=mode,
            type=type,
            config=config,
        )
        self._assign(to_plain(given, at), at)

    @classmethod
    def _read(cls, value: Any, at: Place) -> Storage:
        storage = cls.__new__(cls)
        storage._assign(value, at)
        return storage

    def _assign(self, value: Any, at: Place) -> None:
        written = read_storage_fields(value, at)
        vars(self).update(
            name=written.get("name"),
            source=written.get("source"),
            store=StoreType(written["store"]) if "store" in written else None,
            persistent=written.get("persistent", True),
            mode=StorageMode(written.get("mode", "MOUNT")),
            type=written.get("type"),
            config=written.get("config", {}),
            _written=written,
        )

    def to_yaml_config(self) -> dict[str, Any]:
        return dict(restore_templates(self._written))
