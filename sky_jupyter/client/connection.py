"""HTTP to the broker: finding it, starting it, retrying, and turning answers into our errors."""

from __future__ import annotations

import contextlib
import contextvars
import json
import os
import random
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from node_runtime import __version__
from sky_jupyter import discovery
from sky_jupyter.client import broker_process, refusals
from sky_jupyter.discovery import BrokerAddress
from sky_jupyter.errors import (
    BrokerUnavailable,
    SkyError,
    UsageError,
)
from sky_jupyter.home import Home
from sky_jupyter.records import API_PATH, STREAM_HEADERS, VERSION_HEADER

T = TypeVar("T")

_REQUEST_TIMEOUT = httpx.Timeout(120, connect=10)
_is_patient = contextvars.ContextVar("is_patient", default=False)
_REQUEST_ATTEMPTS = 4
_STREAM_PATIENCE_SECONDS = 600
_BUSY_PATIENCE_SECONDS = 90
STOPPED = "the broker was stopped"


@dataclass(frozen=True)
class Reconnecting:
    """The stream broke or stalled. It will go on from where it was."""

    reason: str


class _Interrupted(Exception):
    """The broker gave no whole answer."""


class _AskedToWait(_Interrupted):
    """The broker did nothing, and will take the same request later."""

    def __init__(self, error: SkyError) -> None:
        super().__init__(error.message)
        self.error = error


@contextlib.contextmanager
def patiently() -> Iterator[None]:
    """For requests that take as long as the data that the broker moves for them."""
    token = _is_patient.set(True)
    try:
        yield
    finally:
        _is_patient.reset(token)


class Connection:
    """Every route can be repeated safely, so a broken request is simply sent again."""

    def __init__(self, home: Home, remote: BrokerAddress | None) -> None:
        self.home = home
        self.remote = remote
        # Added to each request's query, to make it about other users.
        self.about: Mapping[str, Any] = {}
        self._lock = threading.Lock()
        self._http: httpx.Client | None = None

    def find(self) -> BrokerAddress | None:
        return self.remote or discovery.find_broker(self.home)

    def callers_environment(self) -> dict[str, str] | None:
        """The variables to send along. They hold logins, so a remote broker gets none."""
        return None if self.remote else dict(os.environ)

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=params).json()

    def send(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        return self.request(method, path, content=json.dumps(body or {}).encode()).json()

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        content: bytes | None = None,
    ) -> httpx.Response:
        timeout = httpx.Timeout(None, connect=10) if _is_patient.get() else _REQUEST_TIMEOUT
        attempt, give_up_at = 0, time.monotonic() + _BUSY_PATIENCE_SECONDS
        while attempt < _REQUEST_ATTEMPTS:
            try:
                with self._open(method, path, params, content, timeout) as response:
                    response.read()
                    return response
            except _AskedToWait as refusal:
                if time.monotonic() > give_up_at:
                    raise refusal.error from None
                # Apart, so that those refused together do not come back together.
                time.sleep(random.uniform(0.5, 1.5))
                continue
            except _Interrupted as interruption:
                cause = str(interruption)
                if isinstance(interruption.__cause__, httpx.ReadTimeout):
                    break
            time.sleep(0.1 * attempt**2)
            attempt += 1
        raise self._unavailable(cause)

    def peek(self, path: str, timeout_seconds: float, **params: Any) -> Any | None:
        """Ask once, and only a broker that already runs."""
        if (address := self.find()) is None:
            return None
        timeout = httpx.Timeout(timeout_seconds)
        try:
            with self._open("GET", path, params, None, timeout, address) as response:
                return json.loads(response.read())
        except _AskedToWait as refusal:
            raise refusal.error from None
        except _Interrupted as interruption:
            cause = str(interruption)
        raise self._unavailable(cause)

    @contextlib.contextmanager
    def upgrade(self, path: str) -> Iterator[httpx.Response]:
        """Yield an answer whose connection has become a plain stream."""
        try:
            with self._open("GET", path, None, None, _REQUEST_TIMEOUT, None, STREAM_HEADERS) as it:
                if it.status_code != 101:
                    raise _Interrupted(f"it answered {it.status_code}, and opened no stream")
                yield it
        except _AskedToWait as refusal:
            raise refusal.error from None
        except _Interrupted as interruption:
            raise self._unavailable(str(interruption)) from None

    def stream(
        self,
        path: str,
        position: Callable[[], Mapping[str, Any]],
        parse: Callable[[Iterator[bytes]], Iterator[T]],
        stall_seconds: float,
        *,
        outwait_stop: bool = False,
    ) -> Generator[T | Reconnecting, None, None]:
        """Yield what `parse` finds until the caller stops, reopening at `position()` on a break.

        With `outwait_stop`, a broker that was stopped on purpose is waited for, never started.
        """
        heard_at, pause = time.monotonic(), 0.0
        while True:
            address = self.find() if outwait_stop else None
            if outwait_stop and address is None and not discovery.has_crashed(self.home):
                yield Reconnecting(STOPPED)
                time.sleep(0.25)
                heard_at = time.monotonic()
                continue
            try:
                timeout = httpx.Timeout(stall_seconds)
                with self._open("GET", path, position(), None, timeout, address) as response:
                    for item in parse(response.iter_bytes()):
                        yield item
                        heard_at, pause = time.monotonic(), 0.0
                cause = "it closed the connection"
            except _Interrupted as interruption:
                cause = str(interruption)
            if time.monotonic() - heard_at > _STREAM_PATIENCE_SECONDS:
                raise self._unavailable(cause)
            yield Reconnecting(cause)
            time.sleep(pause)
            pause = min(2 * pause + 0.1, 2)
            while not self.remote and broker_process.is_being_replaced(self.home):
                yield Reconnecting(STOPPED)
                time.sleep(0.25)

    @contextlib.contextmanager
    def _open(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None,
        content: bytes | None,
        timeout: httpx.Timeout,
        address: BrokerAddress | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[httpx.Response]:
        # Looked up each time: a dead broker's port may be someone else's by now.
        address = address or self.remote or discovery.ensure_broker(self.home)
        params = {**(params or {}), **self.about}
        try:
            with self._client().stream(
                method,
                f"{address.url}/{API_PATH}{path}",
                params={name: value for name, value in params.items() if value is not None},
                content=content,
                headers=[
                    (b"Authorization", f"token {address.token}".encode()),
                    *httpx.Headers(headers).raw,
                ],
                timeout=timeout,
            ) as response:
                if response.status_code >= 300:
                    response.read()
                    raise self._refusal(response, address)
                yield response
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise UsageError(
                f"{discovery.URL_VARIABLE} is not an HTTP address.",
                fix="Write it as https://HOST:PORT.",
            ) from None
        except httpx.LocalProtocolError:
            # Its text would quote the header.
            raise refusals.not_authorized(address) from None
        except httpx.TimeoutException as error:
            raise _Interrupted(f"it sent nothing for {timeout.read:g} s") from error
        except httpx.TransportError as error:
            if refusals.is_untrusted(error):
                raise refusals.untrusted(address) from None
            raise _Interrupted(str(error) or "the connection broke") from error

    def _client(self) -> httpx.Client:
        with self._lock:
            if self._http is None:
                address = self.remote or BrokerAddress("http://127.0.0.1", "")
                self._http = httpx.Client(
                    **discovery.http_options(address.url, address.certificate),
                    headers={VERSION_HEADER: __version__, "Accept-Encoding": "identity"},
                    limits=httpx.Limits(max_connections=None, keepalive_expiry=60),
                )
            return self._http

    def close(self) -> None:
        with self._lock:
            if self._http is not None:
                self._http.close()
                self._http = None

    def _refusal(self, response: httpx.Response, address: BrokerAddress) -> Exception:
        error = refusals.refusal(response, address, is_remote=self.remote is not None)
        if error is None:
            return _Interrupted(f"it answered {response.status_code}")
        return _AskedToWait(error) if "Retry-After" in response.headers else error

    def _unavailable(self, cause: str) -> BrokerUnavailable:
        return refusals.unavailable(self.remote, cause)
