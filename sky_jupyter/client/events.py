"""Following the broker's event stream."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from node_runtime.wire import from_json
from sky_jupyter.client.connection import Connection, Reconnecting
from sky_jupyter.client.settings import stall_seconds
from sky_jupyter.records import ClusterInfo, JobInfo

Record = ClusterInfo | JobInfo


def watch(connection: Connection, ids: Sequence[str]) -> Generator[Record | None, None, None]:
    """Yield these clusters and jobs as they are, then each change, and None about each second."""
    position: dict[str, Any] = {"id": list(ids)}
    stall = stall_seconds(connection.home)
    for event in connection.stream("/events", lambda: position, _parse, stall):
        if event is None or isinstance(event, Reconnecting):
            yield None
            continue
        position["cursor"] = event["id"]
        data = json.loads(event["data"])
        if event["event"] == "snapshot":
            yield from (from_json(ClusterInfo, each) for each in data["clusters"])
            yield from (from_json(JobInfo, each) for each in data["jobs"])
        elif event["event"] == "cluster":
            yield from_json(ClusterInfo, data)
        elif event["event"] == "job":
            yield from_json(JobInfo, data)


def _parse(pieces: Iterator[bytes]) -> Iterator[dict[str, str] | None]:
    """Split server-sent events, as the broker writes them. A comment is a heartbeat."""
    pending = b""
    for piece in pieces:
        *blocks, pending = (pending + piece).split(b"\n\n")
        for block in blocks:
            fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
            yield fields if "event" in fields else None
