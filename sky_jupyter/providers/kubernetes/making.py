"""Making and removing one launch's objects. Each step can be repeated."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from sky_jupyter.providers.contract import ErrorKind, NodeRequest, ProviderError
from sky_jupyter.providers.kubernetes import fuse, manifest, naming, ports, self_end, volume_mounts
from sky_jupyter.providers.kubernetes.api import ApiError
from sky_jupyter.providers.kubernetes.launches import Launch
from sky_jupyter.providers.kubernetes.merging import Object

if TYPE_CHECKING:
    from sky_jupyter.providers.kubernetes.api import Api

T = TypeVar("T")

PASSING_ERRORS = (ErrorKind.THROTTLED, ErrorKind.UNKNOWN_OUTCOME)
_CALLS_AT_ONCE = 16


async def make(api: Api, launch: Launch, request: NodeRequest, token: str) -> list[Object]:
    """Return the pods by rank. `launch.made` grows as they are made, also if it then fails."""
    bodies = await _prepare(api, launch, request, token)
    pods: dict[int, Object] = {}

    async def make_pod(rank: int) -> None:
        if rank in launch.made:
            pods[rank] = await _find_pod(api, launch, bodies[rank])
        else:
            pods[rank] = await _create_pod(api, launch, bodies[rank])
            launch.made.append(rank)

    await for_each(range(launch.count), make_pod)
    await self_end.adopt(api, launch.place.namespace, pods[0])
    await volume_mounts.adopt(api, pods[0])
    if request.ports:
        await ports.open_ports(
            api, pods[0], request.ports, launch.port_mode, launch.custom_metadata
        )
    return [pods[rank] for rank in range(launch.count)]


async def delete_pods(api: Api, launch: Launch, names: Sequence[str]) -> None:
    """Each gets its grace period: only its kubelet can say that it has ended."""
    await for_each(names, lambda name: api.delete(f"{launch.place.pods}/{name}"))


async def remove_the_rest(api: Api, launch: Launch) -> None:
    """Delete all but the pods."""
    namespace, labels = launch.place.namespace, naming.selector(launch.tags)
    if launch.has_ports:
        await ports.close_ports(api, namespace, labels)
    if launch.has_claims:
        await volume_mounts.release(api, namespace, labels)
    if launch.has_account:
        await self_end.revoke(api, namespace, labels)


async def for_each(items: Sequence[T], call: Callable[[T], Awaitable[None]]) -> None:
    """Several at once. After a failure none is begun, and none is left in flight."""
    waiting = iter(items)
    errors: list[ProviderError] = []

    async def work() -> None:
        for item in waiting:
            if errors:
                return
            try:
                await call(item)
            except ProviderError as error:
                errors.append(error)

    await asyncio.gather(*(work() for _ in range(min(len(items), _CALLS_AT_ONCE))))
    if errors:
        raise min(errors, key=lambda error: error.kind in PASSING_ERRORS)


async def _prepare(api: Api, launch: Launch, request: NodeRequest, token: str) -> list[Object]:
    """Make what the pods refer to, and return their manifests."""
    details, namespace = request.offer.details, launch.place.namespace
    prefix, labels = naming.cluster_prefix(launch.tags), naming.selector(launch.tags)
    pod = details["pod"]
    if launch.has_claims:
        claims, mounts = await volume_mounts.prepare(api, namespace, details, prefix, labels)
        pod = manifest.with_volumes(pod, claims, mounts, volume_mounts.POD_SECURITY)
    if launch.has_account:
        names = [naming.pod_name(launch.tags, token, rank) for rank in range(launch.count)]
        if account := await self_end.grant(api, namespace, prefix, labels, names):
            pod = manifest.with_account(pod, account)
        launch.has_account = account is not None
    if request.mounts_buckets and (resource := details.get("fuse_resource")):
        mounting = fuse.with_device(pod, resource)
        if mounting and await _is_admitted(api, launch, mounting):
            pod = mounting
    return manifest.for_launch(pod, launch.tags, token, launch.count, launch.place.keeper)


async def _is_admitted(api: Api, launch: Launch, pod: Object) -> bool:
    trial = manifest.for_launch(pod, launch.tags, secrets.token_hex(), launch.count, "trial")[0]
    try:
        await api.create(launch.place.pods, trial, dry_run=True)
    except ProviderError as error:
        if error.kind in PASSING_ERRORS:
            raise
        return False
    return True


async def _create_pod(api: Api, launch: Launch, body: Object) -> Object:
    try:
        return await api.create(launch.place.pods, body)
    except ApiError as error:
        if error.status != 409:
            raise
        if error.reason != "AlreadyExists":
            # Pods that are made at once compete to update the namespace's quota.
            raise ProviderError(ErrorKind.THROTTLED, str(error)) from error
    pod = await _find_pod(api, launch, body)
    if pod["metadata"].get("deletionTimestamp"):
        message = f"Pod {body['metadata']['name']} of an earlier try is still terminating."
        raise ProviderError(ErrorKind.THROTTLED, message)
    return pod


async def _find_pod(api: Api, launch: Launch, body: Object) -> Object:
    name = body["metadata"]["name"]
    try:
        return await api.get(f"{launch.place.pods}/{name}")
    except ApiError as error:
        if error.status != 404:
            raise
        message = f"Pod {name} was deleted while its cluster was being made."
        raise ProviderError(ErrorKind.CAPACITY, message, fix="Launch again.") from error
