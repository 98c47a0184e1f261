"""Chunks on the wire: many in one request, sized and compressed to suit the link."""

from __future__ import annotations

import hashlib
import itertools
import struct
import time
import zlib
from collections import deque
from collections.abc import Mapping

from node_runtime.files.compression import inflate
from node_runtime.files.errors import TransferError
from node_runtime.files.tree import CHUNK_BYTES

MAX_PACK_BYTES = 8 << 20
MAX_PACK_CHUNKS = 16_384

# The format's name, whether the rest is compressed, the number of chunks, and a hash of their
# digests. The digests themselves stay behind, since the reader has to compute them anyway.
_HEAD = struct.Struct("!4s?I32s")
_FORMAT = b"sjp1"
_REQUEST_SECONDS = 1.0
_SAMPLE_BYTES = 4096
_SAMPLES = 32


def encode_pack(chunks: Mapping[bytes, bytes], *, compress: bool = False) -> bytes:
    """Pack chunks, given by their digests."""
    sizes = struct.pack(f"!{len(chunks)}I", *map(len, chunks.values()))
    checksum = hashlib.sha256(b"".join(chunks)).digest()
    head = _HEAD.pack(_FORMAT, compress, len(chunks), checksum)
    if compress:
        return head + zlib.compress(b"".join([sizes, *chunks.values()]), 1)
    return b"".join([head, sizes, *chunks.values()])


def decode_pack(body: bytes | memoryview) -> dict[bytes, memoryview]:
    """Return verified chunks by their digests, or raise TransferError."""
    damaged = TransferError("A pack of files was damaged on its way. Try again.")
    if len(body) < _HEAD.size:
        raise damaged
    name, compressed, count, checksum = _HEAD.unpack_from(body)
    if name != _FORMAT or count > MAX_PACK_CHUNKS:
        raise damaged
    data = memoryview(body)[_HEAD.size :]
    if compressed:
        data = memoryview(inflate(data, MAX_PACK_BYTES + 4 * count, "pack of files"))
    if not 0 <= len(data) - 4 * count <= MAX_PACK_BYTES:
        raise damaged
    sizes = struct.unpack_from(f"!{count}I", data)
    edges = list(itertools.accumulate(sizes, initial=4 * count))
    if edges[-1] != len(data) or not all(0 < size <= CHUNK_BYTES for size in sizes):
        raise damaged
    pieces = (data[start:end] for start, end in itertools.pairwise(edges))
    chunks = {hashlib.sha256(piece).digest(): piece for piece in pieces}
    if hashlib.sha256(b"".join(chunks)).digest() != checksum:
        raise damaged
    return chunks


class Packer:
    """Cuts chunks into requests of about a second each, so that a dropped link loses little.

    It compresses only where that takes less time than sending the bytes that it saves.
    """

    def __init__(self, sizes: Mapping[bytes, int], *, is_local: bool = False) -> None:
        """`is_local` says that there is no link. The other side's work would pass for one."""
        self._is_local = is_local
        self._waiting = deque(sizes.items())
        self._batch_bytes = CHUNK_BYTES
        # Until it is measured, the link counts as slow.
        self._link_bytes_per_second = 1e6

    @property
    def is_finished(self) -> bool:
        return not self._waiting

    def next_batch(self) -> dict[bytes, int]:
        """Return the sizes of the next request's chunks, by their digests."""
        batch: dict[bytes, int] = {}
        room = self._batch_bytes
        while self._waiting and self._waiting[0][1] <= room and len(batch) < MAX_PACK_CHUNKS:
            digest, size = self._waiting.popleft()
            batch[digest] = size
            room -= size
        return batch

    def pack(self, chunks: Mapping[bytes, bytes]) -> bytes:
        compress = not self._is_local and self._compression_pays(list(chunks.values()))
        return encode_pack(chunks, compress=compress)

    def record(self, sent_bytes: int, seconds: float) -> None:
        """Learn from a request that was answered."""
        self._link_bytes_per_second = sent_bytes / max(seconds, 1e-6)
        fitting = int(self._link_bytes_per_second * _REQUEST_SECONDS)
        self._batch_bytes = max(CHUNK_BYTES, min(fitting, MAX_PACK_BYTES))

    def _compression_pays(self, chunks: list[bytes]) -> bool:
        spread = chunks[:: max(1, len(chunks) // _SAMPLES)]
        sample = b"".join(chunk[-_SAMPLE_BYTES:] for chunk in spread)
        started = time.thread_time()
        saved_bytes = len(sample) - len(zlib.compress(sample, 1))
        spent_seconds = time.thread_time() - started
        # Twice, because the other side unpacks too, and its work makes the link look slower.
        return saved_bytes / self._link_bytes_per_second > 2 * spent_seconds
