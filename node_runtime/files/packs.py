"""Chunks at rest, in immutable pack files. For one thread at a time."""

from __future__ import annotations

import hashlib
import itertools
import os
import struct
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

from node_runtime.files.disk import list_names, remove_partial_files, write_atomically
from node_runtime.files.errors import ChunkUnavailable
from node_runtime.files.tree import DIGEST_BYTES

# A pack's name, and a chunk's offset and size in it.
Place = tuple[str, int, int]

# A file holds this count, the digests, the sizes, then the chunks.
_COUNT = struct.Struct("!I")
_INDEX_BYTES_PER_CHUNK = DIGEST_BYTES + 4


class PackFolder:
    def __init__(self, folder: Path, *, durable: bool) -> None:
        self._folder = folder
        self._durable = durable
        self._index: dict[bytes, Place] | None = None

    @property
    def index(self) -> dict[bytes, Place]:
        """Where each chunk is, by its digest. Read from disk at first use."""
        if self._index is None:
            remove_partial_files(self._folder)
            index = {}
            for name in self.names():
                index.update(self._read_index(name))
            self._index = index
        return self._index

    def unload(self) -> None:
        self._index = None

    def names(self) -> list[str]:
        return [name for name in list_names(self._folder) if name.endswith(".pack")]

    def modified_at(self, name: str) -> float:
        return (self._folder / name).stat().st_mtime

    def add(self, chunks: Mapping[bytes, bytes | memoryview]) -> None:
        """Keep those of these verified chunks that are new."""
        index = self.index
        self.write({digest: data for digest, data in chunks.items() if digest not in index})

    def write(self, chunks: Mapping[bytes, bytes | memoryview]) -> None:
        """Keep these verified chunks, without loading the index to see which are new."""
        if not chunks:
            return
        sizes = [len(data) for data in chunks.values()]
        head = _COUNT.pack(len(sizes)) + b"".join(chunks) + struct.pack(f"!{len(sizes)}I", *sizes)
        name = f"{hashlib.sha256(head).hexdigest()}.pack"
        write_atomically(self._folder / name, [head, *chunks.values()], durable=self._durable)
        if self._index is not None:
            self._index.update(_places(name, chunks, sizes))

    def read(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        """Raises ChunkUnavailable for a chunk that is absent, or damaged and now forgotten."""
        chunks = {}
        for name, group in itertools.groupby(digests, key=self._pack_of):
            try:
                chunks.update(self._read_from(name, group))
            except (FileNotFoundError, ChunkUnavailable):
                self._remove(name)
                raise ChunkUnavailable(
                    "Stored files were damaged on disk. Run it again to send them anew."
                ) from None
        return chunks

    def shrink(self, name: str, live: Container[bytes]) -> None:
        """Remove a pack that is mostly dead, after moving its live chunks to a new one."""
        places = self._read_index(name)
        kept = [each for each in places if each in live and self.index.get(each) == places[each]]
        if 2 * sum(places[each][2] for each in kept) > sum(place[2] for place in places.values()):
            return
        self.write(self.read(kept))
        (self._folder / name).unlink(missing_ok=True)
        for digest, place in places.items():
            if self.index.get(digest) == place:
                del self.index[digest]

    def _pack_of(self, digest: bytes) -> str:
        if digest not in self.index:
            raise ChunkUnavailable("Some files are no longer stored. Run it again to send them.")
        return self.index[digest][0]

    def _read_from(self, name: str, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        chunks, index = {}, self.index
        descriptor = os.open(f"{self._folder}/{name}", os.O_RDONLY)
        try:
            for digest in digests:
                _, offset, size = index[digest]
                chunks[digest] = data = os.pread(descriptor, size, offset)
                if hashlib.sha256(data).digest() != digest:
                    raise ChunkUnavailable(name)
        finally:
            os.close(descriptor)
        return chunks

    def _read_index(self, name: str) -> dict[bytes, Place]:
        """Return a pack's chunks. A damaged pack has none, and is removed."""
        path = self._folder / name
        try:
            with path.open("rb") as file:
                file_size = os.fstat(file.fileno()).st_size
                (count,) = _COUNT.unpack(file.read(_COUNT.size))
                table = file.read(min(count * _INDEX_BYTES_PER_CHUNK, file_size))
            sizes = struct.unpack_from(f"!{count}I", table, count * DIGEST_BYTES)
            if _COUNT.size + len(table) + sum(sizes) == file_size:
                starts = range(0, count * DIGEST_BYTES, DIGEST_BYTES)
                return _places(name, (table[at : at + DIGEST_BYTES] for at in starts), sizes)
        except (FileNotFoundError, struct.error):
            pass
        path.unlink(missing_ok=True)
        return {}

    def _remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
        self.unload()


def _places(name: str, digests: Iterable[bytes], sizes: Sequence[int]) -> dict[bytes, Place]:
    offsets = itertools.accumulate(sizes, initial=_COUNT.size + len(sizes) * _INDEX_BYTES_PER_CHUNK)
    return dict(zip(digests, zip(itertools.repeat(name), offsets, sizes), strict=True))
