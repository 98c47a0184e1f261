"""Finds the user's own modules, which travel as source: those that no installer copied."""

from __future__ import annotations

import ast
import functools
import importlib.util
import itertools
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sky_jupyter.errors import LimitExceeded

MAX_FILES = 5000
MAX_DATA_BYTES = 64 * 1024**2

_OURS = frozenset({"__main__", "node_kernel", "node_runtime", "sky_jupyter"})
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_COMPILED = (".so", ".pyd", ".dylib")


@dataclass(frozen=True)
class LocalModule:
    """A top-level module or package. Its files are keyed by their path from an import root."""

    name: str
    root: Path
    files: Mapping[str, Path]
    is_compiled: bool = False
    # Data files for which there was no room.
    left_out: tuple[str, ...] = ()

    @property
    def imports(self) -> frozenset[str]:
        sources = (path for path in self.files.values() if path.suffix == ".py")
        return frozenset().union(*(_imports_in(path, _stamp(path)) for path in sources))

    def digests(self) -> dict[str, str]:
        return {name: _digest(path, _stamp(path)) for name, path in self.files.items()}


def find_local(name: str) -> LocalModule | None:
    """Return a top-level module if it is the user's own. Nothing is imported to find out."""
    if name in _OURS or not name.isidentifier():
        return None
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = list(spec.submodule_search_locations or ())
    if not places and spec.has_location and spec.origin:
        places = [spec.origin]
    roots = [Path(place).absolute() for place in places if _is_own(place)]
    if not roots:
        return None
    if spec.submodule_search_locations is None:
        is_source = roots[0].suffix == ".py"
        return LocalModule(
            name, roots[0], {f"{name}.py": roots[0]} if is_source else {}, not is_source
        )
    return _package(name, roots, has_data=spec.has_location)


def survey(names: Iterable[str]) -> dict[str, LocalModule | None]:
    """Look up the top-level names, and those that the local modules among them import."""
    found: dict[str, LocalModule | None] = {}
    waiting = {name.split(".")[0] for name in names}
    while waiting:
        name = waiting.pop()
        module = found[name] = find_local(name)
        if module is not None:
            waiting |= module.imports - found.keys()
    return found


def imports_of(tree: ast.AST) -> frozenset[str]:
    """Return the top-level names of the absolute imports anywhere in the code."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return frozenset(name.split(".")[0] for name in names)


def _is_own(place: str) -> bool:
    parent = Path(place).absolute().parent
    return (
        _INSTALLED.isdisjoint(place.split(os.sep))
        and not place.startswith(_standard_folders())
        and os.path.exists(place)
        and os.path.basename(place) not in _installed_in(parent, _stamp(parent))
    )


@functools.lru_cache(maxsize=64)
def _installed_in(folder: Path, _stamp: tuple[int, ...]) -> frozenset[str]:
    """What an installer has put in a folder of another name, as `pip install --target` does."""
    records = (record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD"))
    paths = (line.split(",")[0] for record in records for line in record.splitlines())
    return frozenset(path.split("/")[0] for path in paths)


@functools.cache
def _standard_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path("stdlib"), os.path.join(sys.base_exec_prefix, "lib", "python3"))
    return (folders[0] + os.sep, folders[1] + ".")


def _package(name: str, roots: list[Path], has_data: bool) -> LocalModule:
    """All of its code, and its data files from the smallest up, as far as they fit."""
    found: dict[str, Path] = {}
    for root in roots:
        for path in _walk(root):
            if (has_data or path.name.endswith((".py", *_COMPILED))) and path.is_file():
                found.setdefault(f"{name}/{path.relative_to(root).as_posix()}", path)
            if len(found) > MAX_FILES:
                raise LimitExceeded(
                    f"The package {name!r} in {root} has more than {MAX_FILES:,} files, which is "
                    "too many to go with the code.",
                    fix="Move its data out of the package, and send that with `file_mounts`.",
                )
    if any(relative.endswith(_COMPILED) for relative in found):
        return LocalModule(name, roots[0], found, is_compiled=True)
    data = sorted((path.stat().st_size, key) for key, path in found.items() if path.suffix != ".py")
    totals = itertools.accumulate(size for size, _ in data)
    left_out = [key for (_, key), total in zip(data, totals, strict=True) if total > MAX_DATA_BYTES]
    for key in left_out:
        del found[key]
    return LocalModule(name, roots[0], found, left_out=tuple(left_out))


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = [each for each in folders if each != "__pycache__" and each[0] != "."]
        yield from (Path(folder, name) for name in names if name[0] != ".")


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


@functools.lru_cache(maxsize=4 * MAX_FILES)
def _digest(path: Path, _stamp: tuple[int, ...]) -> str:
    import xxhash

    return xxhash.xxh3_128_hexdigest(path.read_bytes())


@functools.lru_cache(maxsize=4 * MAX_FILES)
def _imports_in(path: Path, _stamp: tuple[int, ...]) -> frozenset[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return imports_of(ast.parse(path.read_bytes()))
    except (SyntaxError, ValueError):
        # Importing it on the node shows the mistake, with its line.
        return frozenset()
