"""Decompression that a small input cannot turn into a large allocation."""

import zlib

from node_runtime.files.errors import TransferError


def inflate(data: bytes | memoryview, max_bytes: int, what: str) -> bytes:
    inflater = zlib.decompressobj()
    try:
        plain = inflater.decompress(data, max_bytes + 1)
    except zlib.error as error:
        raise TransferError(f"The {what} is damaged: {error}.") from error
    if len(plain) > max_bytes:
        raise TransferError(f"The {what} unpacks to more than {max_bytes:,} bytes.")
    if not inflater.eof or inflater.unused_data:
        raise TransferError(f"The {what} is damaged: it has the wrong length.")
    return plain
