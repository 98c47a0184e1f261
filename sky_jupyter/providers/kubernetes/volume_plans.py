"""Judging one entry of a task's `volumes`, and writing down how to mount it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sky_jupyter.fleet_records import VolumeInfo
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.spec import Config
from sky_jupyter.spec.places import Place
from sky_jupyter.spec.volumes import CLAIM_TYPE

from . import belongings, claims
from .api import Api
from .belongings import Json
from .volume_mounts import mount_path


def read_entry(destination: str, written: str | Mapping[str, Any]) -> Json:
    entry = {"name": written} if isinstance(written, str) else dict(written)
    if "host_path" in entry:
        raise invalid(
            f"volumes.{destination}.host_path is not supported.",
            "Mount a node's own folder with kubernetes.pod_config instead.",
        )
    if "name" in entry and (extra := sorted(entry.keys() - {"name", "sub_path"})):
        raise invalid(
            f"volumes.{destination}.{extra[0]} cannot be set for a named volume.",
            "Set it in the volume's own file.",
        )
    sub_path = entry.get("sub_path", "")
    if sub_path.startswith("/") or ".." in sub_path.split("/"):
        raise invalid(
            f"volumes.{destination}.sub_path leaves the volume.",
            "Write it with no '..' and no leading '/'.",
        )
    return entry


def plan_named(destination: str, entry: Json, volume: VolumeInfo, count: int) -> Json:
    _check_mode(f"Volume {volume.name!r}", volume.access_mode, count)
    if volume.access_mode == "ReadWriteOncePod" and volume.used_by:
        raise invalid(
            f"Volume {volume.name!r} is ReadWriteOncePod, and {volume.used_by[0]} has it mounted.",
            "Take that down first.",
        )
    return {"claim": volume.name, "mount": _mount(destination, entry, volume.access_mode)}


async def plan_own(
    api: Api, namespace: str, destination: str, entry: Json, count: int, settings: Config
) -> Json:
    at = Place() / "volumes" / destination
    config = claims.read_config(entry.get("type", CLAIM_TYPE), entry.get("config", {}), at)
    if config.get("namespace", namespace) != namespace:
        raise invalid(
            f"volumes.{destination}.config.namespace is not the cluster's, {namespace!r}.",
            "Leave it out: a pod mounts only claims of its own namespace.",
        )
    mode = config.get("access_mode", claims.DEFAULT_MODE)
    _check_mode(f"The volume at {destination}", mode, count)
    metadata = claims.user_metadata(settings, entry.get("labels", {}))
    mount = _mount(destination, entry, mode)
    await belongings.require_rights(api, namespace, [claims.RESOURCE], "A volume with a size")
    trial = claims.manifest({**metadata, "generateName": "sky-"}, entry["size"], config)
    await api.create(claims.path(namespace), trial, dry_run=True)
    return {"size": entry["size"], "config": config, "metadata": metadata, "mount": mount}


def _mount(destination: str, entry: Json, mode: str | None) -> Json:
    mount: Json = {"mountPath": mount_path(destination)}
    if "sub_path" in entry:
        mount["subPath"] = entry["sub_path"]
    if mode == "ReadOnlyMany":
        mount["readOnly"] = True
    return mount


def _check_mode(subject: str, mode: str | None, count: int) -> None:
    if count > 1 and mode in ("ReadWriteOnce", "ReadWriteOncePod"):
        raise invalid(
            f"{subject} is {mode}, so {count} nodes cannot share it.",
            "Use one whose config.access_mode is ReadWriteMany.",
        )
