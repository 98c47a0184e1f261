"""Where a node's environment lies in its home, and how its files are written."""

from __future__ import annotations

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path


class Layout:
    def __init__(self, home: str | os.PathLike[str]) -> None:
        self.home = Path(home)
        self.runtime = self.home / ".sky-jupyter"
        self.venv = self.runtime / "venv"
        self.python = self.venv / "bin" / "python"
        # Apart from `venv/bin`, so that what a task installs and uninstalls never meets them.
        self.kernel_scripts = self.runtime / "kernel-scripts"
        self.spare_pip = self.runtime / "spare-pip"
        # What the environment was made from. Written last.
        self.stamp = self.venv / "made-from.json"
        self.mounts = self.runtime / "mounts.json"
        # `conda` and `uv`, then the programs that they fetch, and conda's root.
        self.commands = self.runtime / "commands"
        self.tools = self.runtime / "tools"
        self.conda = self.runtime / "conda"
        self.conda_script = self.conda / "etc" / "profile.d" / "conda.sh"

    def path_without_commands(self, variables: Mapping[str, str]) -> str:
        folders = variables.get("PATH", os.defpath).split(os.pathsep)
        return os.pathsep.join(folder for folder in folders if folder != str(self.commands))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.runtime.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.runtime / "environment.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def replace_file(path: Path, text: str, mode: int = 0o600) -> None:
    """Write all of `text` or nothing. A link at `path` is replaced, not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(os.fsencode(text))
            os.fchmod(descriptor, mode)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def read_file(path: Path) -> str | None:
    """Return the text as `replace_file` would write it back, or None if there is no file."""
    try:
        return os.fsdecode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
