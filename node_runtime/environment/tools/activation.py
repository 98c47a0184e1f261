"""The shell code for `conda activate` and `conda deactivate`. It needs no download."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.layout import Layout, read_file


def find_environment(layout: Layout, name: str) -> Path:
    if name in ("base", "root"):
        return layout.conda
    is_path = os.sep in name or name in (".", "..")
    prefix = Path(os.path.abspath(name)) if is_path else layout.conda / "envs" / name
    if not (prefix / "conda-meta").is_dir():
        raise EnvironmentUnavailable(
            f"There is no environment {name!r} on this node. `conda env list` shows them."
        )
    return layout.conda if prefix.samefile(layout.conda) else prefix


def name_of(layout: Layout, prefix: Path) -> str:
    if prefix == layout.conda:
        return "base"
    return prefix.name if prefix.parent == layout.conda / "envs" else str(prefix)


def activate(layout: Layout, variables: Mapping[str, str], prefix: Path, stack: bool) -> str:
    active = _active(variables)
    again = active[-1:] == [prefix]
    return _switch(layout, variables, active if again else [*active, prefix], keep=stack)


def deactivate(layout: Layout, variables: Mapping[str, str]) -> str:
    return _switch(layout, variables, _active(variables)[:-1], keep=False)


def _active(variables: Mapping[str, str]) -> list[Path]:
    """Return the environments that were activated and not yet left, the present one last."""
    level = variables.get("CONDA_SHLVL", "")
    beneath = [f"CONDA_PREFIX_{n}" for n in range(1, int(level) if level.isdecimal() else 0)]
    return [Path(variables[name]) for name in (*beneath, "CONDA_PREFIX") if variables.get(name)]


def _switch(layout: Layout, variables: Mapping[str, str], wanted: list[Path], keep: bool) -> str:
    active = _active(variables)
    leaving = active[-1] if active and not keep else None
    entering = wanted[-1] if wanted else None
    changes: dict[str, str | None] = dict.fromkeys(_own_variables(leaving))
    changes |= dict.fromkeys(f"CONDA_PREFIX_{n}" for n in range(1, len(active)))
    changes |= {f"CONDA_PREFIX_{n}": str(prefix) for n, prefix in enumerate(wanted[:-1], 1)}
    changes |= {
        "PATH": _search_path(layout, variables.get("PATH", os.defpath), leaving, entering),
        "CONDA_PREFIX": str(entering) if entering else None,
        "CONDA_DEFAULT_ENV": name_of(layout, entering) if entering else None,
        "CONDA_SHLVL": str(len(wanted)),
        **_own_variables(entering),
    }
    if variables.get("VIRTUAL_ENV") in (None, str(layout.venv)):
        # Or uv and its like would go on installing into the node's environment.
        changes["VIRTUAL_ENV"] = str(layout.venv) if entering in (None, layout.conda) else None
    assignments = [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in changes.items()
    ]
    undo, apply = _hooks(leaving, "deactivate.d"), _hooks(entering, "activate.d")
    return "\n".join([*reversed(undo), *assignments, *apply, ""])


def _search_path(layout: Layout, path: str, leaving: Path | None, entering: Path | None) -> str:
    # `base` is the node's own environment, which is always on the path.
    left, entered = (
        [str(prefix / "bin")] if prefix and prefix != layout.conda else []
        for prefix in (leaving, entering)
    )
    folders = [folder for folder in path.split(os.pathsep) if folder not in left + entered]
    # Our commands stay ahead, so that an environment's own uv is run through them.
    ours = [folders.pop(0)] if folders[:1] == [str(layout.commands)] else []
    return os.pathsep.join([*ours, *entered, *folders])


def _hooks(prefix: Path | None, kind: str) -> list[str]:
    scripts = sorted((prefix / "etc" / "conda" / kind).glob("*.sh")) if prefix else []
    return [f". {shlex.quote(str(script))}" for script in scripts]


def _own_variables(prefix: Path | None) -> dict[str, str]:
    """Return what the environment's packages set, and then its own `variables`."""
    if prefix is None:
        return {}
    found = {}
    try:
        for path in sorted((prefix / "etc" / "conda" / "env_vars.d").glob("*")):
            found.update(json.loads(path.read_bytes()))
        state = json.loads(read_file(prefix / "conda-meta" / "state") or "{}")
        found.update(state.get("env_vars", {}))
    except ValueError as error:
        raise EnvironmentUnavailable(f"The variables of {prefix} are not JSON: {error}.") from None
    return {name: str(value) for name, value in found.items() if name.isidentifier()}
