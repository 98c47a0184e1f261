"""Gathers what a cell or a function needs from the notebook, and picks what a session lacks.

The rule for a name on both sides: the notebook's value is sent if it has changed since the name
was last sent, brought back or assigned by a remote cell. Otherwise the cluster's value stays.
"""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType, ModuleType
from typing import Any

from node_kernel import variables
from node_kernel.pickling import ValuePickler
from node_kernel.values import CannotFreeze, CannotThaw, Frozen, dump, thaw
from sky_jupyter.errors import SkyError, UsageError, VersionMismatch
from sky_jupyter.python import modules, sharing
from sky_jupyter.python.modules import LocalModule
from sky_jupyter.python.names import Names, names_in
from sky_jupyter.python.refusals import blame, kind_of, refusal

_NOTHING: Mapping[str, Any] = MappingProxyType({})
# Every shell has its own.
_SHELL_NAMES = frozenset({"__builtins__", "__name__", "__doc__", "get_ipython", "In", "Out"})


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str
    size: int
    digest: str


@dataclass(frozen=True)
class Shipment:
    """What one session lacks. `frozen` is for its `Variables.receive`, or None if nothing is."""

    frozen: Frozen | None
    digests: dict[str, str]
    sent: list[Variable]
    unchanged: list[Variable]
    files: list[str]
    notes: list[str]
    # The digests of what stays behind because the session is believed to have it.
    relies_on: dict[str, str]


class _Reading:
    """One of the notebook's values, as it is now."""

    def __init__(self, name: str, namespace: dict[str, Any], used_by: str | None = None) -> None:
        value = namespace[name]
        self.pickler: ValuePickler | None = None
        self.refusal: SkyError | None = None
        try:
            frozen, self.pickler = dump(value, namespace, variables.LIMIT_BYTES)
            size, digest = frozen.size, frozen.digest
        except CannotFreeze as error:
            subject = f"the variable {name!r}" + (f", which {used_by!r} uses" if used_by else "")
            self.refusal = refusal(subject, error)
            size, digest = 0, f"object at {id(value):x}"
        self.variable = Variable(name, kind_of(value), size, digest)


@dataclass
class Capture:
    modules: frozenset[str] = frozenset()
    function: Frozen | None = None
    _namespace: dict[str, Any] = field(default_factory=dict)
    _used: dict[str, _Reading] = field(default_factory=dict)
    _required: set[str] = field(default_factory=set)
    _assigned: dict[str, str] = field(default_factory=dict)
    _surely_assigned: set[str] = field(default_factory=set)
    _submodules: list[str] = field(default_factory=list)
    _local: list[LocalModule] = field(default_factory=list)

    def check(self, known: Mapping[str, str] = _NOTHING) -> None:
        """Refuse, by name, a value that must be sent and cannot be."""
        for name, reading in self._used.items():
            is_due = name in self._required and known.get(name) != reading.variable.digest
            if is_due and reading.refusal:
                raise reading.refusal

    def shipment(self, known: Mapping[str, str] = _NOTHING) -> Shipment:
        """Pick what a session lacks, given the digests that it has. Raises as `check` does."""
        self.check(known)
        picklers = {name: each.pickler for name, each in self._used.items() if each.pickler}
        changed = {name for name in picklers if known.get(name) != self._used[name].variable.digest}
        going = sharing.with_sharers(changed, picklers, self._namespace)
        notes = [
            f"{name!r} is unchanged, but went again: it shares an object with a changed variable."
            for name in sorted(going - changed)
        ]
        files, digests = self._files(known)
        notes += [
            f"{path} stays here: a package's data may be {modules.MAX_DATA_BYTES >> 20} MiB in all."
            for module in self._local
            if not files.keys().isdisjoint(module.files)
            for path in module.left_out
        ]
        assignable = {
            name: (digest, name in self._surely_assigned)
            for name, digest in self._assigned.items()
            if known.get(name, variables.NO_DIGEST) != digest
        }
        digests |= {name: self._used[name].variable.digest for name in going}
        frozen = None
        if files or digests or assignable or self._submodules:
            values = {name: self._namespace[name] for name in sorted(going)}
            together, _ = dump(values, self._namespace, named=values.values())
            frozen = variables.wrap((files, self._submodules, digests, assignable), together)
        listed = [self._used[name].variable for name in sorted(picklers)]
        sent = [each for each in listed if each.name in going]
        unchanged = [each for each in listed if each.name not in going]
        paths = sorted(path for path, content in files.items() if content is not None)
        relies_on = {
            key: digest
            for key, digest in known.items()
            if key not in digests and (key in self._used or key.startswith(variables.FILE_PREFIX))
        }
        return Shipment(frozen, digests, sent, unchanged, paths, notes, relies_on)

    def _files(self, known: Mapping[str, str]) -> tuple[dict[str, bytes | None], dict[str, str]]:
        had = {
            key.removeprefix(variables.FILE_PREFIX): digest
            for key, digest in known.items()
            if key.startswith(variables.FILE_PREFIX)
        }
        # Also those of earlier cells: the session's variables may run their code.
        earlier = {_module_of(path) for path in had} - self.modules
        local = [*self._local, *_sendable(modules.survey(earlier))]
        files: dict[str, bytes | None] = {}
        digests = {}
        for module in local:
            gone = (path for path in had.keys() - module.files if _module_of(path) == module.name)
            files |= dict.fromkeys(gone)
            for path, digest in module.digests().items():
                if had.get(path) != digest:
                    files[path] = module.files[path].read_bytes()
                    digests[variables.FILE_PREFIX + path] = digest
        return files, digests


def capture(
    source: str,
    namespace: dict[str, Any],
    shell: Any = None,
    remote_reads: Mapping[str, Iterable[str]] = _NOTHING,
) -> Capture:
    """Read a cell, and the values that it uses, directly or through the notebook's functions.

    `remote_reads` has the globals that the code in each of the session's variables reads.
    """
    names = _read(source, shell)
    hidden = getattr(shell, "user_ns_hidden", _NOTHING)

    def is_users(name: str) -> bool:
        if name not in namespace or name in _SHELL_NAMES:
            return False
        return name not in hidden or hidden[name] is not namespace[name] or name.startswith("_")

    used: dict[str, _Reading] = {}
    required: set[str] = set()
    for roots, is_required in ((names.needed, True), (names.possibly_needed, False)):
        waiting: list[tuple[str, str | None]] = [(name, None) for name in sorted(roots)]
        seen = set(used)
        while waiting:
            name, used_by = waiting.pop(0)
            if name in seen:
                continue
            seen.add(name)
            needs = set(remote_reads.get(name, ()))
            if is_users(name):
                reading = used[name] = _Reading(name, namespace, used_by)
                needs |= reading.pickler.globals if reading.pickler else set()
                # What a function reads, the cell may have set by the time that it calls it.
                if is_required and (used_by is None or name not in names.assigned):
                    required.add(name)
            waiting += [(each, name) for each in sorted(needs)]
    assigned = dict.fromkeys(names.assigned - {"_"}, variables.NO_DIGEST)
    for name in filter(is_users, assigned):
        assigned[name] = (used.get(name) or _Reading(name, namespace)).variable.digest
    picklers = [reading.pickler for reading in used.values() if reading.pickler]
    imported = set().union(*(pickler.modules for pickler in picklers))
    words = names.attributes.union(*(pickler.words for pickler in picklers))
    held = [namespace[name] for name in used if isinstance(namespace[name], ModuleType)]
    found = _survey(imported | names.modules)
    return Capture(
        modules=frozenset(found),
        _namespace=namespace,
        _used=used,
        _required=required,
        _assigned=assigned,
        _surely_assigned=names.surely_assigned,
        _submodules=sorted({name for module in held for name in _submodules(module, words)}),
        _local=_sendable(found),
    )


def capture_function(function: Callable[..., Any], samples: Iterable[object] = ()) -> Capture:
    """Freeze a function with copies of the globals that it reads, or refuse one of them by name.

    The modules that `samples` of its arguments need are counted with its own.
    """
    try:
        frozen, pickler = dump(function, limit_bytes=variables.LIMIT_BYTES)
    except CannotFreeze as error:
        raise blame(function, error, set()) from None
    imported = set(pickler.modules)
    for sample in samples:
        try:
            imported |= dump(sample, limit_bytes=variables.LIMIT_BYTES)[1].modules
        except CannotFreeze as error:
            raise refusal(f"an argument of type {kind_of(sample)}", error) from None
    found = _survey(imported)
    return Capture(modules=frozenset(found), function=frozen, _local=_sendable(found))


def refuse_locals(source: str, namespace: dict[str, Any], shell: Any) -> None:
    """A cell that a function runs would read the notebook's variable in place of the function's."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is not namespace:
        frame = frame.f_back
    if frame is None or frame.f_locals is namespace:
        return
    names = _read(source, shell)
    for name in sorted((names.needed | names.possibly_needed) & set(frame.f_locals)):
        if name not in namespace or namespace[name] is not frame.f_locals[name]:
            raise UsageError(
                f"{name!r} is local to {frame.f_code.co_name}(), and a remote cell sees only the "
                "notebook's globals.",
                fix="Copy it to a global of another name, or use sky.function.",
            )


def take_home(packed: Frozen, namespace: dict[str, Any]) -> dict[str, str]:
    """Set what a session's `Variables.pack` froze, and return the digests of the new values."""
    needs, frozen = variables.unwrap(packed)
    try:
        values = thaw(frozen, namespace)
    except CannotThaw as error:
        raise VersionMismatch(str(error)) from None
    except Exception as error:  # An object's own unpickling code can raise anything.
        raise UsageError(
            f"A value from the cluster cannot be rebuilt in this kernel: "
            f"{str(error) or type(error).__name__}. It is still on the cluster.",
            fix="Install the same package here, or bring back plain data such as arrays and dicts.",
        ) from None
    for name in needs.keys() - namespace.keys():
        with contextlib.suppress(ImportError, AttributeError, CannotThaw):
            values[name] = thaw(Frozen(needs[name]), namespace)
    namespace.update(values)
    # Pickled anew, because a copy need not pickle byte for byte as its original did.
    return {name: _Reading(name, namespace).variable.digest for name in values}


def _read(source: str, shell: Any) -> Names:
    try:
        return names_in(shell.transform_cell(source) if shell else source)
    except SyntaxError as error:
        line = f" on line {error.lineno}" if error.lineno else ""
        raise UsageError(f"The code has a syntax error{line}: {error.msg}.") from None


def _submodules(module: ModuleType, words: set[str]) -> list[str]:
    """What `import a.b` has added to `a` here, among the attributes that the code names."""
    found = []
    for word in words:
        name = f"{module.__name__}.{word}"
        if (inner := sys.modules.get(name)) is not None and inner.__name__ == name:
            found += [name, *_submodules(inner, words)]
    return found


def _survey(imported: set[str]) -> dict[str, LocalModule | None]:
    codec = {"__main__", "builtins", "cloudpickle", "node_kernel"}
    return modules.survey({name.split(".")[0] for name in imported} - codec)


def _sendable(found: Mapping[str, LocalModule | None]) -> list[LocalModule]:
    return [module for module in found.values() if module and not module.is_compiled]


def _module_of(path: str) -> str:
    return path.split("/")[0].removesuffix(".py")
