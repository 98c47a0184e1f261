"""Commands that run under the node's Python: pip, and the kernel's console scripts."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from node_runtime.environment.layout import Layout, read_file, replace_file
from node_runtime.wire import Interpreter

# Installers go through `sh` when the path is long or has a space, and uv's may be relative.
_THROUGH_SH = re.compile(rb"#!/bin/sh\n'''exec' .*/(python|pypy)[\w.]*['\"]? ")
_DIRECT = re.compile(rb"#! ?(/.*)/(python|pypy)[\w.]*\s")


def write_pip_commands(layout: Layout, minor_version: str) -> None:
    for name in ("pip", "pip3", f"pip{minor_version}"):
        _write_command(layout.python.with_name(name), str(layout.python), "-m", "pip")


def wrap_kernel_scripts(layout: Layout, interpreter: Interpreter) -> None:
    """Give each of the kernel's console scripts a twin that sees what the node installed."""
    found: dict[str, str] = {}
    for folder in script_folders(interpreter):
        for script in _console_scripts(folder, interpreter):
            found.setdefault(script.name, script.path)
    layout.kernel_scripts.mkdir(exist_ok=True)
    for name, path in found.items():
        _write_command(layout.kernel_scripts / name, str(layout.python), path)
    for name in set(os.listdir(layout.kernel_scripts)) - set(found):
        (layout.kernel_scripts / name).unlink()


def script_folders(interpreter: Interpreter) -> list[Path]:
    """Return the environment's own, then those that go with the user's and the base's packages."""
    folders = [Path(interpreter.scripts)] if interpreter.scripts else []
    for packages in map(Path, interpreter.site_packages):
        if packages.match("lib*/*/site-packages"):
            folders.append(packages.parents[2] / "bin")
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _console_scripts(folder: Path, interpreter: Interpreter) -> Iterator[os.DirEntry[str]]:
    # Tools with an environment of their own, as pipx links them, must keep their Python.
    ours = {os.path.realpath(folder), os.path.realpath(os.path.dirname(interpreter.executable))}
    with os.scandir(folder) as entries:
        for entry in entries:
            head = _head(entry)
            if direct := _DIRECT.match(head):
                if os.path.realpath(os.fsdecode(direct[1])) in ours:
                    yield entry
            elif _THROUGH_SH.match(head) and not entry.is_symlink():
                yield entry


def _head(entry: os.DirEntry[str]) -> bytes:
    try:
        if entry.is_file():
            with open(entry, "rb", buffering=0) as file:
                return file.read(4096)
    except OSError:
        pass  # What cannot be read cannot be run as a script either.
    return b""


def _write_command(path: Path, *argv: str) -> None:
    text = f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'
    if read_file(path) != text:
        replace_file(path, text, mode=0o755)
