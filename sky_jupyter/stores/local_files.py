"""Copying between folders of this machine, with the promises of any other transfer."""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from node_runtime.reach.messages import UNFINISHED_PREFIX
from sky_jupyter.errors import NotFound, StorageUnavailable, UsageError

from .contract import Transferred, Watcher

CHUNK_BYTES = 1 << 20


def is_file_within(path: Path, folder: Path) -> bool:
    """A link counts if it leads to a file inside the folder. No other may be followed."""
    return os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve())


def walk(folder: Path, above: str = "") -> Iterator[str]:
    """Yield the relative path of all but folders, without following links."""
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from walk(Path(entry.path), f"{above}{entry.name}/")
        elif not entry.name.startswith(UNFINISHED_PREFIX):
            yield above + entry.name


def check_upload(source: Path, key: str, only: Sequence[str] | None) -> None:
    if not source.is_dir() and not source.is_file():
        raise NotFound(f"There is no file or folder at {source}.")
    if source.is_file() and not key:
        raise UsageError(f"{source} is a file.", fix="Give it a name in the bucket.")
    for path in only or ():
        if not os.path.lexists(source / path):
            raise NotFound(f"There is no file at {source / path}.")


def check_download(url: str, is_folder: bool, target: Path) -> None:
    if target.exists() and target.is_dir() != is_folder:
        kinds = ("a folder", "a file") if is_folder else ("a file", "a folder")
        raise UsageError(
            f"{url} is {kinds[0]}, and {target} is {kinds[1]}.", fix="Copy it to another name."
        )


def copy_files(pairs: Sequence[tuple[Path, Path]], watcher: Watcher | None) -> Transferred:
    """Copy each source to its target, unless that has the same content."""
    watcher = watcher or Watcher()
    due = []
    for source, target in pairs:
        watcher.heed_stop()
        if not _is_same(source, target):
            due.append((source, target))
    total, done = sum(source.stat().st_size for source, _ in due), 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        watcher.report(done, max(done, total))

    for source, target in due:
        _copy(source, target, watcher, advance)
    return Transferred(len(due), done)


def _is_same(source: Path, target: Path) -> bool:
    if not target.is_file():
        return False
    ours, theirs = source.stat(), target.stat()
    if ours.st_size != theirs.st_size:
        return False
    return _digest(source) == _digest(target)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _copy(source: Path, target: Path, watcher: Watcher, advance: Callable[[int], None]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(UNFINISHED_PREFIX + secrets.token_hex(8))
    digest = hashlib.sha256()
    try:
        with source.open("rb") as reading, partial.open("xb") as writing:
            seen = os.fstat(reading.fileno())
            while chunk := reading.read(CHUNK_BYTES):
                watcher.heed_stop()
                writing.write(chunk)
                digest.update(chunk)
                advance(len(chunk))
            is_steady = os.fstat(reading.fileno()).st_mtime_ns == seen.st_mtime_ns
        if not is_steady or _digest(partial) != digest.digest():
            raise StorageUnavailable(f"{source} changed while it was copied.", fix="Try again.")
        partial.chmod(seen.st_mode & 0o777 | 0o600)
        os.utime(partial, ns=(seen.st_atime_ns, seen.st_mtime_ns))
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
