"""Read the pools of SkyPilot's ~/.sky/ssh_node_pools.yaml."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.ssh.login import Desk, Login

_SHARED_KEYS = {"user", "identity_file"}


def skypilot_file(desk: Desk) -> Path:
    return Path(desk.home, ".sky", "ssh_node_pools.yaml")


def read_pools(path: Path, only: str | None) -> dict[str, list[Login]]:
    """Return nothing if the file, or the pool asked for, is not there."""
    try:
        # Every value stays text: a host named 010 or `no` is not a number or a truth.
        pools = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise _invalid(f"{path} cannot be read: {error.strerror}.") from error
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise _invalid(
            f"{path} is not YAML{f' at line {mark.line + 1}' if mark else ''}."
        ) from None
    if not isinstance(pools, dict):
        raise _invalid(f"{path} must map each pool's name to its hosts.")
    return {
        name: _logins(pool, f"Pool {name!r} in {path}")
        for name, pool in pools.items()
        if only in (None, name)
    }


def _logins(pool: Any, where: str) -> list[Login]:
    if not (isinstance(pool, dict) and isinstance(pool.get("hosts"), list) and pool["hosts"]):
        raise _invalid(f"{where} needs `hosts`, a list that is not empty.")
    shared = {key: value for key, value in pool.items() if key != "hosts"}
    _check_keys(shared, _SHARED_KEYS, where)
    logins = []
    for host in pool["hosts"]:
        own = host if isinstance(host, dict) else {"ip": host}
        _check_keys(own, {"ip", *_SHARED_KEYS}, where)
        if "ip" not in own:
            raise _invalid(f"{where} has a host without `ip`.")
        given = shared | {key: value for key, value in own.items() if value}
        logins.append(
            Login.parse(own["ip"], given.get("user") or None, given.get("identity_file") or None)
        )
    return logins


def _check_keys(given: dict[str, Any], known: set[str], where: str) -> None:
    for key, value in given.items():
        if key == "password" and value:
            raise ProviderError(
                ErrorKind.INVALID,
                f"{where} has `password`. sky-jupyter logs in by key and never uses sudo.",
                fix="Remove it, or name the hosts with `local up --ips`.",
            )
        if key not in {*known, "password"}:
            raise _invalid(f"{where} has `{key}`, which is not one of: {', '.join(sorted(known))}.")
        if not isinstance(value, str):
            raise _invalid(f"{where} has a `{key}` that is not text.")


def _invalid(message: str) -> ProviderError:
    return ProviderError(ErrorKind.INVALID, message, fix="Correct the file, and try again.")
