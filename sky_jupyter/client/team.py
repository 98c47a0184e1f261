"""Asking the broker about its users, their tokens and their requests."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from node_runtime.wire import from_json
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.job import Job
from sky_jupyter.client.listing import Listing, read_listing
from sky_jupyter.client.managed_job import ManagedJob
from sky_jupyter.errors import Run, UsageError
from sky_jupyter.managed_records import ManagedJobInfo
from sky_jupyter.records import JobInfo
from sky_jupyter.team_records import NewToken, RequestInfo, TokenInfo, UserInfo

# In place of a role: whichever JupyterHub gives.
HUBS_ROLE = "hub"


class Team:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def users(self) -> Listing[UserInfo]:
        return self._listing(UserInfo, "/users")

    def add_user(self, name: str, role: str | None) -> UserInfo:
        added = self._connection.send("POST", "/users", {"name": name, "role": role})
        return from_json(UserInfo, added)

    def set_role(self, name: str, role: str) -> UserInfo:
        body = {"role": None if role == HUBS_ROLE else role}
        return from_json(UserInfo, self._connection.send("PUT", _user_route(name), body))

    def remove_user(self, name: str) -> UserInfo:
        return from_json(UserInfo, self._connection.send("DELETE", _user_route(name)))

    def tokens(self, user: str | None, all_users: bool) -> Listing[TokenInfo]:
        return self._listing(TokenInfo, "/tokens", user=user, all_users=all_users)

    def create_token(self, user: str | None, note: str, expires_seconds: float | None) -> NewToken:
        body = {"user": user, "note": note, "expires_seconds": expires_seconds}
        return from_json(NewToken, self._connection.send("POST", "/tokens", body))

    def revoke_token(self, token_id: str) -> TokenInfo:
        route = f"/tokens/{_checked(token_id, 'token', Run('api', 'token', 'ls'))}"
        return from_json(TokenInfo, self._connection.send("DELETE", route))

    def requests(
        self, user: str | None, all_users: bool, limit: int | None
    ) -> Listing[RequestInfo]:
        return self._listing(RequestInfo, "/requests", user=user, all_users=all_users, limit=limit)

    def request(self, request_id: str) -> RequestInfo:
        return from_json(RequestInfo, self._connection.get(_request_route(request_id)))

    def cancel(self, request_id: str) -> RequestInfo:
        route = f"{_request_route(request_id)}/cancel"
        return from_json(RequestInfo, self._connection.send("POST", route))

    def work_of(self, request: RequestInfo) -> Job | ManagedJob | None:
        """The one job that it started, if that is ours to read."""
        connection = self._connection
        if request.user != connection.get("/info")["user"]:
            return None
        if request.job_uid:
            return Job(connection, from_json(JobInfo, connection.get(f"/jobs/{request.job_uid}")))
        if len(request.managed_ids) == 1:
            found = connection.get(f"/managed/{request.managed_ids[0]}")
            return ManagedJob(connection, from_json(ManagedJobInfo, found))
        return None

    def _listing(self, kind: type[Any], route: str, **query: Any) -> Listing[Any]:
        found = self._connection.get(route, **query)
        return read_listing(kind, found)


def _user_route(name: str) -> str:
    if not name.strip("."):
        raise UsageError(f"{name!r} is not a user's name.", fix=Run("api", "user", "ls"))
    return f"/users/{quote(name, safe='', errors='replace')}"


def _request_route(request_id: str) -> str:
    return f"/requests/{_checked(request_id, 'request', Run('api', 'status'))}"


def _checked(given: str, noun: str, fix: Run) -> str:
    # Neither sent nor quoted, since a token itself is easily given by mistake.
    if not re.fullmatch("[0-9a-f]{12}", given):
        raise UsageError(f"A {noun}'s id is 12 hexadecimal digits.", fix=fix)
    return given
