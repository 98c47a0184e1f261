"""What `push_tree` and a `Receiver` say to each other.

    plan     the tree's id                     DONE, UNKNOWN or MISSING
    apply    the id, its manifest, a pack      DONE, UNKNOWN or MISSING
    chunks   a pack                            nothing

Any request may be repeated, and a transfer may start over from `plan` at any time.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Container
from dataclasses import dataclass

from node_runtime.files.compression import inflate
from node_runtime.files.errors import TransferError
from node_runtime.files.tree import Tree, check_tree_id

# The destination holds the tree.
DONE = b"D"
# The node needs the manifest. Followed by the id of the tree that it holds there, if any.
UNKNOWN = b"U"
# The node needs an `apply`. Followed by which chunks it lacks for that, if any.
MISSING = b"M"

# The lengths of the JSON header and of the manifest. The pack is the rest.
_LENGTHS = struct.Struct("!II")


@dataclass(frozen=True)
class Request:
    destination: str
    tree_id: str
    manifest: bytes = b""
    # When set, `manifest` holds only the changes from this tree.
    base_id: str | None = None
    pack: bytes | memoryview = b""

    def encode(self) -> bytes:
        fields = {"destination": self.destination, "tree": self.tree_id, "base": self.base_id}
        header = json.dumps(fields).encode()
        lengths = _LENGTHS.pack(len(header), len(self.manifest))
        return b"".join([lengths, header, self.manifest, self.pack])

    @classmethod
    def decode(cls, body: bytes) -> Request:
        try:
            header_size, manifest_size = _LENGTHS.unpack_from(body)
            start = _LENGTHS.size + header_size
            fields = json.loads(body[_LENGTHS.size : start])
            destination, tree_id, base_id = fields["destination"], fields["tree"], fields["base"]
            if not isinstance(destination, str):
                raise TypeError("the destination is not text")
        except (struct.error, ValueError, KeyError, TypeError) as error:
            raise TransferError(f"The request for files is damaged: {error}.") from error
        end = start + manifest_size
        pack = memoryview(body)[end:]
        return cls(destination, check_tree_id(tree_id), body[start:end], base_id, pack)


def unknown_reply(held: Tree | None) -> bytes:
    return UNKNOWN + (held.id.encode() if held else b"")


def held_tree_id(reply: bytes) -> str | None:
    return reply.removeprefix(UNKNOWN).decode(errors="replace") or None


def missing_reply(tree: Tree, digests: Container[bytes]) -> bytes:
    # Both sides know the tree, so a flag for each of its chunks stands in for the digest.
    return MISSING + zlib.compress(bytes(digest in digests for digest in tree.chunk_sizes), 1)


def missing_chunks(tree: Tree, reply: bytes) -> dict[bytes, int]:
    """Return the size of each chunk that a MISSING reply asks for, by its digest."""
    sizes = tree.chunk_sizes
    flags = inflate(reply[len(MISSING) :], len(sizes), "node's answer")
    return {digest: sizes[digest] for digest, flag in zip(sizes, flags, strict=False) if flag}
