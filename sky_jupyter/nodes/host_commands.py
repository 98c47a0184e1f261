"""Runs one command on a host to its end, with a deadline on every wait."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from sky_jupyter.providers import ErrorKind, ProviderError, RemoteProcess

Run = Callable[[Sequence[str]], Awaitable[RemoteProcess]]

_FACT = re.compile(r"^sky-jupyter (\w+) (.*)$", re.MULTILINE)
_PIECE_BYTES = 1 << 18
_STALL_SECONDS = 60
# Unpacking an interpreter onto a slow network disk.
_WORK_SECONDS = 300


@dataclass(frozen=True)
class Outcome:
    code: int
    output: str
    errors: str

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Its "sky-jupyter KEY VALUE" lines, among whatever the host's login scripts print."""
        return _FACT.findall(self.output)

    @property
    def complaint(self) -> str:
        lines = self.errors.strip().splitlines()
        return lines[-1].rstrip(".") if lines else f"exit code {self.code}"


async def run_to_end(run: Run, host: str, argv: Sequence[str], data: bytes = b"") -> Outcome:
    process = await run(argv)
    try:
        return await finish(process, host, data)
    finally:
        process.kill()


async def finish(
    process: RemoteProcess, host: str, data: bytes, on_output: Callable[[bytes], None] | None = None
) -> Outcome:
    """Send the rest of its input, and wait for its end. `on_output` gets each piece."""
    with lost_as_error(host):
        for start in range(0, len(data), _PIECE_BYTES):
            async with asyncio.timeout(_STALL_SECONDS):
                await process.write(data[start : start + _PIECE_BYTES])
        async with asyncio.timeout(_WORK_SECONDS if data else _STALL_SECONDS):
            await process.close_input()
            output = b""
            while piece := await process.read():
                output += piece
                if on_output:
                    on_output(piece)
            code, errors = await process.wait()
    return Outcome(code, os.fsdecode(output), errors)


@contextlib.contextmanager
def lost_as_error(host: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "stopped answering" if isinstance(error, TimeoutError) else f"was lost ({error})"
        message = f"{host} {cause} while the runtime was being installed."
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from None
