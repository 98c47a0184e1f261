"""One readiness probe. What it says of a failure holds no header value, query or body."""

from __future__ import annotations

import asyncio
import re
from urllib.parse import quote

import httptools

from node_runtime.serve.deadlines import within
from node_runtime.serve.dialing import RelayFailed, dial
from node_runtime.serve.messages import ProbePlan, Route
from node_runtime.wire import Identity

PORT_CLOSED = "Nothing listens on the replica's port, $SKY_JUPYTER_PORT, at 127.0.0.1."

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_KEPT_IN_TARGETS = "/?%&=:@!$'()*+,;[]"
_HINTS = {
    401: " If it wants a key, give that in readiness_probe.headers.",
    403: " If it wants a key, give that in readiness_probe.headers.",
    404: " Check readiness_probe.path.",
    405: " A probe is a POST if it has readiness_probe.post_data, and otherwise a GET.",
    **dict.fromkeys(range(301, 309), " Redirects are not followed: check readiness_probe.path."),
}


class _Unsendable(Exception):
    pass


async def probe(plan: ProbePlan, route: Route, identity: Identity | None) -> str | None:
    """Return why the replica is not ready, or None if it is."""
    asked = f"{_method(plan)} {_target(plan).partition('?')[0]}"
    try:
        exchange = _exchange(_request(plan, route), route, identity)
        status = await within(plan.timeout_seconds, exchange)
    except _Unsendable as error:
        return f"The probe cannot be sent: {error}. Check readiness_probe.headers."
    except asyncio.TimeoutError:
        limit = f"{plan.timeout_seconds:g} s (readiness_probe.timeout_seconds)"
        return f"{asked} was not answered in {limit}."
    except httptools.HttpParserError:
        return f"The answer to {asked} was not plain HTTP."
    except OSError as error:
        return _connection_failure(error, route, asked)
    except (ValueError, OverflowError):
        return f"{route.host!r} with port {route.port} is not an address."
    if status == 200:
        return None
    return f"{asked} was answered with {status}, not 200.{_HINTS.get(status, '')}"


def _connection_failure(error: OSError, route: Route, asked: str) -> str:
    if isinstance(error, RelayFailed):
        return f"The gateway cannot use the replica's agent at {route.host}:{route.port}: {error}."
    if isinstance(error, ConnectionRefusedError):
        return PORT_CLOSED
    if isinstance(error, ConnectionResetError):
        return f"The replica closed the connection without answering {asked} in full."
    return f"The gateway cannot connect to the replica: {error.strerror or error}."


def _method(plan: ProbePlan) -> str:
    return "GET" if plan.post_data is None else "POST"


def _target(plan: ProbePlan) -> str:
    return quote(plan.path, safe=_KEPT_IN_TARGETS, errors="replace")


def _request(plan: ProbePlan, route: Route) -> bytes:
    body = (plan.post_data or "").encode(errors="replace")
    ours = {
        "Host": "127.0.0.1" if route.node_id else f"{route.host}:{route.port}",
        "User-Agent": "sky-jupyter-probe",
        "Accept": "*/*",
        "Connection": "close",
    }
    if plan.post_data is not None:
        ours |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
    theirs = {name.lower() for name in plan.headers}
    lines = [f"{_method(plan)} {_target(plan)} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in ours.items() if name.lower() not in theirs]
    lines += [_header(name, value.strip(" \t\r\n")) for name, value in plan.headers.items()]
    return "\r\n".join([*lines, "", ""]).encode(errors="replace") + body


def _header(name: str, value: str) -> str:
    if not _NAME.fullmatch(name):
        raise _Unsendable("a header's name has a character that HTTP does not allow")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise _Unsendable(f"{name} follows from post_data, and cannot be set")
    if _CONTROL.search(value):
        raise _Unsendable(f"the value of {name} has a line break or a control character")
    return f"{name}: {value}"


async def _exchange(request: bytes, route: Route, identity: Identity | None) -> int:
    answer = _Answer()
    transport = await dial(route, identity, answer)
    try:
        if not transport.is_closing():
            transport.write(request)
        await answer.ended.wait()
    finally:
        transport.abort()
    if answer.failure:
        raise answer.failure
    return answer.status


class _Answer(asyncio.Protocol):
    """Reads to the end, since a server may log a client that leaves early."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self.status = 0
        self.failure: Exception | None = None
        self._is_framed = False
        self._parser = httptools.HttpResponseParser(self)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._end(None)
        except httptools.HttpParserError as error:
            self._end(error)

    def connection_lost(self, exc: Exception | None) -> None:
        is_whole = self.status >= 200 and not self._is_framed and exc is None
        self._end(None if is_whole else ConnectionResetError())

    def on_header(self, name: bytes, value: bytes) -> None:
        self._is_framed |= name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        if not self.ended.is_set():
            self.status = self._parser.get_status_code()

    def on_message_complete(self) -> None:
        if self.status >= 200:
            self._end(None)

    def _end(self, failure: Exception | None) -> None:
        if not self.ended.is_set():
            self.failure = failure
            self.ended.set()
