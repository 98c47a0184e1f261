"""Read how busy a node's GPUs are from nvidia-smi, which may be slow or stuck."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence

from node_runtime.host.gpus import GpusUnknown, catalog_name
from node_runtime.metrics_messages import GpuSample

TIMEOUT_SECONDS = 8.0
# A driver that is not kept loaded takes seconds to answer, so a sample may use the last answer.
_WAIT_SECONDS = 1
_FRESH_SECONDS = 10
_QUERY = (
    "--query-gpu=index,name,utilization.gpu,memory.used,memory.total",
    "--format=csv,noheader,nounits",
)
_ROW = re.compile(r"^ *(\d+), *(\S.*), *([^,\n]+), *([^,\n]+), *([^,\n]+?)\s*$", re.MULTILINE)

Reading = tuple[list[GpuSample], str | None]


class GpuMeter:
    def __init__(self, indices: Sequence[int]) -> None:
        self._indices = indices
        self._asking: asyncio.Task[None] | None = None
        self._latest: tuple[float, Reading] | None = None

    async def read(self, program: str) -> Reading:
        """Return the GPUs, and why any is missing. At most one nvidia-smi runs at a time."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._refresh(program))
        await asyncio.wait([self._asking], timeout=_WAIT_SECONDS)
        if self._latest and time.monotonic() - self._latest[0] < _FRESH_SECONDS:
            return self._latest[1]
        return [], "nvidia-smi has not answered yet."

    async def _refresh(self, program: str) -> None:
        reading: Reading
        try:
            reading = self._ours(await _ask(program))
        except GpusUnknown as error:
            reading = [], f"{error}."
        self._latest = time.monotonic(), reading

    def _ours(self, output: str) -> Reading:
        # It fails when any GPU of the host has, but still lists the others.
        listed = {gpu.index: gpu for gpu in (_parse(*row) for row in _ROW.findall(output))}
        gpus = [listed[index] for index in self._indices if index in listed]
        if missing := ", ".join(str(index) for index in self._indices if index not in listed):
            said = " ".join(_ROW.sub("", output).split())[:300]
            return gpus, f"nvidia-smi does not list GPU {missing}. {said}".strip()
        return gpus, None


async def _ask(program: str) -> str:
    try:
        process = await asyncio.create_subprocess_exec(
            program,
            *_QUERY,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise GpusUnknown(f"nvidia-smi could not be run: {error}") from error
    try:
        output, _ = await asyncio.wait_for(process.communicate(), TIMEOUT_SECONDS)
    except asyncio.TimeoutError:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        # One that is stuck in the driver outlives SIGKILL. Waiting keeps others from joining it.
        await process.wait()
        raise GpusUnknown(f"nvidia-smi did not answer in {TIMEOUT_SECONDS:g} seconds") from None
    return output.decode(errors="replace")


def _parse(index: str, product: str, busy: str, used: str, total: str) -> GpuSample:
    used_bytes, total_bytes = (int(mib) << 20 if mib.isdigit() else None for mib in (used, total))
    name = catalog_name(product, total_bytes and total_bytes / 2**30)
    percent = float(busy) if busy.isdigit() else None
    return GpuSample(int(index), name, percent, used_bytes, total_bytes)
