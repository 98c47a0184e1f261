"""The keys to log in with. One that has a passphrase is used only through the agent."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.ssh.login import Settings


@dataclass
class Identities:
    settings: Settings
    keys: list[asyncssh.SSHKeyPair] = field(default_factory=list)
    # For the message, if the host takes none.
    tried: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def refusal(self) -> ProviderError:
        settings = self.settings
        tried = f"Tried {', '.join(self.tried)}." if self.tried else "No key was found to try."
        refused = f"{settings.login.name} refused the login of {settings.user}."
        return ProviderError(
            ErrorKind.AUTH,
            " ".join([refused, tried, *self.problems]),
            fix="Run `local up` with the right --ssh-user and --ssh-key-path, or add the key to "
            "the host with ssh-copy-id. Passwords are not used.",
        )

    def add_files(self, in_agent: list[asyncssh.SSHKeyPair]) -> None:
        """Named keys go first, since a host hangs up after a few wrong ones."""
        for path in self.settings.key_paths:
            public = _public_half(path)
            if held := [key for key in in_agent if key.key_public_data == public]:
                self._add(held, f"{path} (in the agent)")
            elif path.exists():
                self._add_file(path)
        others = [key for key in in_agent if key not in self.keys]
        if others and self.settings.get("identitiesonly") != "yes":
            self._add(others, f"{len(others)} from the agent")

    def _add_file(self, path: Path) -> None:
        certificates = [each for each in self.settings.paths("certificatefile") if each.exists()]
        try:
            self._add(asyncssh.load_keypairs([str(path)], certlist=certificates), str(path))
        except OSError as error:
            self.problems.append(f"{path} could not be read: {error.strerror}.")
        except ValueError as error:
            if "passphrase" in str(error).lower() or "encrypt" in str(error).lower():
                self.problems.append(f"{path} has a passphrase: load it with `ssh-add {path}`.")
            else:
                self.problems.append(f"{path} is not a private key.")

    def _add(self, keys: Sequence[asyncssh.SSHKeyPair], described: str) -> None:
        self.keys += keys
        self.tried.append(described)


@contextlib.asynccontextmanager
async def identities(settings: Settings) -> AsyncIterator[Identities]:
    found = Identities(settings)
    async with contextlib.AsyncExitStack() as stack:
        in_agent: list[asyncssh.SSHKeyPair] = []
        if path := settings.agent_path:
            try:
                agent = await stack.enter_async_context(asyncssh.connect_agent(path))
                in_agent += await agent.get_keys()
            except (OSError, ValueError):
                found.problems.append(
                    f"The agent at {path} does not answer: `check ssh` records the one you use now."
                )
        await asyncio.to_thread(found.add_files, in_agent)
        yield found


def _public_half(path: Path) -> bytes | None:
    # An OpenSSH private key holds its public half in the clear.
    for candidate in (f"{path}.pub", path):
        with contextlib.suppress(OSError, ValueError):
            return asyncssh.read_public_key(candidate).public_data
    return None
