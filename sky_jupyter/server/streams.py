"""The base of the routes that stream. `node_runtime.frames` has the form of a followed log."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Iterable

from node_runtime import frames
from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.records import JobInfo
from sky_jupyter.server.handler import BrokerHandler

# Clients tell a stalled link from a quiet one by these, and keep their clocks moving.
HEARTBEAT_SECONDS = 1
# Soon after output, so that a display which held some back gets the chance to show it.
AFTER_OUTPUT_SECONDS = 0.1
_TEXT = "text/plain; charset=utf-8"


class StreamingHandler(BrokerHandler):
    def begin(self, content_type: str) -> None:
        self.set_header("Content-Type", content_type)
        # Tells nginx, which often stands before Jupyter, not to hold pieces back.
        self.set_header("X-Accel-Buffering", "no")
        self.request.connection.stream.set_nodelay(True)  # type: ignore[union-attr]

    async def send(self, *pieces: bytes) -> None:
        """Waits while the client is behind, and raises once it has gone."""
        for piece in pieces:
            self.write(piece)
        await self.flush()

    async def answer_with_text(self, pieces: Iterable[bytes]) -> None:
        self.begin(_TEXT)
        for piece in pieces:
            await self.send(piece)
            await _make_way()
        self.finish(set_content_type=_TEXT)

    async def send_log(self, offset: int, pieces: Iterable[bytes]) -> int:
        """Send pieces that follow one another from `offset`, and return where they end."""
        for piece in pieces:
            await self.send(log_frame_head(offset, len(piece)), piece)
            offset += len(piece)
            await _make_way()
        return offset

    def finish_frames(self, job: JobInfo | ManagedJobInfo | None = None) -> None:
        """A job's final record comes only here, after the whole of its log."""
        last = job_frame(job) if job and job.status.is_final else b""
        self.finish(last + frames.frame_head({"kind": "end"}), set_content_type=frames.CONTENT_TYPE)


def log_frame_head(offset: int, size: int = 0) -> bytes:
    """An empty one is a heartbeat, and tells the client where to go on should it reconnect."""
    return frames.frame_head({"kind": "log", "offset": offset}, size)


def job_frame(job: JobInfo | ManagedJobInfo) -> bytes:
    return frames.frame_head({"kind": "job", "job": dataclasses.asdict(job)})


async def _make_way() -> None:
    """A client that keeps up never makes a send wait, and others need the loop too."""
    await asyncio.sleep(0)
