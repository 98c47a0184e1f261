"""One submitted job, and what must be true of it once it has ended."""

import contextlib
import re
import shlex
import sys
import uuid
from pathlib import Path

import sky_jupyter as sky
from tests.chaos.invariants import require
from tests.chaos.moves import SECRET

PATIENCE_SECONDS = 300
_PROGRAM = str(Path(__file__).with_name("counting.py"))


class Work:
    def __init__(self, dice, folder):
        self._ledger = folder / uuid.uuid4().hex
        self._ledger.touch()
        self._lines, self._exit_code = dice.choice((10, 300, 3000)), dice.choice((0, 0, 0, 3))
        self._seconds = dice.choice((0, 2, 6, 12))
        self.job = None
        self._followed = []

    def task(self, **fields):
        numbers = map(str, (self._lines, self._seconds, self._exit_code))
        count = shlex.join([sys.executable, "-I", "-S", _PROGRAM, str(self._ledger), *numbers])
        run = f'[ "$SKYPILOT_NODE_RANK" != 0 ] || exec {count}'
        # A blank secret is taken from the store.
        return sky.Task(run=run, secrets={"KEY": SECRET, "STORED": None}, **fields)

    def follow(self, *, leaves_early):
        pieces = []
        with contextlib.closing(self.job.follow()) as updates:
            for update in updates:
                if isinstance(update, bytes):
                    pieces.append(update)
                    if leaves_early:
                        return
        self._followed.append(b"".join(pieces).decode())

    def check(self):
        job, is_managed = self.job, isinstance(self.job, sky.ManagedJob)
        runs, log = self._ledger.read_text().splitlines(), job.logs()
        self._ledger.unlink()
        is_once = set(runs) <= {"alone"} and (is_managed or len(runs) <= 1)
        require(is_once, f"A job ran twice: {job}, {runs}.")
        require(SECRET not in log + repr(vars(job.info)), f"A secret is in the answers for {job}.")
        require(all(it == log for it in self._followed), f"A follower saw another log of {job}.")

        # Each attempt counts from 0, and may be cut short.
        counted, attempts = 0, 0
        for number in map(int, re.findall(r"count (\d+) ", log)):
            require(number in (0, counted), f"A log has wrong lines: {job} at {counted}.")
            counted, attempts = number + 1, attempts + (number == 0)
        require(attempts <= len(runs), f"A log is doubled: that of {job}.")
        own_end = "FAILED" if self._exit_code else "SUCCEEDED"
        allowed = (own_end, "CANCELLED") if is_managed else (own_end, "CANCELLED", "FAILED_DRIVER")
        require(job.status in allowed, f"A job ended wrongly: {job}, {job.info.reason}")
        if job.status == own_end:
            require(counted == self._lines, f"A log has lost its end: {job} at {counted}.")
