"""One of a service's logs: a replica's, the controller's or the balancer's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Generator
from typing import Any

from sky_jupyter.client.connection import Connection, Reconnecting
from sky_jupyter.client.job_handle import read_frames
from sky_jupyter.client.settings import stall_seconds
from sky_jupyter.errors import UsageError

CONTROLLER, BALANCER = "controller", "balancer"


def service_path(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]([\w.-]*[A-Za-z0-9])?", name, re.A)):
        raise UsageError(
            f"{name!r} is not a valid service name.",
            fix="Start with a letter, end with a letter or digit, "
            "and use only letters, digits, '-', '_' and '.'.",
        )
    return f"/services/{name}"


class ServiceLog:
    """Remembers how far it has been read. With `tail`, it starts that many lines from the end."""

    def __init__(
        self, connection: Connection, name: str, source: str | int, tail: int | None = None
    ) -> None:
        self.name, self.source = name, source
        self._connection = connection
        self._path = f"{service_path(name)}/log"
        self._position: dict[str, Any] = {"source": source, "tail": tail}

    @property
    def title(self) -> str:
        part = f"Replica {self.source}" if isinstance(self.source, int) else f"The {self.source}"
        return f"{part} of {self.name}"

    def read(self) -> bytes:
        """Return what has been added since the last call."""
        params = {**self._position, "wait": False}
        answer = self._connection.request("GET", self._path, params=params).content
        return b"".join(self._take(*frame) for frame in read_frames(iter([answer])))

    def follow(self, *, wait: bool = True) -> Generator[bytes | Reconnecting, None, None]:
        """Yield each piece once, across any break, until its writer ends. Some are empty."""
        stream = self._connection.stream(
            self._path,
            lambda: {**self._position, "wait": wait},
            read_frames,
            stall_seconds(self._connection.home),
        )
        with contextlib.closing(stream):
            for frame in stream:
                if isinstance(frame, Reconnecting):
                    yield frame
                elif frame[0]["kind"] == "end":
                    return
                else:
                    yield self._take(*frame)

    def _take(self, header: dict[str, Any], payload: bytes) -> bytes:
        if header["kind"] != "log":
            return b""
        self._position.update(tail=None, offset=header["offset"] + len(payload))
        return payload
