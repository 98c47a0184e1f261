"""One Slurm cluster, by way of its login node. It is a site here, since a cluster is ours."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from node_runtime.slurm.messages import Listing, Survey
from node_runtime.wire import from_json, to_json
from sky_jupyter.providers.contract import (
    ErrorKind,
    ProviderContext,
    ProviderError,
    RemoteProcess,
    Scope,
)
from sky_jupyter.providers.ssh.host import Hosts
from sky_jupyter.providers.ssh.login import Desk, Login
from sky_jupyter.providers.tasks import joined, shared

# Deleting a virtual environment from a network disk is the slowest.
_CALL_SECONDS = 300
# The advice that comes with a failed login is for the `ssh` provider.
_OUR_WORDS = {
    "Run `local up` with the right --ssh-user and --ssh-key-path": "Set its User and IdentityFile",
    "`local up`": "`check slurm`",
    "`check ssh`": "`check slurm`",
}


class Site:
    def __init__(self, name: str, desk: Desk, context: ProviderContext) -> None:
        self.name, self.desk = name, desk
        self._install_runtime = context.install_runtime
        self._hosts = Hosts(context.folder / "known_hosts", None)
        self._host = self._hosts.get(Login.parse(name), desk)
        self._installing: asyncio.Task[list[str]] | None = None
        # A listing that has not begun yet, and so will do for whoever asks now.
        self._next_listing: asyncio.Task[Listing] | None = None
        self._one_listing = asyncio.Lock()

    def use(self, desk: Desk) -> None:
        self.desk = self._host.desk = desk

    async def introduce(self, *, may_pin: bool) -> list[str]:
        with self._reworded():
            return await self._host.introduce(may_pin=may_pin)

    async def survey(self, workdir: str | None = None) -> Survey:
        return from_json(Survey, await self.call("survey", None, workdir))

    async def listing(self) -> Listing:
        """However many ask, the controller gets one question at a time."""
        if self._next_listing is None:
            self._next_listing = shared(self._list())
        return await joined(self._next_listing, self.name)

    async def call(self, name: str, account: str | None, *arguments: object) -> Any:
        """Make a call of `node_runtime.slurm.calls`, unless the login has become another's."""
        process, output = await self.start([name]), b""
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                await process.write(json.dumps([account, *arguments], default=to_json).encode())
                await process.close_input()
                while piece := await process.read():
                    output += piece
                code, errors = await process.wait()
        except TimeoutError:
            code, errors = 1, f"it did not answer in {_CALL_SECONDS} s"
        finally:
            process.kill()
        if code or not output.endswith(b"}\n"):
            # The runtime may have been deleted there.
            self._installing = None
            cause = errors.strip().rpartition("\n")[2] or f"it exited with {code}"
            message = f"The runtime on the login node of {self.name} failed: {cause}"
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)
        reply = json.loads(output.splitlines()[-1])
        if "result" in reply:
            return reply["result"]
        kind = ErrorKind(reply["kind"])
        # What one partition refuses, another may take.
        scope = Scope.OFFER if name == "submit" and kind is not ErrorKind.AUTH else None
        message = f"Slurm cluster {self.name}: {reply['message']}"
        raise ProviderError(kind, message, fix=reply["fix"], scope=scope)

    async def start(self, arguments: Sequence[str]) -> RemoteProcess:
        """Start `python -m node_runtime.slurm` on the login node."""
        with self._reworded():
            runtime = await self._runtime()
            return await self._host.run([*runtime[:-1], "node_runtime.slurm", *arguments])

    def close(self) -> None:
        for task in filter(None, (self._installing, self._next_listing)):
            task.cancel()
        self._hosts.keep_only(lambda login: False)

    async def _list(self) -> Listing:
        async with self._one_listing:
            self._next_listing = None
            return from_json(Listing, await self.call("listing", None))

    async def _runtime(self) -> list[str]:
        if self._install_runtime is None:
            message = "The slurm provider needs `install_runtime` in its context."
            raise ProviderError(ErrorKind.INVALID, message)
        task = self._installing
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            task = self._installing = shared(self._install_runtime(self._host.run, self.name))
        return await joined(task, self.name)

    @contextlib.contextmanager
    def _reworded(self) -> Iterator[None]:
        try:
            yield
        except ProviderError as error:
            message, fix = str(error), error.fix or ""
            words = dict(_OUR_WORDS)
            if self.desk.ssh_config:
                words[f"`ssh {self.name}`"] = f"`ssh -F {self.desk.ssh_config} {self.name}`"
            for theirs, ours in words.items():
                message, fix = message.replace(theirs, ours), fix.replace(theirs, ours)
            raise ProviderError(error.kind, message, fix=fix or None) from error
