"""Bringing a bucket's objects to this machine, with the ones that rclone alone would mishandle."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from sky_jupyter.errors import NotFound

from . import local_files, names
from .contract import Transferred, Watcher
from .rclone_large import LargeObject
from .rclone_names import is_misread, spelled
from .rclone_process import COPYING

if TYPE_CHECKING:
    from .rclone_bucket import RcloneBucket

# From here on, starting a file over costs enough to keep an unfinished one.
LARGE_BYTES = 256 << 20


@dataclasses.dataclass
class Survey:
    """What one listing says of a folder. It keeps no name of an ordinary object."""

    is_empty: bool = True
    large: list[str] = dataclasses.field(default_factory=list)
    # With "//" in them. rclone passes over these without a word.
    unreachable: list[str] = dataclasses.field(default_factory=list)
    has_misread_names: bool = False


def survey(bucket: RcloneBucket, key: str) -> Survey:
    found = Survey()
    for each in bucket.listing(key, recursive=True):
        path, found.is_empty = _below(key, each.name), False
        if "" in path.split("/"):
            found.unreachable.append(path)
        elif is_misread(path):
            found.has_misread_names = True
        elif each.size_bytes >= LARGE_BYTES:
            found.large.append(path)
    return found


def download(bucket: RcloneBucket, key: str, target: Path, watcher: Watcher) -> Transferred:
    url, single = bucket.location.at(key).url, bucket.find_object(key)
    if single:
        local_files.check_download(url, False, target)
        if single.size_bytes >= LARGE_BYTES:
            return _with_large(bucket, {key: target}, Transferred(), watcher)
        copy = ("copyto", bucket.path(key), spelled(str(target)), *COPYING)
        return bucket.rclone().transfer(*copy, watcher=watcher)

    found = survey(bucket, key)
    if found.is_empty and key:
        raise NotFound(f"There is nothing at {url}.")
    local_files.check_download(url, True, target)
    paths = (_below(key, each.name) for each in bucket.listing(key, recursive=True))
    names.refuse_collisions(paths, target)
    target.mkdir(parents=True, exist_ok=True)

    rclone, flags = bucket.rclone(), [*COPYING]
    if found.has_misread_names:
        # The store is asked for the true keys, and on disk ".." is spelled with full-width dots.
        rclone, found.large = bucket.rclone({"encoding": "Raw"}), []
        flags.append("--local-encoding=Dot")
    if found.large:
        flags.append(f"--max-size={LARGE_BYTES - 1}B")
    if found.unreachable:
        flags.append("--exclude=/{{/.*}}")
    sent = rclone.transfer("copy", bucket.path(key), spelled(str(target)), *flags, watcher=watcher)
    sent = dataclasses.replace(sent, left_out=(*found.unreachable,))
    large = {names.joined(key, names.checked_key(path)): target / path for path in found.large}
    return _with_large(bucket, large, sent, watcher)


def _with_large(
    bucket: RcloneBucket, targets: dict[str, Path], sent: Transferred, watcher: Watcher
) -> Transferred:
    def report(count: int) -> None:
        watcher.report(done + count, total)
        watcher.heed_stop()

    due = []
    for key, target in targets.items():
        watcher.heed_stop()
        if not (each := LargeObject(bucket.rclone(), bucket.path(key), target)).is_here():
            due.append(each)
    done = fetched = sent.size_bytes
    total = done + sum(each.size_bytes for each in due)
    for each in due:
        fetched += each.fetch(report)
        done += each.size_bytes
    return Transferred(sent.files + len(due), fetched, sent.left_out)


def _below(key: str, name: str) -> str:
    return name[len(key) + 1 :] if key else name
