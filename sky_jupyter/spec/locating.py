"""Finding a key by its current name, however the task spelled it."""

from __future__ import annotations

import re

from .infra import LOCATION_KEYS
from .places import KeyPath, Origin, dotted
from .resources import OLDER_SPELLINGS


def locate(origin: Origin, key: str) -> str:
    for path, flag in origin.flags.items():
        if dotted(path) == key:
            return flag
    for path, line in origin.lines.items():
        if key in _names(path):
            return f"{origin.source}, line {line}"
    return ""


def _names(path: KeyPath) -> list[str]:
    written = dotted(path)
    name = re.sub(r"^experimental\.config_overrides", "config", written)
    name = re.sub(r"^resources\.(any_of|ordered)\[\d+\]\.", "resources.", name)
    if name in ("config.hooks", "resources.autostop.hook"):
        return [written, "hooks", "config.hooks"]
    if name == "file_mounts":
        return [name, "storage_mounts"]
    section, _, key = name.partition(".")
    if section != "resources":
        return [written, name]
    if key == "infra":
        return [written, name, *(f"resources.{part}" for part in LOCATION_KEYS)]
    current = "infra" if key in LOCATION_KEYS else OLDER_SPELLINGS.get(key, key)
    return [written, name, f"resources.{current}"]
