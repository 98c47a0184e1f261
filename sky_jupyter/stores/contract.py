"""What every store offers. All methods block, and may be called from any thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from sky_jupyter.spec import Config
from sky_jupyter.spec.locations import Location
from sky_jupyter.storage_records import ObjectInfo


@dataclass(frozen=True)
class Access:
    """Whose credentials and settings a bucket is opened with."""

    environment: Mapping[str, str] = field(repr=False)
    config: Config
    # Where downloaded programs are kept.
    cache: Path
    # Where this owner's `folder://` buckets are. Only the broker has one.
    folders: Path | None = None


@dataclass(frozen=True)
class Watcher:
    """Follows a transfer. Setting `stop` ends it with `TransferStopped`."""

    # Gets the bytes done, and the bytes to do as far as they are known.
    progress: Callable[[int, int], None] | None = None
    stop: threading.Event | None = None

    def report(self, done_bytes: int, total_bytes: int) -> None:
        if self.progress:
            self.progress(done_bytes, total_bytes)

    def heed_stop(self) -> None:
        if self.stop and self.stop.is_set():
            raise TransferStopped


@dataclass(frozen=True)
class Transferred:
    """What was really sent. Files that were already there do not count."""

    files: int = 0
    size_bytes: int = 0
    # Tell the user of these: links that lead to no file inside the folder, such things as
    # sockets, and names that cannot be carried, as keys with "//" cannot.
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class NodeAccess:
    """What rclone on a node needs, as the options of one remote."""

    # The bucket and key, as that remote names them.
    path: str
    options: dict[str, str]
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


class TransferStopped(Exception):
    pass


class Bucket(Protocol):
    """Keys are relative to the bucket, and "" is all of it. A key names one object or a folder.

    Any method may raise BucketNotFound, StorageDenied or StorageUnavailable. A transfer skips
    what is already there, checks the rest by hash, deletes nothing, and never leaves a partial
    file under a final name. Running it again goes on where it stopped.
    """

    location: Location

    def probe(self) -> None:
        """Return, within seconds, if the bucket exists and can be listed."""

    def create(self) -> bool:
        """Return False if this account already had it. Raises BucketTaken."""

    def destroy(self) -> None:
        """Delete it with all that it holds. One that is already gone counts as success."""

    def stat(self, key: str) -> ObjectInfo | None: ...

    def objects(self, key: str = "", *, recursive: bool = False) -> Iterator[ObjectInfo]:
        """Yield what a folder holds. Only a listing that is not recursive has folders in it."""

    def read(self, key: str) -> Iterator[bytes]: ...

    def upload(
        self,
        source: Path,
        key: str,
        *,
        only: Sequence[str] | None = None,
        watcher: Watcher | None = None,
    ) -> Transferred:
        """Make `key` the file, or hold the folder's content: `only` these relative paths."""

    def download(self, key: str, target: Path, *, watcher: Watcher | None = None) -> Transferred:
        """Make `target` the object, or hold the folder's content. Raises NotFound."""

    def delete(self, keys: Iterable[str]) -> None:
        """Objects that are already gone count as success."""

    def for_node(self, *, with_credentials: bool) -> NodeAccess | None:
        """None where a node cannot reach it alone. Without credentials, it uses its own."""
