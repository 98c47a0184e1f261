"""Whether a host is who it was: by the user's known_hosts, or else by our own pins."""

from __future__ import annotations

import contextlib
import shlex
from pathlib import Path

import asyncssh

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.ssh.login import Settings


class HostKeys:
    """What is known of one host, before connecting. Building it reads files."""

    def __init__(self, settings: Settings, pins: Path, *, may_pin: bool) -> None:
        self._host, self._pins = settings.login.name, pins
        self._is_strict = settings.get("stricthostkeychecking") in ("true", "yes")
        self._may_pin = may_pin and not self._is_strict
        plain = settings.port == 22
        self._name = settings.get("hostkeyalias") or (
            settings.hostname if plain else f"[{settings.hostname}]:{settings.port}"
        )
        self._keys: list[asyncssh.SSHKey] = []
        self._authorities: list[asyncssh.SSHKey] = []
        self._revoked: list[asyncssh.SSHKey] = []
        self._sources: list[Path] = []
        self._stranger: asyncssh.SSHKey | None = None
        for path in settings.known_hosts_paths:
            self._learn(path)
        if not self._keys:
            self._learn(pins)

    @property
    def trusted(self) -> tuple[list[asyncssh.SSHKey], ...]:
        return self._keys, self._authorities, self._revoked

    def meet_stranger(self, key: asyncssh.SSHKey) -> bool:
        """Return whether to go on with a key that is not among the trusted."""
        self._stranger = key
        return self._may_pin and not self._keys

    def accept(self, key: asyncssh.SSHKey | None) -> list[str]:
        """Pin a stranger that has proved its key. Describe the key if only our pin vouches."""
        if self._stranger:
            self._pins.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            public = b" ".join(self._stranger.export_public_key().split()[:2]).decode()
            with self._pins.open("a") as pins:
                pins.write(f"{self._name} {public}\n")
        is_pinned = self._stranger or self._pins in self._sources
        return [f"{self._host} {_describe(key)}"] if key and is_pinned else []

    def refusal(self, cause: str) -> ProviderError:
        shown = f" It shows {_describe(self._stranger)}." if self._stranger else f" ({cause})"
        if "revoked" in cause:
            message, fix = f"The host key of {self._host} is revoked.", "Ask who runs the host."
        elif self._keys:
            forget = " && ".join(
                shlex.join(["ssh-keygen", "-R", self._name, "-f", str(path)])
                for path in self._sources
            )
            message = (
                f"The host key of {self._host} has changed, so nothing was sent to it.{shown} "
                "The host was reinstalled, or another machine is posing as it."
            )
            fix = f"If you can confirm the new key, run `{forget}` and then `local up` again."
        else:
            message = f"The host key of {self._host} is not known.{shown}"
            fix = (
                "StrictHostKeyChecking is on, so add the key to known_hosts yourself."
                if self._is_strict
                else "Run `local up` again, which shows the key and pins it."
            )
        return ProviderError(ErrorKind.AUTH, message, fix=fix)

    def _learn(self, path: Path) -> None:
        known = asyncssh.SSHKnownHosts()
        with contextlib.suppress(OSError):
            for line in path.read_text(errors="replace").splitlines():
                # As OpenSSH does, pass over a line that makes no sense.
                with contextlib.suppress(ValueError):
                    known.load(line)
        # The port is in the name: given apart, it would let port 22's key stand for any port's.
        keys, authorities, revoked, *_ = known.match(self._name, "", None)
        self._keys += keys
        self._authorities += authorities
        self._revoked += revoked
        self._sources += [path] if keys else []


def _describe(key: asyncssh.SSHKey) -> str:
    return f"{key.get_algorithm()} {key.get_fingerprint()}"
