"""What the node remembers about one destination, across crashes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

from node_runtime.files.disk import list_names, remove_partial_files, write_atomically
from node_runtime.files.errors import TransferError
from node_runtime.files.snapshot import Snapshot
from node_runtime.files.tree import Tree


class Record:
    """A folder holding:

    root       the destination's path
    placed     the last tree that was placed in full
    begun/     trees that were placed in part since then, whose files are ours too
    staging/   the manifest, chunks and assembled files of the transfer under way
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.staging = folder / "staging"

    @classmethod
    def of(cls, state: Path, root: Path) -> Record:
        return cls(state / hashlib.sha256(os.fsencode(root)).hexdigest()[:32])

    @classmethod
    def all_in(cls, state: Path) -> list[Record]:
        return [cls(state / name) for name in list_names(state)]

    def root(self) -> Path | None:
        try:
            return Path(os.fsdecode((self._folder / "root").read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def placed(self) -> Snapshot | None:
        return Snapshot.load(self._folder / "placed")

    def begun(self) -> list[Tree]:
        folder = self._folder / "begun"
        return list(filter(None, (_read_tree(folder / name) for name in list_names(folder))))

    def expected(self, tree_id: str) -> Tree | None:
        """Return the tree of a transfer under way."""
        return _read_tree(self.staging / tree_id)

    def expect(self, tree: Tree) -> None:
        write_atomically(self.staging / tree.id, [tree.encode()])

    def begin(self, root: Path, tree: Tree) -> None:
        """Call before the destination is touched."""
        if self.root() != root:
            write_atomically(self._folder / "root", [os.fsencode(root)])
        write_atomically(self._folder / "begun" / tree.id, [tree.encode()])

    def finish(self, placed: Snapshot) -> None:
        placed.save(self._folder / "placed")
        shutil.rmtree(self._folder / "begun", ignore_errors=True)

    def tidy(self) -> None:
        """Free all that a transfer needed only on its way, or left behind in a crash."""
        self.free_staging()
        remove_partial_files(self._folder)
        remove_partial_files(self._folder / "begun")

    def free_staging(self) -> None:
        if self.staging.exists():
            shutil.rmtree(self.staging, ignore_errors=True)

    def free_staging_unused_since(self, cutoff: float) -> None:
        with contextlib.suppress(OSError):
            if (
                max(path.stat().st_mtime for path in [self.staging, *self.staging.iterdir()])
                < cutoff
            ):
                self.free_staging()


def _read_tree(path: Path) -> Tree | None:
    try:
        tree = Tree.decode(path.read_bytes())
    except (FileNotFoundError, TransferError):
        return None
    return tree if tree.id == path.name else None
