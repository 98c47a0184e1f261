"""The includable SSH config. A client makes it, and the broker keeps it up to date."""

from __future__ import annotations

import base64
import contextlib
import glob
import hmac
import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from sky_jupyter.home import Home, write_private_file

KEY_ALIAS = "sky-jupyter"
# Every node also answers to its name with this, which no other host has.
SUFFIX = ".sky"

_MAX_INCLUDE_DEPTH = 4


class SshFolder:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.path = home.path / "ssh"
        self.config = self.path / "config"
        self.host_key = self.path / "host_key"
        self.known_hosts = self.path / "known_hosts"

    @property
    def include_line(self) -> str:
        return f"Include {_quoted(glob.escape(str(self.config)))}"

    def write_config(self, node_counts: Mapping[str, int]) -> list[str]:
        """List these clusters. Return the plain names that are left to the user's other hosts."""
        others = _OtherHosts(self.config)
        nodes = {
            f"{name}-worker{rank}": (name, rank)
            for name, count in node_counts.items()
            for rank in range(1, count)
        } | {name: (name, 0) for name in node_counts}
        taken = [alias for alias in sorted(nodes) if others.include(alias)]
        blocks = [
            self._block(alias + SUFFIX if alias in taken else f"{alias} {alias}{SUFFIX}", *node)
            for alias, node in sorted(nodes.items())
        ]
        text = "\n".join(["# sky-jupyter rewrites this file as clusters come and go.\n", *blocks])
        write_private_file(self.config, os.fsencode(text))
        return taken

    def _block(self, aliases: str, cluster: str, rank: int) -> str:
        # Its stderr is ssh's, which a library's warnings would soil.
        proxy = [sys.executable, "-P", "-Wignore", "-m", "sky_jupyter.commands.ssh_proxy"]
        command = shlex.join([*proxy, str(self._home.path), cluster, str(rank)])
        return (
            f"Host {aliases}\n"
            f"  ProxyCommand {command.replace('%', '%%')}\n"
            f"  HostKeyAlias {KEY_ALIAS}\n"
            f"  UserKnownHostsFile {_quoted(str(self.known_hosts).replace('%', '%%'))}\n"
            "  StrictHostKeyChecking yes\n"
            "  UpdateHostKeys no\n"
            "  CheckHostIP no\n"
            "  CanonicalizeHostname no\n"
        )


class _OtherHosts:
    """The names by which the user already reaches other machines."""

    def __init__(self, ours: Path) -> None:
        self._ours = os.path.realpath(ours)
        self._folder = Path(os.path.expanduser("~/.ssh"))
        known = (line.split()[0] for line in _lines(self._folder / "known_hosts"))
        names = {name for hosts in known for name in hosts.split(",")}
        self._hashed = [name for name in names if name.startswith("|1|")]
        names.update(self._declared(self._folder / "config", _MAX_INCLUDE_DEPTH), ["localhost"])
        self._names = {re.sub(r"^\[(.*)\]:\d+$", r"\1", name).lower() for name in names}

    def include(self, name: str) -> bool:
        name = name.lower()
        # With a dot, it may be any host on the internet.
        return "." in name or name in self._names or any(_hides(x, name) for x in self._hashed)

    def _declared(self, path: Path, depth: int) -> Iterator[str]:
        if not depth or os.path.realpath(path) == self._ours:
            return
        for line in _lines(path):
            keyword, *values = [word.strip('"') for word in re.findall(r'"[^"]*"|[^\s=]+|$', line)]
            if keyword.lower() in ("host", "hostname"):
                yield from values
            elif keyword.lower() == "include":
                for pattern in filter(None, values):
                    for found in glob.glob(str(self._folder / os.path.expanduser(pattern))):
                        yield from self._declared(Path(found), depth - 1)


def _hides(hashed: str, name: str) -> bool:
    with contextlib.suppress(ValueError):
        salt, digest = map(base64.b64decode, hashed.split("|")[2:])
        return hmac.digest(salt, name.encode(), "sha1") == digest
    return False


def _lines(path: Path) -> list[str]:
    try:
        return [line for line in os.fsdecode(path.read_bytes()).splitlines() if line.strip()]
    except OSError:
        return []


def _quoted(path: str) -> str:
    if re.fullmatch(r"[\w./%-]+", path):
        return path
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
