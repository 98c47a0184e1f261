"""Looks at the host's processes: through `/proc` on Linux, where importing psutil would cost
more than the rest of a supervisor, and through psutil elsewhere."""

from __future__ import annotations

import os
import sys


class Process:
    """`pid` and `started` together tell it from a later process with the same number."""

    __slots__ = ("parent", "pid", "session", "started")

    def __init__(self, pid: int, parent: int, session: int, started: float) -> None:
        self.pid, self.parent, self.session, self.started = pid, parent, session, started

    @property
    def identity(self) -> tuple[int, float]:
        return self.pid, self.started


class ProcTable:
    def pids(self) -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]

    def look_up(self, pid: int) -> Process | None:
        """Return None for one that has ended, even if nobody has collected its exit code."""
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        # A main thread that has left shows as a zombie while the other threads go on.
        if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
            return None
        return Process(pid, parent=int(fields[1]), session=int(fields[3]), started=int(fields[19]))

    def environment(self, pid: int) -> list[bytes]:
        return _read(f"/proc/{pid}/environ").split(b"\0")

    def boot(self) -> str:
        return _read("/proc/sys/kernel/random/boot_id").decode().strip()


class PsutilTable:
    def __init__(self) -> None:
        import psutil

        self._psutil = psutil

    def pids(self) -> list[int]:
        return self._psutil.pids()

    def look_up(self, pid: int) -> Process | None:
        try:
            process = self._psutil.Process(pid)
            if process.status() == self._psutil.STATUS_ZOMBIE:
                return None
            return Process(pid, process.ppid(), os.getsid(pid), process.create_time())
        except (self._psutil.Error, OSError):
            return None

    def environment(self, pid: int) -> list[bytes]:
        try:
            variables = self._psutil.Process(pid).environ()
        except (self._psutil.Error, OSError):
            return []
        return [os.fsencode(f"{name}={value}") for name, value in variables.items()]

    def boot(self) -> str:
        # To the minute, since it is worked out from a clock that gets corrected.
        return str(round(self._psutil.boot_time() / 60))


def host_table() -> ProcTable | PsutilTable:
    return ProcTable() if sys.platform == "linux" else PsutilTable()


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
