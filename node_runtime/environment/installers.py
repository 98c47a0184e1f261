"""Carry the user's pip and uv settings into a node's home, less those that say where to install.

They are copied, not named in a variable: that would outrank the task's own settings.
"""

from __future__ import annotations

import configparser
import io
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.layout import read_file, replace_file

_HEADER = "# Copied by sky-jupyter before each job. Delete this line to keep your own changes.\n"
_PIP_DESTINATIONS = ("user", "target", "prefix", "root", "python", "src")
_UV_DESTINATIONS = re.compile(r"^\s*(pip\.)?(system|target|prefix|python)\s*=.*\n?", re.MULTILINE)


def copy_pip_settings(
    home: Path, user_home: Path, kernel_prefix: Path | None, user: Mapping[str, str]
) -> str:
    """Write the node's lowest-ranking pip settings, and return them."""
    settings = configparser.RawConfigParser(strict=False)
    for path in _pip_files(user_home, kernel_prefix, user):
        try:
            settings.read_string(_read_if_allowed(path) or "")
        except configparser.Error:
            # The parser's own message quotes the line, which may hold a password.
            raise EnvironmentUnavailable(
                f"pip's settings in {path} cannot be read. `pip config list` shows the fault."
            ) from None
    for section in ("global", "install"):
        if not settings.has_section(section):
            settings.add_section(section)
        # pip skips an empty value, and it also cancels one in the machine's own settings.
        settings[section].update(dict.fromkeys(_PIP_DESTINATIONS, ""))
    text = io.StringIO()
    settings.write(text)
    _write_unless_taken(home / ".pip" / "pip.conf", text.getvalue())
    return text.getvalue()


def copy_uv_settings(home: Path, user_home: Path, user: Mapping[str, str]) -> str:
    """Write the node's uv settings, and return them."""
    source = user.get("UV_CONFIG_FILE") or _config_folder(user_home, user) / "uv" / "uv.toml"
    text = _UV_DESTINATIONS.sub("", _read_if_allowed(Path(source)) or "")
    copy = home / ".config" / "uv" / "uv.toml"
    if text or copy.exists():
        _write_unless_taken(copy, text)
    return text


def _pip_files(user_home: Path, kernel_prefix: Path | None, user: Mapping[str, str]) -> list[Path]:
    """Return the files that the user's pip reads beyond the machine's, lowest rank first."""
    named = user.get("PIP_CONFIG_FILE")
    if named == "/dev/null":
        return []
    of_kernel = [kernel_prefix / "pip.conf"] if kernel_prefix else []
    if named and Path(named).exists():
        return [*of_kernel, Path(named)]
    folders = [user_home / ".pip", _config_folder(user_home, user) / "pip"]
    if sys.platform == "darwin":
        folders.append(user_home / "Library" / "Application Support" / "pip")
    return [*(folder / "pip.conf" for folder in folders), *of_kernel]


def _config_folder(user_home: Path, user: Mapping[str, str]) -> Path:
    return Path(user.get("XDG_CONFIG_HOME") or user_home / ".config")


def _read_if_allowed(path: Path) -> str | None:
    try:
        return read_file(path)
    except PermissionError:
        return None  # The user's own installers cannot read it either.


def _write_unless_taken(path: Path, text: str) -> None:
    present = read_file(path)
    if present is None or (present.startswith(_HEADER) and present != _HEADER + text):
        replace_file(path, _HEADER + text)
