"""Changing a destination, in steps that are each atomic and safe to repeat."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import shutil
from collections.abc import Iterable, Sequence
from stat import S_IMODE, S_ISDIR, S_ISREG

from node_runtime.files.snapshot import stamp_of
from node_runtime.files.survey import Changes
from node_runtime.files.tree import PERMISSIONS, ROOT, Tree, locate, parent_of

# Stands beside a file while it is copied from another file system.
PARTIAL_NAME = ".sky-jupyter-partial"


class Placement:
    def __init__(self, root: str, tree: Tree, changes: Changes) -> None:
        self._root = root
        self._tree = tree
        self._changes = changes
        # The mode in which to leave each folder that we entered.
        self._entered: dict[str, int] = {}

    def carry_out(self, built: Sequence[str], modified_ns: int) -> dict[str, int]:
        """Move the `built` files into place, and return the stamps of all that are right."""
        os.makedirs(os.path.dirname(self._root), exist_ok=True)
        stamps = dict(self._changes.stamps)
        try:
            self._remove_departed()
            for path in self._changes.folders:
                self._make_folder(path)
            for path, source in zip(self._changes.writes, built, strict=True):
                status = self._place(source, path)
                stamps.pop(path, None)
                if S_ISREG(status.st_mode) and status.st_mtime_ns == modified_ns:
                    stamps[path] = stamp_of(status)
        finally:
            self._restore_modes()
        return stamps

    def remove_partial_files(self, interrupted: Iterable[Tree]) -> None:
        """Clear what a crash left in the folders of these trees."""
        for folder in {parent_of(path) for tree in interrupted for path in tree.entries}:
            if self._enter(folder):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{locate(self._root, folder)}/{PARTIAL_NAME}")

    def _remove_departed(self) -> None:
        for path, stamp in reversed(self._changes.removals.items()):
            location = locate(self._root, path)
            if not self._enter(parent_of(path)) or (status := _status(location)) is None:
                continue
            if S_ISDIR(status.st_mode):
                self._remove_if_empty(path)
            elif stamp_of(status) == stamp:
                os.unlink(location)

    def _remove_if_empty(self, path: str) -> None:
        try:
            os.rmdir(locate(self._root, path))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
                raise
        else:
            self._entered.pop(path, None)

    def _enter(self, folder: str) -> bool:
        """Make a folder writable, if it is one and no symlink leads to it."""
        if folder in self._entered:
            return True
        if folder != ROOT and not self._enter(parent_of(folder)):
            return False
        location = locate(self._root, folder)
        if (status := _status(location)) is None or not S_ISDIR(status.st_mode):
            return False
        if ~status.st_mode & 0o700:
            os.chmod(location, S_IMODE(status.st_mode) | 0o700)
        self._entered[folder] = S_IMODE(status.st_mode)
        return True

    def _make_folder(self, path: str) -> None:
        mode = self._tree.entries[path].mode & PERMISSIONS
        if not self._enter(path):
            if path != ROOT and parent_of(path) not in self._entered:
                self._make_folder(parent_of(path))
            location = locate(self._root, path)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(location)
            os.mkdir(location, 0o700 | mode)
            self._enter(path)
            if path == ROOT:
                self._entered[path] = mode | 0o700
        if path != ROOT:
            self._entered[path] = self._entered[path] & ~PERMISSIONS | mode

    def _place(self, source: str, path: str) -> os.stat_result:
        if path != ROOT and parent_of(path) not in self._entered:
            self._make_folder(parent_of(path))
        location = locate(self._root, path)
        try:
            _move(source, location)
        except IsADirectoryError:
            os.rmdir(location)
            self._entered.pop(path, None)
            _move(source, location)
        if path.endswith(".py") and path in self._changes.present:
            _remove_bytecode(location)
        return os.lstat(location)

    def _restore_modes(self) -> None:
        for folder, mode in self._entered.items():
            location = locate(self._root, folder)
            status = _status(location)
            if status and S_ISDIR(status.st_mode) and S_IMODE(status.st_mode) != mode:
                os.chmod(location, mode)


def _status(location: str) -> os.stat_result | None:
    try:
        return os.lstat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _move(source: str, location: str) -> None:
    try:
        os.replace(source, location)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_across(source, location)


def _copy_across(source: str, location: str) -> None:
    partial = f"{os.path.dirname(location)}/{PARTIAL_NAME}"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(partial)
    try:
        if not os.path.islink(source):
            # Private from its first byte, whatever mode it ends with.
            os.close(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        shutil.copy2(source, partial, follow_symlinks=False)
        os.replace(partial, location)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise
    os.unlink(source)


def _remove_bytecode(module: str) -> None:
    """Python would run the old code after an edit that kept the size, within the same second."""
    folder, name = os.path.split(module)
    cache = f"{folder}/__pycache__"
    if not os.path.islink(cache):
        for compiled in glob.glob(glob.escape(f"{cache}/{name.removesuffix('py')}") + "*.pyc"):
            with contextlib.suppress(OSError):
                os.unlink(compiled)
