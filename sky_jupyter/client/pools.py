"""Asking the broker about pools of SSH hosts, with files and paths resolved on this side."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from node_runtime.wire import from_json, to_json
from sky_jupyter.client.settings import read_config
from sky_jupyter.errors import UsageError
from sky_jupyter.pools import PoolInfo, PoolRequest
from sky_jupyter.spec.text_files import as_saved

if TYPE_CHECKING:
    from sky_jupyter.client import Client

Hosts = str | os.PathLike[str] | Iterable[str]

_NEEDED_VARIABLES = ("HOME", "PATH", "SSH_AUTH_SOCK")
_MAX_FILE_BYTES = 1 << 20
_LIST_SUFFIXES = (".txt", ".csv", ".list", ".yaml", ".yml")


def add_pools(
    client: Client,
    ips: Hosts | None,
    user: str | None,
    key_path: str | os.PathLike[str] | None,
    name: str | None,
) -> list[PoolInfo]:
    is_remote = client.connection.remote is not None
    if key_path is not None and not is_remote:
        key_path = os.path.abspath(os.path.expanduser(key_path))
    key = None if key_path is None else os.fspath(key_path)
    request = PoolRequest(name, [] if ips is None else read_hosts(ips), user, key)
    variables = {each: os.environ[each] for each in _NEEDED_VARIABLES if each in os.environ}
    body = to_json(request) | {
        "config": read_config(client.connection.home).to_json(),
        "environment": None if is_remote else variables,
    }
    return [from_json(PoolInfo, each) for each in client.connection.send("POST", "/pools", body)]


def remove_pool(client: Client, name: str | None) -> PoolInfo:
    return from_json(PoolInfo, client.connection.send("POST", "/pools/down", {"name": name}))


def list_pools(client: Client) -> list[PoolInfo]:
    return [from_json(PoolInfo, each) for each in client.connection.get("/pools")]


def read_hosts(given: Hosts) -> list[str]:
    """Take a list, names joined by commas, or the path of a file that holds them."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_path(given)):
        hosts, source = _read_file(Path(given).expanduser()), os.fspath(given)
    else:
        text = given if isinstance(given, str) else ",".join(given)
        hosts, source = text.replace(",", " ").split(), "--ips"
    if not hosts:
        raise UsageError(f"{source} names no host.", fix="Give at least one.")
    return hosts


def _is_path(text: str) -> bool:
    looks_like_one = ("/" in text and "://" not in text) or text.endswith(_LIST_SUFFIXES)
    return looks_like_one or os.path.isfile(text)


def _read_file(path: Path) -> list[str]:
    hosts: list[str] = []
    for number, line in enumerate(_read_text(path).splitlines(), 1):
        fields = [each.strip().strip("\"'") for each in re.split("[,;]", line.partition("#")[0])]
        # "node1 slots=4" and "10.0.0.1 node1" would each be misread as two hosts.
        if any(len(each.split()) > 1 for each in fields) or not "".join(fields).isprintable():
            raise UsageError(
                f"Line {number} of {path} is not a host.",
                fix="Write one HOST or USER@HOST:PORT on each line, and comments after #.",
            )
        hosts += filter(None, fields)
    return hosts


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is too large to be a list of hosts.")
        return as_saved(data)
    except OSError as error:
        raise UsageError(f"The list of hosts {path} cannot be read: {error.strerror}.") from error
