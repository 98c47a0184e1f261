"""Comparing a destination with the tree that it should hold."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from stat import S_IFMT, S_ISDIR, S_ISLNK, S_ISREG

from node_runtime.files.scanner import FileChanged, describe
from node_runtime.files.snapshot import UNTRUSTED, Snapshot, stamp_of
from node_runtime.files.tree import CHUNK_BYTES, PERMISSIONS, ROOT, Entry, Tree, locate, parent_of


@dataclass
class Changes:
    """What to do, by path. Each list has folders before what they hold."""

    # To make, or to give another mode.
    folders: list[str] = field(default_factory=list)
    # Files and symlinks.
    writes: list[str] = field(default_factory=list)
    # What we placed and nobody has changed, with its stamp. A folder goes only if it is empty.
    removals: dict[str, int] = field(default_factory=dict)
    # Folders that are where the tree has a file or a symlink.
    obstacles: list[str] = field(default_factory=list)
    # The stamps of the files that are right already.
    stamps: dict[str, int] = field(default_factory=dict)
    # Everything whose content we know, as a supply of chunks.
    present: dict[str, Entry] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.folders or self.writes or self.removals)


class Survey:
    """One look at a destination. It follows no symlink, and reads only files that changed."""

    def __init__(
        self,
        root: str,
        placed: Snapshot | None,
        begun: Sequence[Tree],
        is_claimed: Callable[[str], bool],
    ) -> None:
        """`is_claimed` says whether another, overlapping destination needs a path."""
        self._root = root
        self._placed = placed.tree.entries if placed else {}
        self._placed_stamps = placed.stamps if placed else {}
        self._earlier = [self._placed, *(tree.entries for tree in begun)]
        self._is_claimed = is_claimed
        self._real_folders: set[str] = set()
        self._changes = Changes()

    def compare(self, tree: Tree) -> Changes:
        departed = set().union(*self._earlier).difference(tree.entries)
        for path, entry in tree.entries.items():
            self._compare(path, entry)
        for path in sorted(departed):
            self._consider_removal(path)
        self._rewrite_respelled(tree)
        return self._changes

    def _compare(self, path: str, wanted: Entry) -> None:
        changes = self._changes
        status = self._status(path)
        if S_ISDIR(wanted.mode):
            if not (status and _is_right_folder(path, status, wanted)):
                changes.folders.append(path)
        elif status is None:
            changes.writes.append(path)
        elif S_ISDIR(status.st_mode):
            # A mount may stand where the workdir has a link to the data on the user's machine.
            if not (S_ISLNK(wanted.mode) and self._is_claimed(path)):
                changes.obstacles.append(path)
                changes.writes.append(path)
        else:
            actual, stamp = self._identify(path, status, (wanted,))
            if actual != wanted:
                changes.writes.append(path)
            elif stamp != UNTRUSTED:
                changes.stamps[path] = stamp

    def _consider_removal(self, path: str) -> None:
        if (status := self._status(path)) is None:
            return
        ours = [entries[path] for entries in self._earlier if path in entries]
        if S_ISDIR(status.st_mode):
            is_ours = any(S_ISDIR(entry.mode) for entry in ours)
        else:
            is_ours = self._identify(path, status, ours)[0] in ours
        if is_ours and not self._is_claimed(path):
            self._changes.removals[path] = stamp_of(status)

    def _status(self, path: str) -> os.stat_result | None:
        if path and parent_of(path) not in self._real_folders:
            return None
        location = locate(self._root, path)
        try:
            status = os.lstat(location)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if S_ISDIR(status.st_mode):
            self._real_folders.add(path)
            if ~status.st_mode & 0o500:
                # A job closed it, and no tree has such a mode.
                os.chmod(location, status.st_mode | 0o500)
        return status

    def _identify(
        self, path: str, status: os.stat_result, candidates: Sequence[Entry]
    ) -> tuple[Entry | None, int]:
        """Return what is at a path, or None if it can be of no use to any of the candidates."""
        stamp = stamp_of(status)
        if self._placed_stamps.get(path) == stamp:
            entry = self._placed[path]
        elif any(_may_share_content(status, candidate) for candidate in candidates):
            try:
                entry, stamp = describe(locate(self._root, path), status.st_mode)
            except (FileChanged, PermissionError):
                return None, UNTRUSTED
            if S_ISREG(entry.mode):
                entry = entry._replace(mode=status.st_mode)
        else:
            return None, UNTRUSTED
        self._changes.present[path] = entry
        return entry, stamp

    def _rewrite_respelled(self, tree: Tree) -> None:
        """On macOS, removing `Old` also removes `old`, so a rename between the two is a write."""
        changes = self._changes
        if not changes.removals:
            return
        removed = set(map(_folded, changes.removals))
        respelled = {path for path in tree.entries if _folded(path) in removed}
        folders = {path for path in respelled if S_ISDIR(tree.entries[path].mode)}
        changes.folders = sorted(folders.union(changes.folders))
        changes.writes = sorted((respelled - folders).union(changes.writes))


def _is_right_folder(path: str, status: os.stat_result, wanted: Entry) -> bool:
    # A root that exists keeps its mode: it may be the home, or /tmp.
    same_mode = path == ROOT or not (status.st_mode ^ wanted.mode) & PERMISSIONS
    return S_ISDIR(status.st_mode) and same_mode


def _may_share_content(status: os.stat_result, entry: Entry) -> bool:
    if S_IFMT(status.st_mode) != S_IFMT(entry.mode):
        return False
    if S_ISLNK(entry.mode) or status.st_size == entry.size:
        return True
    return entry.size > CHUNK_BYTES and status.st_size <= 2 * entry.size


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()
