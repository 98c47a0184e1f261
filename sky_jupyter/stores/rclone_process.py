"""One run of rclone: its output, its progress and its failure."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from sky_jupyter.errors import StorageUnavailable

from .contract import Transferred, Watcher
from .rclone_errors import Cause, RcloneFailed
from .rclone_names import meant, spelled

# For a question, whose asker is waiting. The second try follows a bucket to its region.
BRIEF = ("--retries=1", "--low-level-retries=2", "--contimeout=5s", "--timeout=15s")
# A broken connection is taken up in mid-file, and a file that fails its hash is sent again.
PATIENT = ("--retries=3", "--low-level-retries=6", "--contimeout=15s", "--timeout=2m")
# A file whose time alone has changed is compared by hash, and then left as it is.
COPYING = ("--no-update-modtime", "--transfers=8")
_REPORTING = ("--stats=250ms", "--stats-log-level=NOTICE")
_LEFT_OUT = ("Can't follow symlink", "Can't transfer non file/directory")
# The next ten thousand files would fare no better.
_HOPELESS = (Cause.NO_BUCKET, Cause.BAD_CREDENTIALS)
_MOST_FAILURES_IN_A_ROW = 20
_GRACE_SECONDS = 5


class Rclone:
    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._program = program
        self._environment = {**environment, "RCLONE_CONFIG": os.devnull}

    def run(self, *arguments: str) -> bytes:
        with self.output(*arguments) as stream:
            return stream.read()

    @contextlib.contextmanager
    def output(self, *arguments: str) -> Iterator[IO[bytes]]:
        """Give what it prints, to be read to the end. An exception ends it early."""
        with (
            tempfile.TemporaryFile() as log,
            self._started(arguments, subprocess.PIPE, log) as process,
        ):
            assert process.stdout
            yield process.stdout
            if process.wait():
                log.seek(0)
                raise _failure(map(_entry, log), process.returncode)

    @contextlib.contextmanager
    def writing(self, file: IO[bytes], *arguments: str) -> Iterator[Callable[[], bool]]:
        """Let it print to `file`. Give a function that says whether it runs, or why it failed."""
        with tempfile.TemporaryFile() as log, self._started(arguments, file, log) as process:

            def is_running() -> bool:
                if status := process.poll():
                    log.seek(0)
                    raise _failure(map(_entry, log), status)
                return status is None

            yield is_running

    def transfer(
        self, *arguments: str, only: Iterable[str] | None = None, watcher: Watcher | None = None
    ) -> Transferred:
        """Run a command that works through many files, or `only` these."""
        watcher = watcher or Watcher()
        watcher.heed_stop()
        stats: dict[str, Any] = {}
        complaints: list[dict[str, Any]] = []
        left_out, in_a_row = set(), 0
        with (
            _listed(only) as (flags, names),
            self._started(
                (*arguments, *flags, *PATIENT, *_REPORTING), None, subprocess.PIPE, names
            ) as process,
        ):
            assert process.stderr
            # Its reports come several times a second, so a stop is seen without another thread.
            for entry in map(_entry, process.stderr):
                watcher.heed_stop()
                if "stats" in entry:
                    if _successes(entry["stats"]) > _successes(stats):
                        in_a_row = 0
                    stats = entry["stats"]
                    if stats["totalBytes"]:
                        watcher.report(stats["bytes"], max(stats["bytes"], stats["totalBytes"]))
                elif entry["msg"].startswith(_LEFT_OUT):
                    left_out.add(meant(entry["object"]))
                elif _is_complaint(entry):
                    complaints = [*complaints[:_MOST_FAILURES_IN_A_ROW], entry]
                    in_a_row += 1
                    failure = _failure(complaints, 1)
                    if failure.cause in _HOPELESS or in_a_row > _MOST_FAILURES_IN_A_ROW:
                        raise failure
            if process.wait():
                raise _failure(complaints, process.returncode)
        return Transferred(stats.get("transfers", 0), stats.get("bytes", 0), (*sorted(left_out),))

    @contextlib.contextmanager
    def _started(
        self,
        arguments: Sequence[str],
        stdout: int | IO[bytes] | None,
        stderr: int | IO[bytes],
        stdin: IO[bytes] | None = None,
    ) -> Iterator[subprocess.Popen[bytes]]:
        try:
            process = subprocess.Popen(
                [self._program, *arguments, "--use-json-log"],
                env=self._environment,
                stdin=stdin or subprocess.DEVNULL,
                stdout=stdout or subprocess.DEVNULL,
                stderr=stderr,
                # A kernel's interrupt goes to its whole group, background transfers included.
                start_new_session=True,
            )
        except OSError as error:
            raise StorageUnavailable(
                f"Could not run {self._program}: {error.strerror}.",
                fix="Set SKY_JUPYTER_RCLONE to an rclone that runs on this machine.",
            ) from error
        with process:
            try:
                yield process
            finally:
                _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Given the chance, rclone removes its partial files and abandons its multipart uploads."""
    if process.poll() is None:
        process.terminate()
        try:
            process.communicate(timeout=_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


@contextlib.contextmanager
def _listed(paths: Iterable[str] | None) -> Iterator[tuple[list[str], IO[bytes] | None]]:
    if paths is None:
        yield [], None
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(os.fsencode(spelled(path)) + b"\n" for path in paths)
        file.seek(0)
        yield ["--files-from-raw=-"], file


def _entry(line: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(entry := json.loads(line), dict) and "msg" in entry:
            return entry
    return {"level": "error", "msg": line.decode(errors="replace")}


def _successes(stats: Mapping[str, int]) -> int:
    return stats.get("transfers", 0) + stats.get("checks", 0)


def _is_complaint(entry: Mapping[str, Any]) -> bool:
    return entry.get("level") in ("error", "critical") or entry["msg"].startswith("Failed to")


def _failure(entries: Iterable[Mapping[str, Any]], status: int) -> RcloneFailed:
    failures = [
        RcloneFailed(entry["msg"], entry["object"] if _names_a_file(entry) else "")
        for entry in entries
        if _is_complaint(entry)
    ] or [RcloneFailed(f"rclone ended with status {status}")]
    return min(failures, key=lambda failure: failure.cause.value)


def _names_a_file(entry: Mapping[str, Any]) -> bool:
    return str(entry.get("objectType")).endswith("Object")
