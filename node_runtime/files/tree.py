"""The manifest of one folder or one file, and its encoding."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import struct
import zlib
from collections.abc import Iterator, Mapping
from stat import S_IFDIR, S_IFLNK, S_IFREG, S_ISDIR, S_ISLNK, S_ISREG
from typing import NamedTuple

from node_runtime.files.compression import inflate
from node_runtime.files.errors import TransferError

CHUNK_BYTES = 1 << 20
DIGEST_BYTES = 32
PERMISSIONS = 0o777
LINK_MODE = S_IFLNK | PERMISSIONS
MAX_LISTING_BYTES = 256 << 20
# The path of the folder or file that a tree describes. Other paths are relative to it.
ROOT = ""

# The format's name, the number of entries, and the length of the compressed listing.
_HEAD = struct.Struct("!4sII")
_FORMAT = b"sjt1"
_TREE_ID = re.compile("[0-9a-f]{64}")


class Entry(NamedTuple):
    # The kind and the permissions, as in `st_mode`.
    mode: int
    size: int
    # A file's chunk digests end to end, or a link's target.
    content: bytes

    def chunks(self) -> Iterator[tuple[bytes, int, int]]:
        """Yield the digest, offset and size of each chunk of a file."""
        if S_ISREG(self.mode):
            for start in range(0, len(self.content), DIGEST_BYTES):
                offset = start // DIGEST_BYTES * CHUNK_BYTES
                digest = self.content[start : start + DIGEST_BYTES]
                yield digest, offset, min(CHUNK_BYTES, self.size - offset)


_REMOVED = Entry(0, 0, b"")


class Tree:
    """Entries by path, each folder before what it holds. Equal content has an equal `id`."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self.entries = {path: entries[path] for path in sorted(entries)}

    @functools.cached_property
    def id(self) -> str:
        listing, contents = self._columns
        return hashlib.sha256(hashlib.sha256(listing).digest() + contents).hexdigest()

    @property
    def is_folder(self) -> bool:
        return S_ISDIR(self.entries[ROOT].mode)

    @functools.cached_property
    def size_bytes(self) -> int:
        return sum(size for mode, size, _ in self.entries.values() if S_ISREG(mode))

    @functools.cached_property
    def file_count(self) -> int:
        """Files and symlinks."""
        return sum(not S_ISDIR(entry.mode) for entry in self.entries.values())

    @functools.cached_property
    def chunk_sizes(self) -> dict[bytes, int]:
        """The size of each distinct chunk by its digest, in the order of the files."""
        sizes: dict[bytes, int] = {}
        for entry in self.entries.values():
            mode, size, content = entry
            if size > CHUNK_BYTES:
                sizes.update((digest, length) for digest, _, length in entry.chunks())
            elif size and mode != LINK_MODE:
                sizes[content] = size
        return sizes

    def encode(self) -> bytes:
        return self._encoded

    @classmethod
    def decode(cls, manifest: bytes) -> Tree:
        """Raises TransferError for anything but a tree that stays inside its own root."""
        listing, contents, count = _unwrap(manifest)
        tree = cls({})
        tree.entries = _read_entries(listing, contents, count)
        _validate(tree.entries)
        tree._columns, tree._encoded = (listing, contents), manifest
        return tree

    def encode_changes(self, base: Tree) -> bytes:
        """Return what `base.with_changes` needs to rebuild this tree."""
        old = base.entries
        changes = {path: entry for path, entry in self.entries.items() if old.get(path) != entry}
        changes.update(dict.fromkeys(old.keys() - self.entries.keys(), _REMOVED))
        return Tree(changes).encode()

    def with_changes(self, changes: bytes) -> Tree:
        merged = self.entries | _read_entries(*_unwrap(changes))
        tree = Tree({path: entry for path, entry in merged.items() if entry.mode})
        _validate(tree.entries)
        return tree

    @functools.cached_property
    def _columns(self) -> tuple[bytes, bytes]:
        # Columns pack and compress far faster than rows, and digests do not compress at all.
        count = len(self.entries)
        modes, sizes, contents = zip(*self.entries.values(), strict=True) if count else ((),) * 3
        numbers = struct.pack(f"!{count}H{count}Q", *modes, *sizes)
        return numbers + os.fsencode("\0".join(self.entries)), b"".join(contents)

    @functools.cached_property
    def _encoded(self) -> bytes:
        listing, contents = self._columns
        packed = zlib.compress(listing, 1)
        return _HEAD.pack(_FORMAT, len(self.entries), len(packed)) + packed + contents


def check_tree_id(tree_id: object) -> str:
    """Return an id from outside, once it is safe as a file name."""
    if not isinstance(tree_id, str) or not _TREE_ID.fullmatch(tree_id):
        raise TransferError(f"{str(tree_id)[:80]!r} is not the id of a tree of files.")
    return tree_id


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def locate(root: str, path: str) -> str:
    """Return where an entry is on disk."""
    return f"{root}/{path}" if path else root


def _damaged(cause: str) -> TransferError:
    return TransferError(f"The list of files is damaged: {cause}.")


def _unwrap(manifest: bytes) -> tuple[bytes, bytes, int]:
    if len(manifest) < _HEAD.size or not manifest.startswith(_FORMAT):
        raise _damaged("its format is unknown")
    _, count, packed_size = _HEAD.unpack_from(manifest)
    end = _HEAD.size + packed_size
    listing = inflate(manifest[_HEAD.size : end], MAX_LISTING_BYTES, "list of files")
    return listing, manifest[end:], count


def _read_entries(listing: bytes, contents: bytes, count: int) -> dict[str, Entry]:
    numbers_end = count * struct.calcsize("!HQ")
    if len(listing) < numbers_end or listing.count(0, numbers_end) != max(count - 1, 0):
        raise _damaged("a name is missing or holds a NUL")
    numbers = struct.unpack_from(f"!{count}H{count}Q", listing)
    paths = os.fsdecode(listing[numbers_end:]).split("\0") if count else []
    entries = {}
    start = 0
    for path, mode, size in zip(paths, numbers[:count], numbers[count:], strict=True):
        end = start + (size if mode == LINK_MODE else -(-size // CHUNK_BYTES) * DIGEST_BYTES)
        entries[path] = Entry(mode, size, contents[start:end])
        start = end
    if start != len(contents):
        raise _damaged("it has the wrong length")
    if len(entries) != count:
        raise _damaged("a path occurs twice")
    return entries


def _validate(entries: Mapping[str, Entry]) -> None:
    if ROOT not in entries or S_ISLNK(entries[ROOT].mode):
        raise _damaged("it describes neither a folder nor a file")
    folders = set()
    for path, (mode, size, content) in entries.items():
        parent, _, name = path.rpartition("/")
        if path and (name in ("", ".", "..") or path[0] == "/" or parent not in folders):
            raise _damaged(f"{path!r} is not inside one of its folders")
        kind = mode & ~PERMISSIONS
        if kind == S_IFDIR and not size:
            folders.add(path)
        elif kind != S_IFREG and not (mode == LINK_MODE and content and 0 not in content):
            raise _damaged(f"{path!r} is not a file, a folder or a symlink")
