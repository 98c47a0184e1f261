"""Sending a submission whose price the user may want to see first."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Protocol, TypeVar

from node_runtime.wire import from_json, to_json
from sky_jupyter.client.connection import Connection
from sky_jupyter.plan_records import Plan


class _Answer(Protocol):
    @property
    def plan(self) -> Plan | None: ...


A = TypeVar("A", bound=_Answer)


class Approval:
    """One submission's. A plan that was approved is not shown again after the upload."""

    def __init__(self, connection: Connection, approve: Callable[[Plan], None] | None) -> None:
        """`approve` is shown each paid plan before anything is recorded, and raises to refuse."""
        self._connection, self._approve = connection, approve
        self._key: str | None = None

    def submit(self, path: str, submission: object, kind: type[A], *, dry_run: bool = False) -> A:
        """Send it again for as long as the broker answers with a plan that was not shown."""
        body = json.dumps(to_json(submission)).encode()
        query = {"dry_run": dry_run or None, "review": bool(self._approve)}
        while True:
            params = {**query, "approved": self._key}
            response = self._connection.request("POST", path, params=params, content=body)
            answer = from_json(kind, response.json())
            if answer.plan is None or self._approve is None or dry_run:
                return answer
            self._approve(answer.plan)
            self._key = answer.plan.key
