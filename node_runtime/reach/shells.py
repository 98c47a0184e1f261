"""An agent's open shells, by the ids that their clients chose."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass

from node_runtime.agent.handler import Parts, parse
from node_runtime.errors import AgentRefused
from node_runtime.reach.endpoints import open_endpoint
from node_runtime.reach.lease import Lease
from node_runtime.reach.messages import DONE, PENDING, Opening, Size
from node_runtime.reach.session import Session


@dataclass(frozen=True)
class _Shell:
    session: asyncio.Future[Session]
    lease: Lease
    held: contextlib.ExitStack


class Shells:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._open: dict[str, _Shell] = {}

    async def perform(self, key: str, operation: str, number: int, body: bytes) -> bytes:
        if operation == "close":
            self._close(key)
            return b""
        if operation == "open" and key not in self._open:
            self._begin(key, parse(Opening, body))
        session = await self._session(key)
        if operation == "input":
            return DONE if await session.take_input(number, body) else PENDING
        if operation == "output":
            return await session.output(number)
        if operation == "resize":
            session.resize(parse(Size, body))
        return b""

    def _begin(self, key: str, opening: Opening) -> None:
        with contextlib.ExitStack() as held:
            held.enter_context(self._parts.lifecycle.shell_open())
            lease = Lease(opening.patience_seconds, lambda: self._close(key))
            session = asyncio.ensure_future(self._start(opening))
            self._open[key] = _Shell(session, lease, held.pop_all())

    async def _start(self, opening: Opening) -> Session:
        return Session(await open_endpoint(self._parts.config, opening))

    async def _session(self, key: str) -> Session:
        if (shell := self._open.get(key)) is None:
            raise AgentRefused(
                410, "The shell was hung up: its link was down too long, or the agent restarted."
            )
        shell.lease.renew()
        try:
            return await shell.session
        except Exception:
            self._close(key)
            raise

    def _close(self, key: str) -> None:
        if shell := self._open.pop(key, None):
            shell.lease.cancel()
            shell.held.close()
            shell.session.add_done_callback(_hang_up)


def _hang_up(session: asyncio.Future[Session]) -> None:
    if not session.cancelled() and not session.exception():
        session.result().close()
