"""A task's volumes in its pods, and the claims that live and die with its cluster."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.spec.mounts import REMOTE_WORKDIR

from . import belongings, claims, naming
from .api import Api, ApiError
from .belongings import Json

# The kubelet gives a volume to this group, and the group to the container, whoever its user is.
POD_SECURITY = {"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}

_HOME = PurePosixPath(naming.HOME)
_OWN_PREFIX = "sky-own-"


def mount_path(destination: str) -> str:
    """Return the destination's path in the pod, unless a mount there would break the node."""
    path = _expanded(destination)
    workdir = _expanded(REMOTE_WORKDIR)
    in_home = path.relative_to(_HOME).parts if path.is_relative_to(_HOME) else ()
    is_ours = path.is_relative_to(workdir) or "".join(in_home[:1]).startswith(".sky")
    if is_ours or _HOME.is_relative_to(path) or str(path) == "/dev/shm":
        raise invalid(
            f"A volume cannot be mounted at {destination}: the node keeps its own files there.",
            "Mount it at a path such as /data or ~/data.",
        )
    return str(path)


def _expanded(destination: str) -> PurePosixPath:
    path = f"{_HOME}{destination[1:]}" if destination.startswith("~/") else destination
    return PurePosixPath(posixpath.normpath(f"/{path.lstrip('/')}"))


def describe(details: Mapping[str, Any], prefix: str) -> tuple[list[Json], list[Json]]:
    """Return the pod's volumes and volumeMounts. Creates nothing."""
    volumes: dict[str, Json] = {}
    mounts = []
    for index, entry in enumerate(details.get("volumes", [])):
        claim = _claim_name(entry, index, prefix)
        name = f"{_OWN_PREFIX if 'size' in entry else 'sky-named-'}{index}"
        # A pod that lists one claim twice never starts.
        source = {"name": name, "persistentVolumeClaim": {"claimName": claim}}
        volume = volumes.setdefault(claim, source)
        mounts.append({"name": volume["name"], **entry["mount"]})
    folders = _folders_above([mount["mountPath"] for mount in mounts])
    above = [{"name": f"sky-above-{n}", "mountPath": path} for n, path in enumerate(folders)]
    empty = [{"name": each["name"], "emptyDir": {}} for each in above]
    return [*empty, *volumes.values()], sorted(above + mounts, key=lambda each: each["mountPath"])


def _folders_above(paths: list[str]) -> list[str]:
    """The runtime would make the folders between the home and a mount as root's, unwritable."""
    mounts = [PurePosixPath(path) for path in paths]
    between = {up for mount in mounts for up in mount.parents if _HOME in up.parents}
    return sorted(str(up) for up in between if not any(map(up.is_relative_to, mounts)))


def _claim_name(entry: Json, index: int, prefix: str) -> str:
    return str(entry.get("claim") or f"{prefix}-volume-{index}")


async def prepare(
    api: Api, namespace: str, details: Mapping[str, Any], prefix: str, labels: Mapping[str, str]
) -> tuple[list[Json], list[Json]]:
    """Make the cluster's own claims, unless they are there, and `describe` the mounts."""
    for index, entry in enumerate(details.get("volumes", [])):
        if "size" in entry:
            meta = belongings.metadata(_claim_name(entry, index, prefix), labels, entry["metadata"])
            await _create(api, namespace, claims.manifest(meta, entry["size"], entry["config"]))
    return describe(details, prefix)


async def _create(api: Api, namespace: str, claim: Json) -> None:
    try:
        await api.create(claims.path(namespace), claim)
    except ApiError as error:
        if error.status != 409:
            raise
        if "being deleted" in str(error.body):
            message = f"Claim {claim['metadata']['name']} of an earlier try is still being deleted."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from error


async def adopt(api: Api, head_pod: Json) -> None:
    """Tie the cluster's own claims to its head, so that they go even with the broker off."""
    for volume in head_pod["spec"].get("volumes", []):
        if volume["name"].startswith(_OWN_PREFIX) and "persistentVolumeClaim" in volume:
            name = volume["persistentVolumeClaim"]["claimName"]
            path = claims.path(head_pod["metadata"]["namespace"], name)
            await api.patch(path, {"metadata": belongings.owned_by(head_pod)})


async def release(api: Api, namespace: str, labels: Mapping[str, str]) -> None:
    """Delete the cluster's own claims. Named volumes never have its labels."""
    await belongings.delete_all(api, namespace, claims.RESOURCE, labels)
