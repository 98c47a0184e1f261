"""Persistent volume claims: writing one, and reading what state it is in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sky_jupyter.errors import SkyError
from sky_jupyter.fleet_records import VolumeInfo, VolumeStatus
from sky_jupyter.providers.contract import CLUSTER_NAME_TAG, Tags
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.spec import Config
from sky_jupyter.spec.places import Place
from sky_jupyter.spec.volumes import CLAIM_TYPE, read_claim_config

from . import belongings, naming
from .api import Api, ApiError
from .belongings import Json
from .usage import read_amounts

RESOURCE = "persistentvolumeclaims"
DEFAULT_MODE = "ReadWriteOnce"
# The values of an owner's label on a claim.
MADE, EXISTING = "made", "existing"
# The reason of a claim that is too new for anything to have been said about it.
UNSEEN = "It is not bound to a disk yet."
# It may only be waiting for its first pod.
UNEXPLAINED = f"{UNSEEN} The right to list events would show why."


def path(namespace: str, name: str | None = None) -> str:
    return belongings.collection(namespace, RESOURCE) + (f"/{name}" if name else "")


def owner_label(tags: Tags) -> str:
    """Each owner has a key of their own, so that several can name one claim."""
    return f"{naming.PREFIX}volume-{naming.selector(tags)[naming.CLUSTER_LABEL]}"


def read_config(kind: str, config: Mapping[str, Any], at: Place) -> Json:
    if kind != CLAIM_TYPE:
        raise invalid(f"Volumes of type {kind} are not supported.", f"Use {CLAIM_TYPE}.")
    try:
        return read_claim_config(dict(config), at / "config")
    except SkyError as error:
        raise invalid(error.message, str(error.fix) if error.fix else None) from None


def user_metadata(config: Config, labels: Mapping[str, str]) -> Json:
    """Return custom_metadata with a volume's own labels."""
    if ours := [key for key in labels if key.startswith(naming.PREFIX)]:
        raise invalid(f"The label {ours[0]} is one of sky-jupyter's own.", "Use another prefix.")
    merged: Json = {"labels": {}, "annotations": {}}
    for layer in (*config.layers("kubernetes.custom_metadata"), {"labels": labels}):
        for section, values in layer.items():
            merged[section] |= values
    return merged


def manifest(meta: Json, size: str, config: Mapping[str, Any]) -> Json:
    spec: Json = {
        "accessModes": [config.get("access_mode", DEFAULT_MODE)],
        "resources": {"requests": {"storage": size}},
    }
    if "storage_class_name" in config:
        spec["storageClassName"] = config["storage_class_name"]
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": spec}


def size_gb(claim: Json) -> float:
    size = read_amounts(claim["spec"]["resources"]["requests"])["storage"] / 2**30
    return int(size) if size.is_integer() else round(size, 3)


def access_mode(claim: Json) -> str:
    """Return the one that allows most."""
    modes = claim["spec"]["accessModes"]
    return str("ReadWriteMany" if "ReadWriteMany" in modes else modes[0])


async def live_pods(api: Api, namespace: str) -> list[Json]:
    live = "status.phase!=Succeeded,status.phase!=Failed"
    return await api.list(belongings.collection(namespace, "pods"), fieldSelector=live)


def mounted(pod: Json) -> list[str]:
    """Return the names of a pod's claims."""
    volumes = (each.get("persistentVolumeClaim") for each in pod["spec"].get("volumes", []))
    return [each["claimName"] for each in volumes if each]


def users(claim: Json, pods: list[Json]) -> list[str]:
    return sorted({_user(pod) for pod in pods if claim["metadata"]["name"] in mounted(pod)})


def _user(pod: Json) -> str:
    try:
        tags = json.loads(pod["metadata"]["annotations"][naming.TAGS_ANNOTATION])
        return str(tags[CLUSTER_NAME_TAG])
    except (KeyError, TypeError, ValueError):
        return f"pod/{pod['metadata']['name']}"


async def describe(api: Api, claim: Json, pods: list[Json], label: str) -> VolumeInfo:
    is_usable, reason = await _readiness(api, claim)
    used_by = users(claim, pods)
    status = VolumeStatus.IN_USE if used_by else VolumeStatus.READY
    return VolumeInfo(
        name=claim["metadata"]["name"],
        status=status if is_usable else VolumeStatus.NOT_READY,
        type=CLAIM_TYPE,
        infra=f"kubernetes/{api.context}",
        size_gb=size_gb(claim),
        access_mode=access_mode(claim),
        storage_class=claim["spec"].get("storageClassName") or None,
        used_by=used_by,
        reason=reason,
        created_at=datetime.fromisoformat(claim["metadata"]["creationTimestamp"]).timestamp(),
        namespace=claim["metadata"]["namespace"],
        use_existing=claim["metadata"].get("labels", {}).get(label) == EXISTING,
    )


async def _readiness(api: Api, claim: Json) -> tuple[bool, str | None]:
    phase = claim.get("status", {}).get("phase")
    if claim["metadata"].get("deletionTimestamp"):
        return False, "It is being deleted."
    if phase == "Lost":
        return False, "The disk that it was bound to is gone."
    if phase == "Bound":
        return True, None
    event = await _last_event(api, claim)
    if event.get("reason") in ("WaitForFirstConsumer", "WaitForPodScheduled"):
        return True, "Its disk is made when a cluster first uses it."
    return False, event.get("message") or UNSEEN


async def _last_event(api: Api, claim: Json) -> Json:
    """Events tell a claim that waits for a pod from a stuck one, with no cluster-wide right."""
    events = belongings.collection(claim["metadata"]["namespace"], "events")
    try:
        found = await api.list(
            events, fieldSelector=f"involvedObject.uid={claim['metadata']['uid']}"
        )
    except ApiError as error:
        if error.status != 403:
            raise
        return {"message": UNEXPLAINED}
    # A provisioner's failure is followed by the controller's routine "still waiting".
    news = [each for each in found if each.get("reason") != "ExternalProvisioning"] or found
    return max(news, key=lambda each: each.get("lastTimestamp") or "", default={})
