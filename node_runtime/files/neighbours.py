"""Destinations that overlap, such as a file mount inside the workdir."""

from __future__ import annotations

import functools
from pathlib import Path

from node_runtime.files.record import Record
from node_runtime.files.tree import Tree


class Neighbours:
    """What the other destinations need of the one at `root`. Reads nothing until asked."""

    def __init__(self, state: Path, root: Path) -> None:
        self._state = state
        self._root = root

    def claim(self, path: str) -> bool:
        """Say whether another destination holds this path, or lies beneath it."""
        if not self._trees:
            return False
        location = self._root / path
        return any(
            root.is_relative_to(location)
            or (location.is_relative_to(root) and str(location.relative_to(root)) in tree.entries)
            for root, tree in self._trees.items()
        )

    @functools.cached_property
    def _trees(self) -> dict[Path, Tree]:
        trees = {}
        for record in Record.all_in(self._state):
            root = record.root()
            if root and self._overlaps(root) and (placed := record.placed()):
                trees[root] = placed.tree
        return trees

    def _overlaps(self, root: Path) -> bool:
        return root in self._root.parents or self._root in root.parents
