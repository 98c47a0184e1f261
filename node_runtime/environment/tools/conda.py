"""A node's `conda`. What needs no packages is answered here, and the rest by micromamba."""

from __future__ import annotations

import argparse
import json
import os
import shlex
from pathlib import Path

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.layout import Layout
from node_runtime.environment.tools import activation, micromamba
from node_runtime.environment.tools.fetching import locked_file

_SHELLS = ("shell.bash", "shell.posix", "shell.zsh")


def run(layout: Layout, arguments: list[str]) -> None:
    match arguments:
        case [shell, "hook"] if shell in _SHELLS:
            print(f". {shlex.quote(str(layout.conda_script))}")
        case [shell, "activate" | "deactivate" as verb, *rest] if shell in _SHELLS:
            print(_shell_code(layout, verb, rest))
        case ["activate" | "deactivate" as verb, *_]:
            raise EnvironmentUnavailable(
                f"`conda {verb}` must change this shell, which has no conda function. "
                'Run first: eval "$(conda shell.posix hook)"'
            )
        case ["init", *_]:
            print("No action taken: conda is ready in every bash of this node's jobs.")
        case ["tos", *_]:
            print("No action taken: `defaults` is conda-forge here, which has no terms to accept.")
        case ["update" | "upgrade", *rest] if _names_only_conda(rest):
            print("No action taken: this conda is a pinned micromamba.")
        case ["--version" | "-V"]:
            print(f"conda (micromamba {locked_file('micromamba').name.split('-')[1]})")
        case ["info", "--base"]:
            print(layout.conda)
        case ["env", "list", *rest] | ["info", "--envs" | "-e", *rest]:
            _list_environments(layout, rest)
        case ["run", *rest]:
            _run_inside(layout, rest)
        case _:
            micromamba.run(layout, arguments)


def _names_only_conda(arguments: list[str]) -> bool:
    words = {word for word in arguments if not word.startswith("-")}
    return words - {"base", "defaults", "conda-forge"} == {"conda"} and "--all" not in arguments


def _shell_code(layout: Layout, verb: str, arguments: list[str]) -> str:
    parser = argparse.ArgumentParser(f"conda {verb}", add_help=False)
    if verb == "deactivate":
        parser.parse_args(arguments)
        return activation.deactivate(layout, os.environ)
    parser.add_argument("name", nargs="?", default="base")
    parser.add_argument("--stack", action="store_true")
    parser.add_argument("--no-stack", dest="stack", action="store_false")
    asked = parser.parse_args(arguments)
    prefix = activation.find_environment(layout, asked.name)
    return activation.activate(layout, os.environ, prefix, asked.stack)


def _list_environments(layout: Layout, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("conda env list")
    parser.add_argument("--json", action="store_true")
    as_json = parser.parse_args(arguments).json
    prefixes = _environments(layout)
    if as_json:
        print(json.dumps({"envs": list(map(str, prefixes))}, indent=2))
        return
    print("# conda environments:\n#")
    present = _present(layout)
    for prefix in prefixes:
        name = activation.name_of(layout, prefix).removeprefix(str(prefix))
        print(f"{name:<22} {'*' if prefix == present else ' '} {prefix}")


def _environments(layout: Layout) -> list[Path]:
    register = layout.home / ".conda" / "environments.txt"
    elsewhere = register.read_text().splitlines() if register.exists() else []
    found = [layout.conda, *sorted(layout.conda.glob("envs/*")), *map(Path, elsewhere)]
    return [prefix for prefix in dict.fromkeys(found) if (prefix / "conda-meta").is_dir()]


def _present(layout: Layout) -> Path:
    return Path(os.environ.get("CONDA_PREFIX") or layout.conda)


def _run_inside(layout: Layout, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("conda run")
    parser.add_argument("-n", "--name")
    parser.add_argument("-p", "--prefix", type=os.path.abspath)
    parser.add_argument("--cwd", default=".")
    parser.add_argument(
        "-s", "--no-capture-output", "--live-stream", action="store_true", help="always so"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    asked = parser.parse_args(arguments)
    command = asked.command[1:] if asked.command[:1] == ["--"] else asked.command
    if not command:
        parser.error("give a command to run")
    prefix = activation.find_environment(
        layout, asked.name or asked.prefix or str(_present(layout))
    )
    code = activation.activate(layout, os.environ, prefix, stack=False)
    os.chdir(asked.cwd)
    os.execvp("bash", ["bash", "-c", f'{code}exec "$@"', "conda run", *command])
