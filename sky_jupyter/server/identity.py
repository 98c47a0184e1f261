"""Who a request is from, and ending it when that is no longer so."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from jupyter_server.auth import IdentityProvider, User
from tornado import web

from sky_jupyter.broker.broker import Broker
from sky_jupyter.broker.team import tokens
from sky_jupyter.broker.team.person import Person
from sky_jupyter.errors import InvalidConfig, NotAuthorized, SkyError
from sky_jupyter.server.identity_hub import Hub
from sky_jupyter.state.outages import DatabaseAway

log = logging.getLogger(__name__)

DOOR_SETTING = "sky_jupyter_door"
# For what nobody tells us of: an expiry, or a change at the Hub.
_RECHECK_SECONDS = 30
_HUB_TOKEN = re.compile(r"[!-~]{8,1000}")

End = Callable[[SkyError], None]


def token_in(authorization: str) -> str:
    scheme, _, given = authorization.partition(" ")
    return given.strip() if scheme.lower() in ("token", "bearer") else ""


class Door:
    def __init__(self, broker: Broker, private_token: str) -> None:
        self._team, self._private_token = broker.team, private_token.encode()
        self._signals = broker.parts.database.signals
        config = broker.parts.config
        self.hub = Hub(config) if config.get("broker.jupyterhub.api_url") else None
        if self.hub and not broker.parts.is_shared:
            raise InvalidConfig(
                "broker.jupyterhub lets other people in, and this broker is not shared.",
                fix="Set `broker.shared: true` too.",
            )
        self._inside: dict[End, tuple[str, Person]] = {}
        self._watching: asyncio.Task[None] | None = None

    async def identify(self, token: str) -> Person | None:
        """None for a stranger. Raises, with the reason, for someone who is no longer let in."""
        if hmac.compare_digest(token.encode(errors="replace"), self._private_token):
            return self._team.users.home_owner
        if token.startswith(tokens.PREFIX):
            return self._team.tokens.person(token)
        if self.hub and _HUB_TOKEN.fullmatch(token) and (user := await self.hub.user(token)):
            return self._team.users.from_hub(user.name, user.role)
        return None

    @contextlib.contextmanager
    def watching(self, token: str, person: Person, end: End) -> Iterator[None]:
        """Call `end` if, within the block, the token stops standing for that person and role."""
        self._watching = self._watching or asyncio.create_task(self._watch())
        self._inside[end] = token, person
        try:
            yield
        finally:
            del self._inside[end]

    async def _watch(self) -> None:
        with self._signals.listen(self._team.topic) as changes:
            while True:
                inside = list(self._inside.items())
                await asyncio.gather(*(self._recheck(end, *held) for end, held in inside))
                await changes.wait(_RECHECK_SECONDS)

    async def _recheck(self, end: End, token: str, person: Person) -> None:
        try:
            if await self.identify(token) == person:
                return
            reason = NotAuthorized("Your token or your role changed during the request.")
        except NotAuthorized as refusal:
            reason = refusal
        except (SkyError, DatabaseAway):
            # The Hub or the database could not be asked, which is not a no.
            return
        except Exception:
            # One task watches every open request, and nothing would start it again.
            log.exception("A token could not be checked again.")
            return
        if end in self._inside:
            end(reason)


class KnownUser(User):
    def __init__(self, person: Person) -> None:
        super().__init__(person.name)
        self.person = person


class TokenIdentity(IdentityProvider):
    """A token in the header is the only way in. There are no cookies and no login page."""

    async def get_user(self, handler: web.RequestHandler) -> User | None:
        door: Door = handler.settings[DOOR_SETTING]
        person = await door.identify(token_in(handler.request.headers.get("Authorization", "")))
        return KnownUser(person) if person else None

    def is_token_authenticated(self, handler: web.RequestHandler) -> bool:
        return getattr(handler, "_jupyter_current_user", None) is not None

    def get_handlers(self) -> list[Any]:
        return []
