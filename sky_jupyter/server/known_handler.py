"""What the broker's routes know of their caller: who it is, and that changes are recorded."""

from __future__ import annotations

import asyncio
import functools
import inspect
from typing import Any

from sky_jupyter.broker.broker import Broker
from sky_jupyter.broker.team.person import Person
from sky_jupyter.errors import SkyError
from sky_jupyter.records import API_PATH
from sky_jupyter.server.base import BROKER_SETTING, GuardedHandler, as_sky_error
from sky_jupyter.server.identity import DOOR_SETTING, Door, token_in
from sky_jupyter.server.recording import Recording, is_recorded


class KnownHandler(GuardedHandler):
    """A request goes through these steps, and ends at the first that raises:

    1. `GuardedHandler.prepare` checks its token.
    2. If it changes something, it goes into the record, so that a refusal is there too.
    3. `check_rights` judges its caller.
    4. `_supervise` runs the route's method, and ends it if the caller is no longer let in.
    """

    recording: Recording | None = None
    _waiting: asyncio.Task[Any] | None = None
    _ended_by: SkyError | None = None

    @property
    def broker(self) -> Broker:
        broker: Broker = self.settings[BROKER_SETTING]
        return broker

    @property
    def person(self) -> Person:
        person: Person = self.current_user.person
        return person

    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        method = self.request.method or "GET"
        if self._finished or method == "OPTIONS":
            return
        route = self.request.path.partition(f"/{API_PATH}")[2]
        if is_recorded(method, route):
            owner, requests = self.get_query_argument("user", None), self.broker.team.requests
            action = f"{method} {route}"
            self.recording = Recording(requests, self.person.name, owner, action, self._end)
        self.check_rights()
        # tornado has no hook around `get` or `post`, but looks them up only once this returns.
        # A decorator on each would do, until a route forgot it.
        name = method.lower()
        setattr(self, name, functools.partial(self._supervise, name))

    def check_rights(self) -> None:
        """Raise unless `person` may make this request."""
        raise NotImplementedError

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        if self.recording:
            self.recording.error = as_sky_error(kwargs.get("exc_info", (None, None))[1])
        super().write_error(status_code, **kwargs)

    def on_finish(self) -> None:
        super().on_finish()
        self._finish_recording(self.get_status())

    async def _supervise(self, name: str, *arguments: str) -> None:
        # Uncovers the route's own method, and ends the cycle that would keep the request's body.
        delattr(self, name)
        try:
            if inspect.isawaitable(running := getattr(self, name)(*arguments)):
                await self._while_let_in(running)
        except Exception as error:
            # No error page follows for an answer that had begun.
            if self.recording and self._headers_written:
                self.recording.error = as_sky_error(error)
                self._finish_recording(500)
            raise
        if self._finished:
            self._finish_recording(self.get_status())

    async def _while_let_in(self, running: Any) -> None:
        door: Door = self.settings[DOOR_SETTING]
        token = token_in(self.request.headers.get("Authorization", ""))
        stream = self.request.connection.stream  # type: ignore[union-attr]
        self._waiting = asyncio.current_task()
        try:
            with door.watching(token, self.person, self._end):
                await running
        except asyncio.CancelledError:
            if not (self._ended_by and self._waiting):
                raise
            self._waiting.uncancel()
            # A two-way stream has left tornado's hands.
            if self._finished:
                stream.close()
            raise self._ended_by from None
        finally:
            self._waiting = None

    def _end(self, reason: SkyError) -> None:
        if self._waiting and not self._ended_by:
            self._ended_by = reason
            self._waiting.cancel()

    def _finish_recording(self, http_status: int) -> None:
        if recording := self.recording:
            self.recording = None
            recording.finish(http_status)
