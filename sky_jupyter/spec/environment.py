"""The `envs` and `secrets` sections. No error here shows a value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import readers
from .names import ENV_NAME_RULE, is_env_name
from .places import Place

_REFERENCE = "secrets:"
_SCOPES = ("personal", "workspace", "global")
_REGISTRY_LOGIN = ("SKYPILOT_DOCKER_USERNAME", "SKYPILOT_DOCKER_PASSWORD", "SKYPILOT_DOCKER_SERVER")


class Secrets(dict[str, str | None]):
    """Secrets by name, with None for a blank one. Printing it shows no value."""

    def __repr__(self) -> str:
        return repr({name: None if value is None else "***" for name, value in self.items()})


def read_envs(value: Any, at: Place) -> dict[str, str | None]:
    envs: dict[str, str | None] = {}
    for name, item in readers.mapping(value, at).items():
        if not is_env_name(name):
            raise readers.hiding_value(at / name).error("is not a valid name.", ENV_NAME_RULE)
        envs[name] = None if item is None else _read_env_value(item, at / name)
    return envs


def _read_env_value(value: Any, at: Place) -> str:
    if not isinstance(value, int | float):
        return readers.text(value, at)
    # Scripts written for SkyPilot compare with what it exports, so YAML's reading stands.
    if at.spelling not in (None, str(value)):
        at.warn(f"reaches the job as {value}, not {at.spelling}. Quote it to keep it as typed.")
    return str(value)


def read_secrets(value: Any, at: Place) -> Secrets:
    if isinstance(value, list):
        return Secrets({_secret_name(item, at, index): None for index, item in enumerate(value)})
    secrets = Secrets()
    for key, item in readers.mapping(value, at).items():
        name = _secret_name(key, at, key)
        if name != key and item is not None:
            raise (at / key).error("refers to a stored secret, so it cannot have a value too.")
        if item is not None or name not in secrets:
            secrets[name] = None if item is None else readers.text(item, at / key)
    return secrets


def _secret_name(written: Any, section: Place, key: str | int) -> str:
    if isinstance(written, str):
        name = written.removeprefix(_REFERENCE)
        scope, dot, rest = name.partition(".")
        name = rest if dot and scope in _SCOPES else name
        if is_env_name(name):
            return name
    # What stands in a name's place may be the secret itself, so only its line is given.
    lines = section.origin.lines
    if (*section.path, key) in lines:
        lines[section.path] = lines[(*section.path, key)]
    raise section.error(
        "has an entry whose name is not valid.", f"Write 'NAME:' for each. {ENV_NAME_RULE}"
    )


def combine(
    envs: Mapping[str, str | None],
    secrets: Mapping[str, str | None],
    new_envs: Mapping[str, str | None],
    new_secrets: Mapping[str, str | None],
    at: Place,
) -> tuple[dict[str, str], Secrets]:
    """Lay new values over the old. A name that either side calls a secret stays one."""
    merged = {**envs, **secrets, **new_envs, **new_secrets}
    hidden = Secrets({name: merged[name] for name in (*secrets, *new_secrets)})
    visible = {name: value for name, value in merged.items() if name not in hidden}
    if missing := [name for name, value in visible.items() if value is None]:
        others = f" (also missing: {', '.join(missing[1:])})" if missing[1:] else ""
        flags = " ".join(f"--env {name}=VALUE" for name in missing)
        fix = f"Pass {flags}. For a token or a password, use --secret in place of --env."
        raise (at / "envs" / missing[0]).error(f"has no value{others}.", fix)
    _check_registry_login(visible, at / "envs")
    _check_registry_login(hidden, at / "secrets")
    return {name: value for name, value in visible.items() if value is not None}, hidden


def _check_registry_login(section: Mapping[str, Any], at: Place) -> None:
    present = [name for name in _REGISTRY_LOGIN if name in section]
    if absent := present and [name for name in _REGISTRY_LOGIN if name not in section]:
        raise (at / present[0]).error(
            f"needs {' and '.join(absent)} beside it.",
            "Put all three under envs, or all three under secrets.",
        )
