"""A step's folder: the handle by which any agent, now or later, reaches its supervisor."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from node_runtime.supervisor import protocol

# For systems that fail to report the end of a FIFO, as macOS may.
_FALLBACK_CHECK_SECONDS = 2


class StepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.script = path / "script.sh"
        self.record_path = str(path / "record")
        self._events = path / "events"
        self._control = path / "control"

    @property
    def marker(self) -> bytes:
        """The environment entry, with its terminator, that the step's processes carry."""
        return os.fsencode(f"{protocol.STEP_MARKER}={self.path}\0")

    def create(self, script: str) -> None:
        self.remove()
        self.path.mkdir(mode=0o700, parents=True)
        os.mkfifo(self._events, 0o600)
        os.mkfifo(self._control, 0o600)
        with open(os.open(self.script, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(script.encode(errors="surrogateescape"))
        protocol.write_record(self.record_path, {})

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def read_record(self) -> protocol.Record | None:
        return protocol.read_record(self.record_path)

    @contextlib.contextmanager
    def supervisor_ends(self) -> Iterator[tuple[int, int]]:
        """Open the FIFOs for a supervisor to inherit, so that it counts as alive from its fork."""
        with contextlib.ExitStack() as stack:

            def opened(path: Path, mode: int) -> int:
                descriptor = os.open(path, mode | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                return descriptor

            # The writing end opens only while there is a reader.
            opened(self._events, os.O_RDONLY)
            yield opened(self._events, os.O_WRONLY), opened(self._control, os.O_RDWR)

    def is_supervised(self) -> bool:
        return self._tell(b"")

    def ask_to_stop(self) -> None:
        self._tell(b"x")

    async def watch(self, on_output: Callable[[], None]) -> None:
        """Return when the supervisor has recorded the step's end, or is gone."""
        try:
            events = os.open(self._events, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return
        try:
            while True:
                with contextlib.suppress(BlockingIOError):
                    news = os.read(events, 1 << 16)
                    if not news or news.endswith(protocol.STEP_OVER):
                        return
                    on_output()
                await _until_readable(events)
        finally:
            os.close(events)

    def _tell(self, message: bytes) -> bool:
        try:
            control = os.open(self._control, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with contextlib.suppress(BlockingIOError, BrokenPipeError):
            if message:
                os.write(control, message)
        os.close(control)
        return True


async def _until_readable(descriptor: int) -> None:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, woken.set)
    timer = loop.call_later(_FALLBACK_CHECK_SECONDS, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)
