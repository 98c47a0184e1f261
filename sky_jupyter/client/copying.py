"""`cp`: joining a source and a sink, one of them here and one on a node."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from node_runtime.errors import DISK_FULL_ERRNOS
from node_runtime.files.errors import ChunkUnavailable, TransferError
from node_runtime.files.messages import missing_chunks
from node_runtime.files.tree import Tree
from node_runtime.reach.copy_sink import CopySink
from node_runtime.reach.copy_source import CopySource
from node_runtime.reach.messages import PENDING, START_OVER, Placing
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.node_session import NodeSession, encode
from sky_jupyter.errors import DiskFull, SkyError, UsageError

Progress = Callable[[str, int, int], None]

_MAX_ROUNDS = 5
_PATIENCE_SECONDS = 120
_ON_NODE = re.compile(r"([A-Za-z][A-Za-z0-9._-]*):(.*)", re.DOTALL)


@dataclass(frozen=True)
class Copied:
    # The file or folder that now equals the source, on the machine that holds it.
    path: str
    # Files and symlinks, with those that were right already.
    files: int
    size_bytes: int
    sent_bytes: int


def copy(
    connection: Connection,
    source: str,
    destination: str,
    *,
    rank: int = 0,
    progress: Progress | None = None,
) -> Copied:
    transfer = _Transfer(connection, source, destination, rank, progress)
    failed = f"Cannot copy {source!r} to {destination!r}."
    try:
        return transfer.run()
    except TransferError as error:
        raise SkyError(f"{failed} {error}") from error
    except SkyError as error:
        error.message = f"{failed} {error.message}"
        raise
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS:
            fix = "Free some space and copy again. What has arrived is kept."
            raise DiskFull(f"{failed} This machine's disk is full.", fix=fix) from error
        raise SkyError(f"{failed} {error.strerror}: {error.filename!r}.") from error


class _Transfer:
    def __init__(
        self,
        connection: Connection,
        source: str,
        destination: str,
        rank: int,
        progress: Progress | None,
    ) -> None:
        (origin, self._path), (target, place) = _split(source), _split(destination)
        if bool(origin) == bool(target):
            raise UsageError(
                "One side of a copy must be CLUSTER:PATH, and the other a path on this machine.",
                fix="Put ./ before a local name that holds a colon.",
            )
        self._connection = connection
        self._cluster, self._rank, self._is_upload = origin or target, rank, bool(target)
        self._placing = Placing(place, _name_of(self._path), source)
        self._progress = progress
        self._sent_bytes = 0

    def run(self) -> Copied:
        private = self._connection.home.path
        for _ in range(_MAX_ROUNDS):
            session = NodeSession(
                self._connection, self._cluster, self._rank, "copies", _PATIENCE_SECONDS
            )
            try:
                with contextlib.closing(session):
                    if self._is_upload:
                        return self._round(CopySource(private), _NodeSide(session))
                    return self._round(_NodeSide(session), CopySink(private))
            except ChunkUnavailable as error:
                cause = error
        raise TransferError(f"{cause} Stop what is writing to it, and copy again.")

    def _round(self, source: CopySource | _NodeSide, sink: CopySink | _NodeSide) -> Copied:
        manifest = source.list(self._path)
        tree = Tree.decode(manifest)
        missing = sink.plan(self._placing, manifest)
        total = self._sent_bytes + sum(missing_chunks(tree, missing).values())
        while self._sent_bytes < total:
            pack = source.want(missing) if missing else source.read()
            missing = b""
            self._sent_bytes += sink.write(pack)
            if self._progress:
                self._progress(self._placing.source, self._sent_bytes, total)
        return Copied(sink.finish(), tree.file_count, tree.size_bytes, self._sent_bytes)


class _NodeSide:
    """The methods of a CopySource and a CopySink on the node."""

    def __init__(self, session: NodeSession) -> None:
        self._session = session
        self._numbers = itertools.count()

    def list(self, path: str) -> bytes:
        return self._step("list", os.fsencode(path))

    def want(self, missing: bytes) -> bytes:
        return self._step("want", missing)

    def read(self) -> bytes:
        return self._step("read")

    def plan(self, placing: Placing, manifest: bytes) -> bytes:
        return self._step("plan", encode(placing) + b"\n" + manifest)

    def write(self, pack: bytes) -> int:
        return int(self._step("write", pack))

    def finish(self) -> str:
        return os.fsdecode(self._step("finish"))

    def _step(self, operation: str, body: bytes = b"") -> bytes:
        number = next(self._numbers)
        while (answer := self._session.ask(operation, number, body)) == PENDING:
            # The node has it. Only the first step can begin a copy again, after a restart.
            body = b"" if number else body
        if answer.startswith(START_OVER):
            raise ChunkUnavailable(os.fsdecode(answer[1:]))
        return answer[1:]


def is_download(source: str) -> bool:
    return bool(_split(source)[0])


def _split(written: str) -> tuple[str, str]:
    """Return the cluster, which is empty for this machine, and the path."""
    if not written or "\0" in written:
        raise UsageError(f"{written!r} is not a path.")
    if "://" in written:
        raise UsageError(f"{written!r} is a URL.", fix="Give a local path, or CLUSTER:PATH.")
    if (match := _ON_NODE.fullmatch(written)) and not os.path.splitdrive(written)[0]:
        return match[1], match[2]
    return "", os.path.expanduser(written)


def _name_of(path: str) -> str:
    """From what the user wrote, so that a node has no say in where its files land."""
    name = os.path.basename(path.rstrip("/"))
    return "" if name in (".", "..") or path.rstrip("/") == "~" else name
