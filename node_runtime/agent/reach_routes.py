"""Shells and copies. `node_runtime.reach.messages` describes the exchange."""

from __future__ import annotations

from node_runtime.agent.handler import Handler


class ShellHandler(Handler):
    async def post(self, key: str, operation: str, number: str) -> None:
        from node_runtime.reach.shells import Shells

        shells = self.settings.setdefault("shells", Shells(self.parts))
        self.write(await shells.perform(key, operation, int(number), self.take_body()))


class CopyHandler(Handler):
    async def post(self, key: str, operation: str, number: str) -> None:
        from node_runtime.reach.copies import Copies

        copies = self.settings.setdefault("copies", Copies(self.parts))
        self.write(await copies.perform(key, operation, int(number), self.take_body()))


ROUTES: dict[str, type[Handler]] = {
    "/v1/shells/([0-9a-f]{32})/(open|input|output|resize|alive|close)/([0-9]{1,18})": ShellHandler,
    "/v1/copies/([0-9a-f]{32})/(list|want|read|plan|write|finish|close)/([0-9]{1,18})": CopyHandler,
}
