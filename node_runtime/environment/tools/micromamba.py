"""Runs a conda command line with micromamba, inside the node's folder."""

from __future__ import annotations

import os
import re

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.layout import Layout, read_file
from node_runtime.environment.tools.fetching import programs_of

_CONFIG_VERBS = {
    "--add": "prepend",
    "--prepend": "prepend",
    "--append": "append",
    "--set": "set",
    "--remove": "remove",
    "--remove-key": "remove-key",
    "--show": "list",
    "--show-sources": "sources",
}
_PYTHON_VERSION = re.compile(r"python==?(\d+\.\d+)")


def run(layout: Layout, arguments: list[str]) -> None:
    _keep_base_python(layout, arguments)
    program = str(programs_of(layout, "micromamba") / "micromamba")
    variables = {
        **os.environ,
        "HOME": str(layout.home),
        "MAMBA_ROOT_PREFIX": str(layout.conda),
        "CONDA_PREFIX": os.environ.get("CONDA_PREFIX") or str(layout.conda),
        # These outrank the machine's own settings, which may name a conda that others share.
        "CONDA_ENVS_DIRS": str(layout.conda / "envs"),
        "CONDA_PKGS_DIRS": os.environ.get("CONDA_PKGS_DIRS") or str(layout.conda / "pkgs"),
    }
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        variables.setdefault("MAMBA_CHANNEL_ALIAS", alias)
    os.execve(program, [program, *translate(arguments)], variables)


def translate(arguments: list[str]) -> list[str]:
    """Return micromamba's spelling, where it differs from conda's."""
    # The solver changes only the speed, and micromamba has the fast one.
    if "--solver" in arguments:
        at = arguments.index("--solver")
        arguments = arguments[:at] + arguments[at + 2 :]
    arguments = [word for word in arguments if not word.startswith("--solver=")]
    match arguments:
        case ["config", flag, *rest] if flag in _CONFIG_VERBS:
            return ["config", _CONFIG_VERBS[flag], *rest]
        case ["remove" | "uninstall", *rest] if "--all" in rest:
            return ["env", "remove", *(word for word in rest if word != "--all")]
        case ["env", "create" | "update" as verb, *rest]:
            named = any(word.startswith(("-f", "--file")) for word in rest)
            return ["env", verb, *rest, *([] if named else ["--file", "environment.yml"])]
    return arguments


def _keep_base_python(layout: Layout, arguments: list[str]) -> None:
    """Another Python in `base` would be installed and never run, since the node's comes first."""
    if arguments[:1] != ["install"] or not _targets_base(layout, arguments):
        return
    pinned = read_file(layout.conda / "conda-meta" / "pinned") or ""
    for asked in filter(None, map(_PYTHON_VERSION.match, arguments)):
        if f"python {asked[1]}.*" not in pinned:
            raise EnvironmentUnavailable(
                f"`base` is the node's own Python, which cannot become {asked[1]}. "
                f"Run: conda create -n NAME python={asked[1]} && conda activate NAME"
            )


def _targets_base(layout: Layout, arguments: list[str]) -> bool:
    if any(word.startswith(("-n", "--name", "-p", "--prefix")) for word in arguments):
        return "base" in arguments or "--name=base" in arguments
    return os.environ.get("CONDA_PREFIX", str(layout.conda)) == str(layout.conda)
