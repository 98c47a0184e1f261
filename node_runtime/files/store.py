"""The broker's copy of uploaded files, from which any node can be served at any time."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from node_runtime.files.disk import list_names, remove_partial_files, write_atomically
from node_runtime.files.errors import ChunkUnavailable, TransferError
from node_runtime.files.packing import decode_pack
from node_runtime.files.packs import PackFolder
from node_runtime.files.tree import Tree, check_tree_id

# A push reads the new tree and the one before it, for the workdir and a few mounts.
_DECODED_TREES = 8
_DECODED_ENTRIES = 100_000


class FileStore:
    """Trees and their chunks. Every method blocks, and may be called from any thread."""

    def __init__(self, folder: Path) -> None:
        self._manifests = folder / "trees"
        self._packs = PackFolder(folder / "packs", durable=True)
        self._lock = threading.RLock()
        self._collecting = threading.Lock()
        self._decoded: dict[str, Tree] = {}
        self._complete: set[str] = set()
        # The chunks that each unfinished upload has yet to bring.
        self._awaited: dict[str, set[bytes]] = {}
        self._used_since_collection: set[str] = set()

    def missing(self, tree_id: str, manifest: bytes | None = None) -> list[str] | None:
        """Return the digests that a tree still lacks, or None if its manifest is unknown.

        Stores the manifest, if given. Asking counts as using the tree.
        """
        check_tree_id(tree_id)
        if manifest:
            self._add_tree(tree_id, manifest)
        with self._lock:
            if not self._mark_used(tree_id) or (absent := self._absent_chunks(tree_id)) is None:
                return None
            self._awaited[tree_id] = set(absent)
            return [digest.hex() for digest in absent]

    def add_pack(self, body: bytes) -> None:
        """Verify and keep the chunks of one request. Repeating it changes nothing."""
        chunks = decode_pack(body)
        with self._lock:
            self._packs.add(chunks)
            for tree_id, awaited in list(self._awaited.items()):
                if not awaited.isdisjoint(chunks):
                    awaited.difference_update(chunks)
                    self._mark_used(tree_id)
                if not awaited:
                    del self._awaited[tree_id]

    def is_complete(self, tree_id: str) -> bool:
        with self._lock:
            return self._absent_chunks(check_tree_id(tree_id)) == []

    def tree(self, tree_id: str) -> Tree:
        """Raises TransferError if the tree is unknown."""
        with self._lock:
            if (tree := self._load(check_tree_id(tree_id))) is None:
                raise TransferError("The uploaded files are no longer stored. Run it again.")
            return tree

    def read_chunks(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        with self._lock:
            try:
                return self._packs.read(digests)
            except ChunkUnavailable:
                self._complete.clear()
                raise

    def collect(self, keep_tree_ids: Iterable[str], *, min_age_seconds: float) -> None:
        """Free everything that neither these trees nor any recently used one needs."""
        with self._collecting:
            cutoff = time.time() - min_age_seconds
            with self._lock:
                self._used_since_collection = self._remove_trees(set(keep_tree_ids), cutoff)
                names = self._packs.names()
            live: set[bytes] = set()
            # One pack at a time, so that uploads and pushes go on in between.
            for name in names:
                with self._lock, contextlib.suppress(FileNotFoundError, ChunkUnavailable):
                    for tree in filter(None, map(self._load, self._used_since_collection)):
                        live.update(tree.chunk_sizes)
                    self._used_since_collection.clear()
                    if self._packs.modified_at(name) <= cutoff:
                        self._packs.shrink(name, live)
            with self._lock:
                # An idle broker should not hold the index of every file that it has stored.
                self._packs.unload()
                self._decoded.clear()
                self._complete.clear()

    def _add_tree(self, tree_id: str, manifest: bytes) -> None:
        tree = Tree.decode(manifest)
        if tree.id != tree_id:
            raise TransferError("The list of files does not match its id. Try again.")
        with self._lock:
            write_atomically(self._manifests / tree_id, [manifest], durable=True)
            self._remember(tree)

    def _mark_used(self, tree_id: str) -> bool:
        try:
            os.utime(self._manifests / tree_id)
        except FileNotFoundError:
            return False
        self._used_since_collection.add(tree_id)
        return True

    def _absent_chunks(self, tree_id: str) -> list[bytes] | None:
        if tree_id in self._complete:
            return []
        if (tree := self._load(tree_id)) is None:
            return None
        index = self._packs.index
        absent = [digest for digest in tree.chunk_sizes if digest not in index]
        if not absent:
            self._complete.add(tree_id)
        return absent

    def _load(self, tree_id: str) -> Tree | None:
        """A damaged manifest counts as unknown, so that the next upload replaces it."""
        try:
            tree = self._decoded.get(tree_id) or Tree.decode(
                (self._manifests / tree_id).read_bytes()
            )
        except (FileNotFoundError, TransferError):
            return None
        return self._remember(tree) if tree.id == tree_id else None

    def _remember(self, tree: Tree) -> Tree:
        self._decoded.pop(tree.id, None)
        self._decoded[tree.id] = tree
        while len(self._decoded) > 1 and (
            len(self._decoded) > _DECODED_TREES
            or sum(len(each.entries) for each in self._decoded.values()) > _DECODED_ENTRIES
        ):
            del self._decoded[next(iter(self._decoded))]
        return tree

    def _remove_trees(self, keep: set[str], cutoff: float) -> set[str]:
        """Return the ids of the trees that remain."""
        remove_partial_files(self._manifests)
        remaining = set()
        for tree_id in list_names(self._manifests):
            path = self._manifests / tree_id
            if tree_id in keep or path.stat().st_mtime > cutoff:
                remaining.add(tree_id)
            else:
                path.unlink()
                self._complete.discard(tree_id)
                self._decoded.pop(tree_id, None)
                self._awaited.pop(tree_id, None)
        return remaining
