"""Building a tree from disk, and reading its chunks back."""

from __future__ import annotations

import errno
import hashlib
import os
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from stat import S_IFDIR, S_IFREG, S_ISDIR, S_ISLNK, S_ISREG

from node_runtime.files.errors import ChunkUnavailable
from node_runtime.files.snapshot import UNTRUSTED, Snapshot, settled_stamp, stamp_of
from node_runtime.files.tree import CHUNK_BYTES, LINK_MODE, PERMISSIONS, ROOT, Entry, Tree, locate

# A path, and its mode, size and stamp.
Found = tuple[str, int, int, int]
# Given a folder's path in the tree and its children, returns the children not to skip.
Select = Callable[[str, list[os.DirEntry[str]]], Iterable[os.DirEntry[str]]]

# A file may have become a FIFO or a symlink since it was listed.
_READ_FLAGS = os.O_RDONLY | sum(
    getattr(os, flag, 0) for flag in ("O_NONBLOCK", "O_NOFOLLOW", "O_BINARY")
)
_VANISHED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class FileChanged(ChunkUnavailable):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path!r} changed while it was being read.")
        self.path = path


def walk(root: str, select: Select | None = None) -> Iterator[Found]:
    """List a folder or a file without reading any content. Symlinks in it are not followed."""
    status = os.stat(root)
    yield ROOT, status.st_mode, status.st_size, stamp_of(status)
    folders = [ROOT] if S_ISDIR(status.st_mode) else []
    while folders:
        folder = folders.pop()
        prefix = f"{folder}/" if folder else ""
        children = _list_children(locate(root, folder))
        for child in select(folder, children) if select else children:
            try:
                # On Windows, `child.stat` leaves out part of what `fstat` reports.
                status = os.lstat(child.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            mode = status.st_mode
            if S_ISDIR(mode):
                folders.append(prefix + child.name)
            elif not S_ISREG(mode) and not S_ISLNK(mode):
                continue
            yield prefix + child.name, mode, status.st_size, stamp_of(status)


def scan(root: str, found: Iterable[Found], previous: Snapshot | None = None) -> Snapshot:
    """Describe what `walk` found. Returns `previous` itself if it is still true.

    Only files whose stamp differs from the one in `previous` are read.
    """
    old_entries, old_stamps = (previous.tree.entries, previous.stamps) if previous else ({}, {})
    entries, stamps = {}, {}
    for path, mode, _, stamp in found:
        if old_stamps.get(path) == stamp:
            entries[path], stamps[path] = old_entries[path], stamp
            continue
        try:
            entries[path], stamp = describe(locate(root, path), mode)
        except FileChanged:
            if path == ROOT:
                raise
            continue
        if stamp != UNTRUSTED:
            stamps[path] = stamp
    if previous and entries == old_entries:
        return previous if stamps == old_stamps else Snapshot(previous.tree, stamps)
    return Snapshot(Tree(entries), stamps)


def describe(location: str, mode: int) -> tuple[Entry, int]:
    """Return an entry and its stamp. Raises FileChanged if it is no longer of that kind."""
    if S_ISDIR(mode):
        # We read it as its group or as anyone, but on the node it is read as its owner.
        return Entry(S_IFDIR | mode & PERMISSIONS | 0o500, 0, b""), UNTRUSTED
    try:
        if S_ISLNK(mode):
            target = os.fsencode(os.readlink(location))
            return Entry(LINK_MODE, len(target), target), UNTRUSTED
        return _hash_file(location)
    except OSError as error:
        if error.errno in (*_VANISHED, errno.EINVAL):
            raise FileChanged(location) from error
        error.filename = location
        raise


def find_chunks(
    root: str, entries: Mapping[str, Entry], digests: Container[bytes]
) -> dict[bytes, tuple[str, bytes, int, int]]:
    """Return the arguments of `read_chunk` for those of the digests that these files hold."""
    return {
        chunk[0]: (locate(root, path), *chunk)
        for path, entry in entries.items()
        if entry.size > CHUNK_BYTES or entry.content in digests
        for chunk in entry.chunks()
        if chunk[0] in digests
    }


def read_chunk(location: str, digest: bytes, offset: int, size: int) -> bytes:
    """Raises FileChanged unless the file still holds that content."""
    try:
        descriptor = os.open(location, _READ_FLAGS)
        try:
            if offset:
                os.lseek(descriptor, offset, os.SEEK_SET)
            data = _read_fully(descriptor, size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise FileChanged(location) from error
    if hashlib.sha256(data).digest() != digest:
        raise FileChanged(location)
    return data


def _list_children(location: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(location) as children:
            return list(children)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _hash_file(location: str) -> tuple[Entry, int]:
    descriptor = os.open(location, _READ_FLAGS)
    try:
        now_ns, status = time.time_ns(), os.fstat(descriptor)
        if not S_ISREG(status.st_mode):
            raise FileChanged(location)
        digests, size = [], 0
        # Stopping at the size first seen gives a true prefix of a log that keeps growing.
        while size < status.st_size:
            data = _read_fully(descriptor, min(CHUNK_BYTES, status.st_size - size))
            if data:
                digests.append(hashlib.sha256(data).digest())
                size += len(data)
            if len(data) < CHUNK_BYTES:
                break
    finally:
        os.close(descriptor)
    entry = Entry(S_IFREG | status.st_mode & PERMISSIONS | 0o400, size, b"".join(digests))
    return entry, settled_stamp(status, now_ns)


def _read_fully(descriptor: int, size: int) -> bytes:
    data = os.read(descriptor, size)
    while len(data) < size and (more := os.read(descriptor, size - len(data))):
        data += more
    return data
