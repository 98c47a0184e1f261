"""The rules for names that people choose."""

from __future__ import annotations

import re

from sky_jupyter.errors import UsageError

MAX_CLUSTER_NAME_LENGTH = 63
ENV_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
ENV_NAME_RULE = "Start with a letter or '_', and use only letters, digits and '_'."


def check_cluster_name(name: str) -> None:
    """Raise UsageError unless `name` can name a cluster."""
    if len(name) > MAX_CLUSTER_NAME_LENGTH:
        raise UsageError(
            f"The cluster name {name[:20] + '...'!r} has {len(name)} characters.",
            fix=f"Use at most {MAX_CLUSTER_NAME_LENGTH}.",
        )
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9._-]*[A-Za-z0-9])?", name):
        raise UsageError(
            f"{name!r} is not a valid cluster name.",
            fix="Start with a letter, end with a letter or digit, "
            "and use only letters, digits, '-', '_' and '.'.",
        )


def is_env_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def check_env_name(name: str) -> None:
    """Raise UsageError unless `name` can name an environment variable."""
    if not is_env_name(name):
        raise UsageError(
            f"{without_value(name)!r} is not a valid variable name.", fix=ENV_NAME_RULE
        )


def without_value(name: str) -> str:
    """Cut a mistyped `NAME=value` or `NAME:value` short, as the value may be a secret."""
    return re.sub(r"(?s)(?<=\S)([=:\s]).+", r"\1...", name, count=1)
