"""What the provider remembers: its pools, and which hosts each cluster is on."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from node_runtime.host.nodes import NodeOrder
from node_runtime.wire import from_json, to_json
from sky_jupyter.home import write_private_file
from sky_jupyter.pools import HostInfo
from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.ssh.login import Desk, Login

_VERSION = 1


@dataclass
class Pool:
    name: str
    desk: Desk
    logins: list[Login]
    measured: list[HostInfo] = field(default_factory=list)


@dataclass
class Share:
    """The nodes of one cluster on one host."""

    login: Login
    folder: str
    internal_ip: str
    order: NodeOrder

    @property
    def node_ids(self) -> list[str]:
        return list(self.order.ids.values())


@dataclass
class Placement:
    """Written before any host is asked, so that no node can exist where we would not look."""

    pool: str
    tags: dict[str, str]
    shares: list[Share]
    is_created: bool = False


@dataclass
class Contents:
    version: int = _VERSION
    pools: dict[str, Pool] = field(default_factory=dict)
    # By the token that made them.
    placements: dict[str, Placement] = field(default_factory=dict)


class Store:
    """Change `pools` and `placements`, then `save`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "pools.json"
        self._loaded: Contents | None = None

    @property
    def pools(self) -> dict[str, Pool]:
        return self._contents().pools

    @property
    def placements(self) -> dict[str, Placement]:
        return self._contents().placements

    def save(self) -> None:
        """If it fails, the changes are undone."""
        text = json.dumps(to_json(self._contents()), indent=1)
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private_file(self._path, text.encode())
        except OSError as error:
            self._loaded = None
            message = f"Could not write {self._path}: {error.strerror}."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from error

    def _contents(self) -> Contents:
        if self._loaded is None:
            self._loaded = self._load()
        return self._loaded

    def _load(self) -> Contents:
        try:
            data = json.loads(self._path.read_bytes())
            if data["version"] > _VERSION:
                message = f"{self._path} was written by a newer sky-jupyter."
                raise ProviderError(ErrorKind.INVALID, message, fix="Upgrade sky-jupyter.")
            return from_json(Contents, data)
        except FileNotFoundError:
            return Contents()
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ProviderError(
                ErrorKind.UNKNOWN_OUTCOME,
                f"The list of SSH pools, {self._path}, cannot be read. No node has been touched.",
                fix="Restore it from a backup.",
            ) from error
