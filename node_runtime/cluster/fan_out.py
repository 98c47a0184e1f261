"""Sends a worker the files that the broker put on the head, straight from where they lie."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISREG

from node_runtime.files.destination import RUNTIME_FOLDER, resolve_destination
from node_runtime.files.errors import TransferError
from node_runtime.files.push import Call, push_tree
from node_runtime.files.record import Record
from node_runtime.files.scanner import FileChanged, describe, find_chunks, read_chunk
from node_runtime.files.tree import ROOT, Tree, locate
from node_runtime.wire import AgentConfig

_ATTEMPTS = 4


class FanOut:
    def __init__(self, config: AgentConfig) -> None:
        self._home = Path(os.path.realpath(config.home))
        self._shared_host = config.shared_host
        self._sources: dict[str, _PlacedTree] = {}
        self._loading = asyncio.Lock()

    async def send(self, call: Call, destination: str) -> None:
        """Errors of `call` pass through, and sending again resumes. Raises TransferError."""
        async with self._loading:
            source = self._sources[destination] = await asyncio.to_thread(self._load, destination)
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(FileChanged):
                await push_tree(call, source, source.current.id, destination)
                return
            source = await asyncio.to_thread(source.as_it_is_now)
        raise TransferError(
            f"Files in {destination!r} kept changing on the head while they were being sent. "
            "Cancel the job that writes them, or try again."
        )

    def _load(self, destination: str) -> _PlacedTree:
        root = resolve_destination(destination, self._home, shared_host=self._shared_host).root
        if (placed := Record.of(self._home / RUNTIME_FOLDER / "files", root).placed()) is None:
            raise _gone(destination)
        known = self._sources.get(destination)
        if known and known.current.id == placed.tree.id:
            return known
        return _PlacedTree(str(root), placed.tree, known.current if known else None)


class _PlacedTree:
    """A `TreeSource`. With the tree before it, a worker is sent only the list of changes."""

    def __init__(self, root: str, current: Tree, previous: Tree | None) -> None:
        self.current = current
        self._root = root
        self._previous = previous
        self._places = find_chunks(root, current.entries, current.chunk_sizes)

    def tree(self, tree_id: str) -> Tree:
        for tree in (self.current, self._previous):
            if tree and tree.id == tree_id:
                return tree
        raise TransferError("The head does not have that list of files.")

    def read_chunks(self, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        return {digest: read_chunk(*self._places[digest]) for digest in digests}

    def as_it_is_now(self) -> _PlacedTree:
        """A job has changed some of the files. Workers get what the head's rank will see."""
        entries = dict(self.current.entries)
        for path, entry in self.current.entries.items():
            if S_ISREG(entry.mode):
                try:
                    entries[path] = describe(locate(self._root, path), entry.mode)[0]
                except (FileChanged, OSError):
                    del entries[path]
        if ROOT not in entries:
            raise _gone(self._root)
        return _PlacedTree(self._root, Tree(entries), self.current)


def _gone(place: str) -> TransferError:
    return TransferError(f"{place!r} is no longer on the head. Launch the task again.")
