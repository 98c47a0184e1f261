"""What lets a cluster's pods end themselves while the broker is off."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from node_runtime.wire import SelfEnd
from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.kubernetes import belongings, naming
from sky_jupyter.providers.kubernetes.api import ApiError
from sky_jupyter.providers.kubernetes.merging import Object

if TYPE_CHECKING:
    from sky_jupyter.providers.kubernetes.api import Api


_RBAC = "rbac.authorization.k8s.io"
# In the order in which they are made.
_KINDS = {"ServiceAccount": "v1", "Role": f"{_RBAC}/v1", "RoleBinding": f"{_RBAC}/v1"}
_TERMINATION_LOG = "/dev/termination-log"


async def grant(
    api: Api, namespace: str, prefix: str, labels: Mapping[str, str], pod_names: Sequence[str]
) -> str | None:
    """Return the name of an account that can only delete these pods, the head's being first.

    Returns None, and leaves nothing, unless the user may both make it and remove it.
    """
    name = _account_name(pod_names[0])
    try:
        pull_secrets = await _prove_removable(api, namespace, name)
    except ProviderError as error:
        if _is_refusal(error):
            return None
        raise
    try:
        for kind, fields in _objects(namespace, name, pod_names, pull_secrets).items():
            await _create(api, namespace, kind, {"name": name, "labels": dict(labels)}, fields)
    except ProviderError as error:
        if not _is_refusal(error):
            raise
        await asyncio.gather(*(api.delete(f"{_path(kind, namespace)}/{name}") for kind in _KINDS))
        return None
    return name


async def adopt(api: Api, namespace: str, head_pod: Object) -> None:
    """Have the account deleted with the head. Where that is refused, it waits for `revoke`."""
    if not _is_granted(head_pod):
        return
    patch = {"metadata": belongings.owned_by(head_pod)}
    name = _account_name(head_pod["metadata"]["name"])
    patches = (api.patch(f"{_path(kind, namespace)}/{name}", patch) for kind in _KINDS)
    _raise_unless_refused(await asyncio.gather(*patches, return_exceptions=True))


async def revoke(api: Api, namespace: str, labels: Mapping[str, str]) -> None:
    """Whoever may not list them was never granted any."""

    async def remove_all(path: str) -> None:
        for each in await api.list(path, labelSelector=naming.as_query(dict(labels))):
            await api.delete(f"{path}/{each['metadata']['name']}")

    removals = (remove_all(_path(kind, namespace)) for kind in _KINDS)
    _raise_unless_refused(await asyncio.gather(*removals, return_exceptions=True))


def describe(pod: Object) -> SelfEnd:
    """It is the same for as long as the pod lives, or its agent would be started again."""
    containers = pod["spec"].get("containers", [])
    ours: Object = next((each for each in containers if each["name"] == naming.CONTAINER), {})
    settings = {
        "end_file": naming.END_FILE,
        "last_words_file": ours.get("terminationMessagePath", _TERMINATION_LOG),
    }
    if not _is_granted(pod):
        return SelfEnd("first_process", settings)
    place = {"namespace": pod["metadata"]["namespace"], "pod": pod["metadata"]["name"]}
    return SelfEnd("kubernetes", settings | place)


def _account_name(pod_name: str) -> str:
    """A launch's pods differ only in the rank that ends their names."""
    return f"{pod_name.rpartition('-')[0]}-end"


def _is_granted(pod: Object) -> bool:
    return bool(pod["spec"].get("serviceAccountName") == _account_name(pod["metadata"]["name"]))


def _path(kind: str, namespace: str) -> str:
    root = "/api" if _KINDS[kind] == "v1" else "/apis"
    return f"{root}/{_KINDS[kind]}/namespaces/{namespace}/{kind.lower()}s"


async def _prove_removable(api: Api, namespace: str, name: str) -> list[Object]:
    """Return the default account's pull secrets, which pods would lose under another account."""
    paths = [_path(kind, namespace) for kind in _KINDS]
    accounts = await api.list(paths[0], fieldSelector="metadata.name=default")
    await asyncio.gather(
        *(api.list(path, fieldSelector=f"metadata.name={name}") for path in paths[1:]),
        *(api.delete(f"{path}/{name}", dryRun="All") for path in paths),
    )
    return [secret for account in accounts for secret in account.get("imagePullSecrets", [])]


def _objects(
    namespace: str, name: str, pod_names: Sequence[str], pull_secrets: list[Object]
) -> dict[str, Object]:
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}
    return {
        "ServiceAccount": {"imagePullSecrets": pull_secrets},
        "Role": {"rules": [rule | {"resourceNames": list(pod_names)}]},
        "RoleBinding": {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        },
    }


async def _create(api: Api, namespace: str, kind: str, metadata: Object, fields: Object) -> None:
    body = {"apiVersion": _KINDS[kind], "kind": kind, "metadata": metadata, **fields}
    try:
        await api.create(_path(kind, namespace), body)
    except ApiError as error:
        # The name comes from the launch's token, so this is the same launch again.
        if error.status != 409:
            raise


def _is_refusal(error: BaseException) -> bool:
    """By RBAC, a quota or an admission policy. An expired login is none."""
    refusals = (ErrorKind.AUTH, ErrorKind.QUOTA, ErrorKind.INVALID)
    statuses = (400, 403, 404, 422)
    return isinstance(error, ApiError) and error.kind in refusals and error.status in statuses


def _raise_unless_refused(outcomes: Sequence[object]) -> None:
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not _is_refusal(outcome):
            raise outcome
