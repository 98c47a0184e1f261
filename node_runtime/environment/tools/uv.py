"""Runs uv so that the node's environment stands where a machine's own Python would."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from node_runtime.environment.layout import Layout
from node_runtime.environment.tools.fetching import programs_of


def run(layout: Layout, name: str, arguments: list[str]) -> None:
    """Become the task's or the host's own uv if there is one, and otherwise the pinned one."""
    variables = dict(os.environ)
    program = _installed(layout, name) or str(programs_of(layout, "uv") / name)
    command = next((word for word in arguments if not word.startswith("-")), None)
    is_implicit = variables.get("VIRTUAL_ENV") == str(layout.venv) and "--active" not in arguments
    if name == "uv" and command == "pip" and _wants_system(arguments, variables):
        # uv would pass over the node's environment, and write to the host's Python.
        arguments = [word for word in arguments if word != "--system"]
        variables.pop("UV_SYSTEM_PYTHON", None)
        variables.setdefault("UV_PYTHON", _base_python(layout))
    elif is_implicit and (command != "pip" or _in_project()):
        # The task never activated it, so a project's own `.venv` comes first.
        del variables["VIRTUAL_ENV"]
    os.execve(program, [program, *arguments], variables)


def _installed(layout: Layout, name: str) -> str | None:
    for folder in layout.path_without_commands(os.environ).split(os.pathsep):
        # Another node's command, inherited by a job that a job submitted, would lead back here.
        is_of_a_node = Path(folder).parts[-2:] == layout.commands.parts[-2:]
        if not is_of_a_node and (found := shutil.which(name, path=folder)):
            return found
    return None


def _wants_system(arguments: list[str], variables: dict[str, str]) -> bool:
    by_default = variables.get("UV_SYSTEM_PYTHON", "").lower() in ("1", "true", "yes", "on")
    return "--system" in arguments or (by_default and "--no-system" not in arguments)


def _base_python(layout: Layout) -> str:
    prefix = os.environ.get("CONDA_PREFIX")
    in_conda = prefix and prefix != str(layout.conda)
    return f"{prefix}/bin/python" if in_conda else str(layout.python)


def _in_project() -> bool:
    here = Path.cwd()
    return any((folder / ".venv" / "pyvenv.cfg").exists() for folder in (here, *here.parents))
