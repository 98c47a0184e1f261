"""What Services, Ingresses and claims share: their owner, their rights and their removal."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from sky_jupyter.providers.contract import ErrorKind, ProviderError

from . import naming
from .api import Api, ApiError
from .rights import may

Json = dict[str, Any]

_VERBS = ("create", "get", "list", "patch", "delete")


def collection(namespace: str, resource: str) -> str:
    """Return the path of a resource that is written as in RBAC messages: `plural.group`."""
    plural, _, group = resource.partition(".")
    return f"{f'/apis/{group}' if group else '/api'}/v1/namespaces/{namespace}/{plural}"


def metadata(name: str, labels: Mapping[str, str], custom: Mapping[str, Any]) -> Json:
    """Our labels win over the user's, or the object could not be found again."""
    return {
        "name": name,
        "labels": {**custom.get("labels", {}), **labels},
        "annotations": dict(custom.get("annotations", {})),
    }


def cluster_labels(pod: Json) -> dict[str, str]:
    keys = (*naming.MANAGED_BY, naming.CLUSTER_LABEL)
    return {key: pod["metadata"]["labels"][key] for key in keys}


def owned_by(pod: Json) -> Json:
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
    return {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}]}


async def find(api: Api, path: str) -> Json | None:
    try:
        return await api.get(path)
    except ApiError as error:
        if error.status == 404:
            return None
        raise


async def delete_all(api: Api, namespace: str, resource: str, labels: Mapping[str, str]) -> None:
    path = collection(namespace, resource)
    try:
        found = await api.list(path, labelSelector=naming.as_query(dict(labels)))
    except ApiError as error:
        # We make none for a user who may not list them.
        if error.status == 403 and "system:anonymous" not in str(error.body):
            return
        raise
    for each in found:
        await api.delete(f"{path}/{each['metadata']['name']}")


async def require_rights(
    api: Api, namespace: str, resources: Sequence[str], purpose: str, other_way: str = ""
) -> None:
    """Raise unless the user may both make and remove these, naming each right that is missing."""
    asked = [(resource, verb) for resource in resources for verb in _VERBS]
    answers = await asyncio.gather(*(_may(api, namespace, *each) for each in asked))
    missing: dict[str, list[str]] = {}
    for (resource, verb), is_allowed in zip(asked, answers, strict=True):
        if not is_allowed:
            missing.setdefault(resource, []).append(verb)
    if missing:
        rights = "; ".join(f"{', '.join(verbs)} on {name}" for name, verbs in missing.items())
        raise ProviderError(
            ErrorKind.AUTH,
            f"{purpose} needs rights that you lack in namespace {namespace!r} of context "
            f"{api.context!r}: {rights}.",
            fix=f"Ask an administrator to add them to your Role. {other_way}".strip(),
        )


async def _may(api: Api, namespace: str, resource: str, verb: str) -> bool:
    plural, _, group = resource.partition(".")
    return await may(api, verb, plural, namespace, group)
