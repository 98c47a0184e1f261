"""The base of the broker's own routes."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sky_jupyter.broker.review import Review
from sky_jupyter.broker.tenancy.bodies import vetted
from sky_jupyter.errors import NotFound, Run, UsageError
from sky_jupyter.records import VERSION_HEADER
from sky_jupyter.server import oversight, rights
from sky_jupyter.server.bodies import read_body
from sky_jupyter.server.known_handler import KnownHandler
from sky_jupyter.spec import Config, load_config
from sky_jupyter.state.paging import WHOLE, Page
from sky_jupyter.team_records import Role
from sky_jupyter.timeline_svg import THEMES

T = TypeVar("T")


class BrokerHandler(KnownHandler):
    _named_user: str | None = None
    _is_about_all = False
    # Whether what it answers is cut down to names, status and cost.
    is_outlined = False
    # Any other route refuses `dry_run=true`, which it would else ignore and spend.
    takes_dry_run = False

    def check_rights(self) -> None:
        kind: type = type(self)
        method = self.request.method or "GET"
        route, right = rights.right_to(kind, method)
        user, all_users = self.get_query_argument("user", None), self.flag("all_users", False)
        right.check(self.person, route, user, all_users)
        if method != "GET" and not self.takes_dry_run and self.flag("dry_run", False):
            raise UsageError(
                "This route does not take dry_run, so nothing was done.",
                fix="For a plan, send the same body to its route under /plans.",
            )
        if not right.over_others:
            return
        if user is not None and not self.broker.team.users.has_been_known(user):
            raise NotFound(f"There is no user {user[:80]!r}.", fix=Run("api", "user", "ls"))
        self._named_user, self._is_about_all = user, all_users
        is_own = self.owner == self.person.name and not all_users
        self.is_outlined = not is_own or self.person.role is Role.VIEWER

    @property
    def owner(self) -> str:
        """Whose objects the request is about."""
        return self._named_user or self.person.name

    def listed(self, listing: Callable[[str], Sequence[T]]) -> Sequence[T]:
        """Return the owner's records, or everybody's if that was asked."""
        if self._is_about_all:
            return oversight.gather(oversight.owners(self.broker.parts.database), listing)
        found = listing(self.owner)
        return oversight.signed(self.owner, found) if self._named_user else found

    def paged(self, listing: Callable[[str, Page], Sequence[T]]) -> Sequence[T]:
        """Like `listed`, but pages of everybody's records go through one owner after another."""
        page = self.page
        if page == WHOLE or not self._is_about_all:
            return self.listed(lambda owner: listing(owner, page))

        def signed(owner: str, rest: Page) -> Sequence[T]:
            return oversight.signed(owner, listing(owner, rest))

        return page.across(oversight.owners(self.broker.parts.database), signed)

    def variables(self, sent: dict[str, str] | None) -> dict[str, str]:
        """For an admin's route. A shared broker's providers use its own host's credentials."""
        return sent or (dict(os.environ) if self.broker.parts.is_shared else {})

    def body(self, kind: type[T]) -> T:
        body = read_body(kind, self.request.body, self.request.headers.get(VERSION_HEADER))
        if self.recording:
            self.recording.note_body(body)
        return vetted(self.broker.parts, self.person.name, body)

    def number(self, name: str) -> int | None:
        text = self.get_query_argument(name, None)
        if text is not None and not is_whole_number(text):
            raise UsageError(f"{name} must be a whole number, 0 or more, not {text!r}.")
        return None if text is None else int(text)

    @property
    def page(self) -> Page:
        return Page(self.number("limit") or None, self.get_query_argument("after", None))

    def flag(self, name: str, default: bool) -> bool:
        text = self.get_query_argument(name, None)
        if text not in (None, "true", "false"):
            raise UsageError(f"{name} must be true or false, not {text!r}.")
        return default if text is None else text == "true"

    def since(self) -> float:
        text = self.get_query_argument("since", "0")
        with contextlib.suppress(ValueError):
            if math.isfinite(seconds := float(text)):
                return seconds
        raise UsageError(f"since must be seconds since the epoch, not {text!r}.")

    def theme(self) -> str | None:
        theme = self.get_query_argument("theme", None)
        if theme is not None and theme not in THEMES:
            raise UsageError(f"theme must be light or dark, not {theme!r}.")
        return theme

    def review(self) -> Review:
        is_dry_run = self.flag("dry_run", False)
        is_wanted, approved = self.flag("review", False), self.get_query_argument("approved", None)
        return Review(is_dry_run=is_dry_run, is_wanted=is_wanted, approved=approved)

    def home_config(self) -> Config:
        """As the file is now. For a page, which has no config of its own to send."""
        return load_config(self.broker.parts.home.config_file)

    def answer(self, value: Any) -> None:
        if self.recording:
            self.recording.note_answer(value)
        value = oversight.outline(value) if self.is_outlined else value
        self.finish(json.dumps(value, default=_fields))


def is_whole_number(text: str) -> bool:
    """Of a size that the database takes."""
    return text.isascii() and text.isdigit() and len(text) < 19


def _fields(record: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(record):
        raise TypeError(f"{type(record).__name__} is not a record.")
    return vars(record)
