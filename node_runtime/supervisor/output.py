"""Carries a step's output from its pipe to the log."""

import os

from node_runtime.supervisor.masking import Masker
from node_runtime.supervisor.protocol import LOG_GREW, STEP_OVER

# A larger buffer would be mapped and paged in afresh for every read.
_READ_BYTES = 1 << 16
_MAX_PIPE_BYTES = 1 << 20
_BACKGROUND_LOG_BYTES = 8 << 20


class Output:
    def __init__(self, log: bytes, secrets: list[bytes], events: int) -> None:
        # Not O_APPEND: if someone empties the file, the offsets that readers hold stay true.
        self._file: int | None = os.open(log, os.O_WRONLY | os.O_CREAT, 0o600)
        self.start = os.lseek(self._file, 0, os.SEEK_END)
        self.pipe, self.job_end = os.pipe()
        os.set_blocking(self.pipe, False)
        self.is_open = True
        self.errno = 0
        self._masker = Masker(secrets)
        self._events: int | None = events

    def copy(self) -> bool:
        """Pass on the next bytes, and return whether there were any."""
        try:
            data = os.read(self.pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        self.is_open = bool(data)
        self._write(self._masker.feed(data))
        return self.is_open

    def finish_log(self) -> None:
        # Bounded, since a background process may go on writing for ever.
        for _ in range(_MAX_PIPE_BYTES // _READ_BYTES):
            if not self.copy():
                break
        self._write(self._masker.flush())
        self._close_file()

    def announce_end(self) -> None:
        # macOS does not always report the end of a FIFO, hence the byte.
        self._notify(STEP_OVER)
        if self._events is not None:
            os.close(self._events)
            self._events = None

    def divert(self, background_log: bytes) -> None:
        """Send what background processes write from now on to a file of bounded size."""
        try:
            self._file = os.open(background_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError:
            self._file = None

    def _write(self, data: bytes) -> None:
        if self._file is None or not data:
            return
        try:
            if self._events is None and os.fstat(self._file).st_size > _BACKGROUND_LOG_BYTES:
                os.ftruncate(self._file, 0)
            while data:
                data = data[os.write(self._file, data) :]
        except OSError as error:
            # The pipe is still drained, so that no writer blocks.
            self.errno = error.errno or 0
            self._close_file()
        self._notify(LOG_GREW)

    def _close_file(self) -> None:
        file, self._file = self._file, None
        try:
            if file is not None:
                os.close(file)
        except OSError as error:
            # NFS reports a full disk only now.
            self.errno = self.errno or error.errno or 0

    def _notify(self, event: bytes) -> None:
        try:
            if self._events is not None:
                os.write(self._events, event)
        except (BlockingIOError, BrokenPipeError):
            # The agent is behind or away. It looks at the files when it comes back.
            return
