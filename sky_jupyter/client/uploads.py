"""Scanning a workdir or a file mount, and sending the broker what it lacks of it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from node_runtime.files.packing import Packer
from node_runtime.files.scanner import FileChanged, Found, find_chunks, read_chunk, scan, walk
from node_runtime.files.snapshot import Snapshot
from node_runtime.files.tree import Tree, locate
from sky_jupyter.client.ignore import IgnoreRules
from sky_jupyter.client.results.ledger import FetchedFiles
from sky_jupyter.client.scan_cache import ScanCache
from sky_jupyter.client.upload_limits import list_within_limits
from sky_jupyter.errors import InvalidTask, SkyError

Call = Callable[[str, str, bytes], bytes]
Progress = Callable[[int, int], None]

_MAX_ATTEMPTS = 5


@dataclass
class Source:
    """A local folder or file, as last scanned."""

    # Free of symlinks.
    root: str
    what: str
    notebook: Path | None
    scripts: str = field(repr=False)
    home: Path
    max_files: int
    max_bytes: int
    use_gitignore: bool = True
    tree: Tree = field(init=False, repr=False)
    # Changes when anything does that could change what a job does.
    fingerprint: str = field(init=False)
    _fetched: FetchedFiles = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.rescan()

    @property
    def subject(self) -> str:
        return f"The {self.what} ({self.root!r})"

    def rescan(self, *, distrust: str | None = None) -> None:
        """Bring `tree` and `fingerprint` up to date, reading the file at `distrust` regardless."""
        try:
            self.tree = self._scan(distrust)
        except FileChanged as error:
            raise InvalidTask(f"{self.subject} was removed while it was being read.") from error
        except OSError as error:
            raise self._unreadable(error) from error
        self.fingerprint = self._fingerprint()

    def _scan(self, distrust: str | None) -> Tree:
        home = os.path.realpath(self.home)
        self._check_root(home)
        rules = IgnoreRules(self.root, home, use_gitignore=self.use_gitignore)
        self._fetched = FetchedFiles(self.home, self.root)
        listed = self._fetched.sift(walk(self.root, rules.select))
        found = list_within_limits(
            # Results stay out of a workdir. A mount is asked for by name, so it is sent whole.
            listed if self.what == "workdir" else _then(listed, self._fetched),
            subject=self.subject,
            max_files=self.max_files,
            max_bytes=self.max_bytes,
        )
        cache = ScanCache(self.home, self.root)
        previous = cache.load()
        if previous and distrust:
            # Writing through a memory map, for one, changes a file and not its times.
            stamps = previous.stamps.items()
            trusted = {path: stamp for path, stamp in stamps if locate(self.root, path) != distrust}
            previous = Snapshot(previous.tree, trusted)
        snapshot = scan(self.root, found, previous)
        if snapshot is not previous or distrust:
            cache.save(snapshot)
        return snapshot.tree

    def _check_root(self, home: str) -> None:
        mode = os.stat(self.root).st_mode
        if not S_ISDIR(mode) and not S_ISREG(mode):
            raise InvalidTask(f"{self.subject} is neither a folder nor a file.")
        if self.root == home:
            raise InvalidTask(
                f"{self.subject} is sky-jupyter's own home, which holds its keys and secrets.",
                fix="Choose another folder.",
            )

    def _unreadable(self, error: OSError) -> InvalidTask:
        if error.filename == self.root and isinstance(
            error, FileNotFoundError | NotADirectoryError
        ):
            return InvalidTask(
                f"{self.subject} does not exist.",
                fix="Correct the path. A relative one starts from the current folder.",
            )
        return InvalidTask(
            f"{self.subject} cannot be sent: {error.strerror}: {str(error.filename)!r}.",
            fix="Make it readable, or list it in .skyignore.",
        )

    def _fingerprint(self) -> str:
        entries = self.tree.entries
        left_out = {path for path in entries if ".git" in path and "/.git/" in f"/{path}/"}
        left_out.update(self._notebooks())
        left_out.update(path for path, _, _, _ in self._fetched.left_out)
        if not left_out:
            return self.tree.id
        return Tree({path: entry for path, entry in entries.items() if path not in left_out}).id

    def _notebooks(self) -> list[str]:
        """Return the paths that are, or may be, the notebook that is launching."""
        if self.notebook and os.path.isfile(self.notebook):
            notebook = Path(os.path.realpath(self.notebook))
            if not notebook.is_relative_to(self.root):
                return []
            return ["/".join(notebook.relative_to(self.root).parts)]
        return [
            path
            for path, entry in self.tree.entries.items()
            if (path or self.root).endswith(".ipynb")
            and not S_ISDIR(entry.mode)
            and os.path.basename(path or self.root) not in self.scripts
        ]


def _then(listed: Iterable[Found], fetched: FetchedFiles) -> Iterator[Found]:
    yield from listed
    yield from fetched.left_out


def scan_source(
    path: Path,
    *,
    what: str,
    notebook: Path | None,
    scripts: str,
    home: Path,
    max_files: int,
    max_bytes: int,
    use_gitignore: bool = True,
) -> Source:
    """Describe a folder or a file, reading only the files that changed since the last scan.

    `what` names it in errors, such as "workdir". `scripts` is the task's setup and run text.
    A fresh checkout holds only tracked files, so it is scanned without `use_gitignore`.
    Raises InvalidTask for a path that is missing or unreadable, and LimitExceeded.
    """
    try:
        root = os.path.realpath(os.path.expanduser(path))
    except ValueError as error:
        raise InvalidTask(f"The {what} ({str(path)!r}) is not a valid path.") from error
    return Source(root, what, notebook, scripts, home, max_files, max_bytes, use_gitignore)


def upload(
    source: Source, call: Call, *, progress: Progress | None = None, is_local: bool = False
) -> int:
    """Make the broker hold `source.tree`, and return the bytes of content sent.

    If a file has changed since the scan, the source is scanned again, so read its `tree` and
    `fingerprint` afterwards. `progress` gets the bytes sent and the bytes to send, both before
    compression. Errors of `call` pass through; calling again sends only what had not arrived.
    Nothing is compressed for a broker that `is_local`.
    """
    sender = _Sender(source, call, progress, is_local)
    changed = None
    for _ in range(_MAX_ATTEMPTS):
        try:
            if sender.send():
                return sender.sent_bytes
        except FileChanged as error:
            changed = error.path
            source.rescan(distrust=changed)
    if changed is None:
        raise SkyError(f"The broker did not keep the files of the {source.what}.", fix="Try again.")
    raise InvalidTask(
        f"{source.subject} cannot be sent, because {changed!r} keeps changing.",
        fix="Stop what is writing to it, or list it in .skyignore.",
    )


@dataclass
class _Sender:
    source: Source
    call: Call
    progress: Progress | None
    is_local: bool
    sent_bytes: int = 0

    def send(self) -> bool:
        """Return whether the broker now holds the whole tree."""
        tree = self.source.tree
        missing = self._ask(tree, b"")
        if missing is None:
            missing = self._ask(tree, tree.encode())
        if missing:
            self._send_chunks(tree, {bytes.fromhex(digest) for digest in missing})
            missing = self._ask(tree, b"")
        return missing == []

    def _ask(self, tree: Tree, manifest: bytes) -> list[str] | None:
        answer = json.loads(self.call("POST", f"/trees/{tree.id}", manifest))
        missing: list[str] | None = answer["missing"]
        return missing

    def _send_chunks(self, tree: Tree, missing: set[bytes]) -> None:
        places = find_chunks(self.source.root, tree.entries, missing)
        sizes = {digest: size for digest, (_, _, _, size) in places.items()}
        total = self.sent_bytes + sum(sizes.values())
        packer = Packer(sizes, is_local=self.is_local)
        self._advance(0, total)
        while batch := packer.next_batch():
            body = packer.pack({digest: read_chunk(*places[digest]) for digest in batch})
            started = time.monotonic()
            self.call("POST", "/chunks", body)
            packer.record(len(body), time.monotonic() - started)
            self._advance(sum(batch.values()), total)

    def _advance(self, size: int, total: int) -> None:
        self.sent_bytes += size
        if self.progress:
            self.progress(self.sent_bytes, total)
