"""A shell on a node, or a connection made from there."""

from __future__ import annotations

import contextlib
import io
import itertools
import queue
import threading
import time
from collections.abc import Callable

from node_runtime.frames import FrameReader
from node_runtime.reach.messages import PENDING, STDERR, STDOUT, Opening, Size
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.node_session import NodeSession, encode
from sky_jupyter.errors import Run, SkyError

# Blocks for the next input, and returns none at its end.
Read = Callable[[], bytes]
# Takes STDOUT or STDERR, and bytes.
Write = Callable[[int, bytes], None]

INPUT_BYTES = 1 << 20
_WATCH_SECONDS = 0.5


class Shell:
    def __init__(self, connection: Connection, cluster: str, rank: int, opening: Opening) -> None:
        self._cluster = cluster
        self._opening = opening
        self._session = NodeSession(connection, cluster, rank, "shells", opening.patience_seconds)
        self._batches: queue.Queue[bytes] = queue.Queue(1)
        self._sizes: queue.SimpleQueue[Size | None] = queue.SimpleQueue()
        self._failure: Exception | None = None

    def open(self) -> None:
        self._session.ask("open", body=encode(self._opening))

    def run(self, read: Read, write: Write) -> int:
        """Return the exit code of an open shell. `write` is called on this thread.

        However this ends, the shell is hung up.
        """
        self._in_background(lambda: self._send_input(read))
        self._in_background(self._fetch_output)
        self._in_background(self._keep_in_touch)
        frames = FrameReader()
        try:
            while True:
                for header, data in frames.feed(self._next_batch()):
                    if "exit" in header:
                        return int(header["exit"])
                    write(header["fd"], data)
        finally:
            self.close()

    def communicate(self, given: bytes) -> tuple[int, bytes, bytes]:
        """Open it, give it all its input, and return its exit code, output and errors."""
        source, output = io.BytesIO(given), {STDOUT: bytearray(), STDERR: bytearray()}
        self.open()
        code = self.run(lambda: source.read(INPUT_BYTES), lambda fd, data: output[fd].extend(data))
        return code, bytes(output[STDOUT]), bytes(output[STDERR])

    def resize(self, size: Size) -> None:
        """Returns at once, and is safe in a signal handler."""
        self._sizes.put(size)

    def close(self) -> None:
        self._session.close()
        self._sizes.put(None)

    def _next_batch(self) -> bytes:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._batches.get(timeout=_WATCH_SECONDS)
            if self._failure:
                raise self._failure
            if self._session.closed.is_set():
                raise SkyError("The shell was closed.")
            if time.monotonic() - self._session.answered_at > self._opening.patience_seconds:
                raise SkyError(
                    f"Cluster {self._cluster!r} has not answered for "
                    f"{self._opening.patience_seconds:g} s, so the shell is hung up.",
                    fix=Run("status", self._cluster),
                )

    def _send_input(self, read: Read) -> None:
        for number in itertools.count():
            data = read()
            while self._is_open and self._session.ask("input", number, data) == PENDING:
                pass
            if not data or not self._is_open:
                return

    def _fetch_output(self) -> None:
        number = 0
        while self._is_open:
            batch = self._session.ask("output", number)
            number += bool(batch)
            while batch and self._is_open:
                with contextlib.suppress(queue.Full):
                    self._batches.put(batch, timeout=_WATCH_SECONDS)
                    break

    def _keep_in_touch(self) -> None:
        """Also while a slow reader, such as a pager, holds up the output."""
        while self._is_open:
            try:
                if size := self._sizes.get(timeout=self._opening.patience_seconds / 5):
                    self._session.ask("resize", body=encode(size))
            except queue.Empty:
                self._session.ask("alive")

    @property
    def _is_open(self) -> bool:
        return not self._session.closed.is_set()

    def _in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._failure = self._failure or error

        threading.Thread(target=guarded, daemon=True).start()
