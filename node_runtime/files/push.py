"""Sending a tree to a node's `Receiver`."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol

from node_runtime.files import messages
from node_runtime.files.errors import TransferError
from node_runtime.files.messages import Request
from node_runtime.files.packing import MAX_PACK_CHUNKS, Packer
from node_runtime.files.tree import CHUNK_BYTES, Tree

Progress = Callable[[int, int], None]

# A job that rewrites a file, or another push to the same place, can undo a round.
_MAX_ROUNDS = 8
# What we allow a slow link, and a slow disk on the node.
_BASE_TIMEOUT_SECONDS = 60
_SLOW_LINK_BYTES_PER_SECOND = 20_000
_SLOW_DISK_BYTES_PER_SECOND = 10_000_000
_SLOW_DISK_FILES_PER_SECOND = 100


class Call(Protocol):
    def __call__(
        self, method: str, path: str, body: bytes, /, *, timeout_seconds: float
    ) -> Awaitable[bytes]: ...


class TreeSource(Protocol):
    """Both methods may block, and raise TransferError for what the source does not have."""

    def tree(self, tree_id: str) -> Tree: ...

    def read_chunks(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the chunks by their digests."""


async def push_tree(
    call: Call,
    store: TreeSource,
    tree_id: str,
    destination: str,
    *,
    progress: Progress | None = None,
) -> int:
    """Make `destination` on the node hold the tree, and return the bytes of content sent.

    `progress` gets the bytes sent and the bytes to send, both before compression. Errors of
    `call` pass through; calling again then sends only what had not arrived.
    """
    tree = await asyncio.to_thread(store.tree, tree_id)
    return await _Push(call, store, tree, Request(destination, tree_id), progress).run()


@dataclasses.dataclass
class _Push:
    call: Call
    store: TreeSource
    tree: Tree
    request: Request
    progress: Progress | None
    sent_bytes: int = 0

    async def run(self) -> int:
        reply = await self._post("plan", self.request.encode())
        may_send_changes = True
        for _ in range(_MAX_ROUNDS):
            if reply.startswith(messages.UNKNOWN):
                reply = await self._send_manifest(messages.held_tree_id(reply), may_send_changes)
                may_send_changes = False
            if reply.startswith(messages.MISSING):
                reply = await self._send_chunks(reply)
            if reply == messages.DONE:
                return self.sent_bytes
        raise TransferError(
            f"Files in {self.request.destination!r} kept changing on the node while they were "
            "being sent. Cancel the job that writes them, or try again."
        )

    async def _send_manifest(self, held_id: str | None, may_send_changes: bool) -> bytes:
        body, size = await asyncio.to_thread(self._introduction, held_id, may_send_changes)
        reply = await self._post("apply", body)
        self._advance(size, self.sent_bytes + size)
        return reply

    def _introduction(self, held_id: str | None, may_send_changes: bool) -> tuple[bytes, int]:
        """Return the manifest, with the new chunks too if they are few: that saves a trip."""
        try:
            base = self.store.tree(held_id) if held_id and may_send_changes else None
        except TransferError:
            base = None
        if base:
            changes = self.tree.encode_changes(base)
            request = dataclasses.replace(self.request, manifest=changes, base_id=held_id)
        else:
            request = dataclasses.replace(self.request, manifest=self.tree.encode())
        if not may_send_changes or (held_id and not base):
            return request.encode(), 0
        held = base.chunk_sizes if base else {}
        new = {digest: size for digest, size in self.tree.chunk_sizes.items() if digest not in held}
        if sum(new.values()) > CHUNK_BYTES or len(new) > MAX_PACK_CHUNKS:
            return request.encode(), 0
        return self._next_body(request, Packer(new))

    async def _send_chunks(self, reply: bytes) -> bytes:
        """Send what the node lacks, reading one pack ahead. The last goes with the `apply`."""
        sizes = await asyncio.to_thread(messages.missing_chunks, self.tree, reply)
        total = self.sent_bytes + sum(sizes.values())
        packer = Packer(sizes)
        self._advance(0, total)
        body, size = await asyncio.to_thread(self._next_body, self.request, packer)
        while not packer.is_finished:
            ahead = asyncio.ensure_future(asyncio.to_thread(self._next_body, self.request, packer))
            try:
                started = time.monotonic()
                await self._post("chunks", body)
                packer.record(len(body), time.monotonic() - started)
                self._advance(size, total)
                body, size = await ahead
            finally:
                _abandon(ahead)
        reply = await self._post("apply", body)
        self._advance(size, total)
        return reply

    def _next_body(self, request: Request, packer: Packer) -> tuple[bytes, int]:
        batch = packer.next_batch()
        pack = packer.pack(self.store.read_chunks(batch)) if batch else b""
        return dataclasses.replace(request, pack=pack).encode(), sum(batch.values())

    async def _post(self, route: str, body: bytes) -> bytes:
        timeout = _BASE_TIMEOUT_SECONDS + min(len(body), CHUNK_BYTES) / _SLOW_LINK_BYTES_PER_SECOND
        if route != "chunks":
            timeout += self.tree.size_bytes / _SLOW_DISK_BYTES_PER_SECOND
            timeout += len(self.tree.entries) / _SLOW_DISK_FILES_PER_SECOND
        return await self.call("POST", f"/v1/files/{route}", body, timeout_seconds=timeout)

    def _advance(self, size: int, total: int) -> None:
        self.sent_bytes += size
        if self.progress and total:
            self.progress(self.sent_bytes, total)


def _abandon(future: asyncio.Future[tuple[bytes, int]]) -> None:
    if not future.cancel() and not future.cancelled():
        # Otherwise asyncio would log an error that a failed request has already overtaken.
        future.exception()
