"""Read and merge kubeconfig files by kubectl's rules. Nothing here writes one.

The official client's merger lets the last file choose the current context, where kubectl lets the
first, and its errors quote the file, tokens included.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sky_jupyter.providers.contract import ErrorKind
from sky_jupyter.spec.text_files import read_capped

from .errors import CHECK_AGAIN, ApiError

IN_CLUSTER = "in-cluster"
ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_REPAIR = "Repair the file, or get a new one from the cluster's administrator."

_Named = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Entry:
    """One context, with its cluster and user looked up and their paths made absolute."""

    context: str
    namespace: str
    cluster: dict[str, Any] = field(repr=False)
    user: dict[str, Any] = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        return server if "://" in server else f"https://{server}"


def kubeconfig_paths(environment: Mapping[str, str]) -> list[Path]:
    home = Path(environment.get("HOME") or Path.home())
    names = [name for name in environment.get("KUBECONFIG", "").split(os.pathsep) if name]
    here = Path(environment.get("PWD") or home)
    paths = [home / name[2:] if name.startswith("~/") else here / name for name in names]
    return list(dict.fromkeys(paths)) or [home / ".kube" / "config"]


def stamp(paths: list[Path]) -> list[tuple[int, ...]]:
    """Return something that differs once any of these files has changed."""
    stamps: list[tuple[int, ...]] = []
    for path in paths:
        try:
            found = path.stat()
            stamps.append((found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size))
        except OSError:
            stamps.append(())
    return stamps


class Kubeconfig:
    """The contexts that a process with this environment would see. Building one reads files."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.paths = kubeconfig_paths(environment)
        self.stamp = stamp(self.paths)
        self._current = ""
        self._sections: dict[str, _Named] = {"context": {}, "cluster": {}, "user": {}}
        for path in self.paths:
            self._add(path, _read(path))
        self._account = _pod_account(environment)

    @property
    def names(self) -> list[str]:
        names = [*self._sections["context"], *([IN_CLUSTER] if self._account else [])]
        return list(dict.fromkeys(names))

    @property
    def has_plugins(self) -> bool:
        return any(user.get("exec") for user in self._sections["user"].values())

    def require_a_context(self) -> None:
        if self.names:
            return
        found = "has no contexts" if any(self.stamp) else "does not exist"
        raise _invalid(
            f"The kubeconfig ({self._where}) {found}, and this is not a pod with an account.",
            f"Set KUBECONFIG to your cluster's file and run {CHECK_AGAIN}, "
            "or make a cluster here with `jupyter sky local up`.",
        )

    def current(self) -> str:
        self.require_a_context()
        if self._current or self._account:
            return self._current or IN_CLUSTER
        raise _invalid(
            f"The kubeconfig ({self._where}) has no current context.",
            "Run `kubectl config use-context NAME`, or set kubernetes.allowed_contexts. "
            f"It has: {', '.join(self.names)}.",
        )

    def entry(self, name: str) -> Entry:
        context = self._sections["context"].get(name)
        if context is None and name == IN_CLUSTER and self._account:
            return self._account
        if context is None:
            self.require_a_context()
            raise _invalid(
                f"The kubeconfig ({self._where}) has no context {name!r}.",
                f"Use one of: {', '.join(self.names)}. "
                f"If it is in another file, set KUBECONFIG and run {CHECK_AGAIN}.",
            )
        cluster = self._named("cluster", name)
        if not cluster.get("server"):
            raise _invalid(f"Context {name!r} in {self._where} has no server.", _REPAIR)
        namespace = str(context.get("namespace") or "default")
        return Entry(name, namespace, cluster, self._named("user", name), self.environment)

    @property
    def _where(self) -> str:
        return ", ".join(map(str, self.paths))

    def _named(self, kind: str, context: str) -> dict[str, Any]:
        name = str(self._sections["context"][context].get(kind) or "")
        if name and name not in self._sections[kind]:
            message = f"Context {context!r} names the {kind} {name!r}, which {self._where} lacks."
            raise _invalid(message, _REPAIR)
        return self._sections[kind].get(name, {})

    def _add(self, path: Path, document: dict[str, Any]) -> None:
        self._current = self._current or str(document.get("current-context") or "")
        for kind, known in self._sections.items():
            items = document.get(f"{kind}s") or []
            if not isinstance(items, list) or not all(_is_named(item, kind) for item in items):
                cause = f"`{kind}s` must be a list of maps, each with a `name` and a `{kind}`"
                raise _invalid(f"{path} is not a kubeconfig: {cause}.", _REPAIR)
            for item in items:
                known.setdefault(str(item["name"]), _anchored(item.get(kind) or {}, path.parent))


def _is_named(item: Any, kind: str) -> bool:
    return isinstance(item, dict) and "name" in item and isinstance(item.get(kind) or {}, dict)


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Drop what is empty, and resolve paths against the file that holds them."""
    settings = {key: value for key, value in settings.items() if value}
    settings |= {key: str(folder / str(settings[key])) for key in _PATH_KEYS if key in settings}
    plugin = settings.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        settings["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    return settings


def _read(path: Path) -> dict[str, Any]:
    import yaml

    from sky_jupyter.spec.other_yaml import load_yaml

    try:
        document = load_yaml(read_capped(path))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        fix = f"Make it a file that you can read, or change KUBECONFIG and run {CHECK_AGAIN}."
        raise _invalid(f"The kubeconfig {path} cannot be read: {error.strerror}.", fix) from None
    except (yaml.YAMLError, ValueError) as error:
        # Only the place: the parser's own words may quote a token.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise _invalid(f"The kubeconfig {path} is not valid YAML{place}.", _REPAIR) from None
    if not isinstance(document or {}, dict):
        raise _invalid(f"{path} is not a kubeconfig: it must be a map.", _REPAIR)
    return document or {}


def _pod_account(environment: Mapping[str, str]) -> Entry | None:
    host = environment.get("KUBERNETES_SERVICE_HOST")
    if not host or not os.path.exists(ACCOUNT_FOLDER / "token"):
        return None
    port = environment.get("KUBERNETES_SERVICE_PORT") or "443"
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(ACCOUNT_FOLDER / "ca.crt"),
    }
    try:
        namespace = (ACCOUNT_FOLDER / "namespace").read_text().strip()
    except OSError:
        namespace = ""
    user = {"tokenFile": str(ACCOUNT_FOLDER / "token")}
    return Entry(IN_CLUSTER, namespace or "default", cluster, user, environment)


def _invalid(message: str, fix: str) -> ApiError:
    return ApiError(ErrorKind.INVALID, message, fix=fix)
