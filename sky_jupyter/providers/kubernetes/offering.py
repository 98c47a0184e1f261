"""Completing an offer with its pod, which the API server must have accepted."""

from __future__ import annotations

import asyncio
import dataclasses
import re
import secrets
from typing import TYPE_CHECKING

from sky_jupyter.providers.contract import CLUSTER_NAME_TAG, Caller, ErrorKind, Offer, ProviderError
from sky_jupyter.providers.kubernetes import manifest, ports
from sky_jupyter.providers.kubernetes.api import ApiError
from sky_jupyter.providers.kubernetes.merging import Object
from sky_jupyter.providers.kubernetes.usage import CPU, GB, MEMORY, read_amounts
from sky_jupyter.spec import Config, Resources

if TYPE_CHECKING:
    from sky_jupyter.providers.kubernetes.api import Api, Contexts

_PATIENCE_SECONDS = 30.0
_AUTOSCALER_PATIENCE_SECONDS = 900.0
_QUEUE_PATIENCE_SECONDS = 86_400.0
# From a quota on limits, and from a LimitRange whose default is below our request.
_WANTS_LIMITS = re.compile(r"must specify limits\.|must be less than or equal to \S+ limit")


async def complete_all(
    contexts: Contexts, found: list[Offer], wanted: Resources, count: int, caller: Caller
) -> list[Offer]:
    """Leave out those that their server refuses. Raises the first refusal if that is all."""

    async def attempt(offer: Offer) -> Offer | ProviderError:
        context = str(offer.region)
        try:
            api = await contexts.api(context)
            return await _complete(api, offer, wanted, count, caller.config.for_context(context))
        except ProviderError as error:
            return error

    outcomes = await asyncio.gather(*map(attempt, found))
    offers = [each for each in outcomes if isinstance(each, Offer)]
    if not offers and (refusals := [each for each in outcomes if isinstance(each, ProviderError)]):
        raise refusals[0]
    return offers


async def _complete(api: Api, offer: Offer, wanted: Resources, count: int, config: Config) -> Offer:
    pod = manifest.template(offer, wanted, config)
    port_mode = config.get("kubernetes.ports") or ""
    if wanted.ports:
        await ports.require_rights(api, offer.details["namespace"], port_mode)
    notes, is_tailored = [], _is_tailored(config, wanted)
    try:
        accepted = await _dry_run(api, pod, count, is_tailored=is_tailored)
    except ProviderError as error:
        if not _WANTS_LIMITS.search(str(error)):
            raise
        pod = manifest.with_limits(pod)
        accepted = await _dry_run(api, pod, count, is_tailored=is_tailored)
        notes.append("The namespace wants limits, so each pod is limited to what it requests.")
    timeout = config.get("kubernetes.provision_timeout")
    details = {
        "pod": pod,
        "port_mode": port_mode,
        "custom_metadata": manifest.custom_metadata(config),
        "is_patient": timeout is None,
        "may_get_account": manifest.may_get_account(pod, config),
    }
    return dataclasses.replace(
        _with_requests(offer, pod),
        details=offer.details | details,
        patience_seconds=_patience(offer, accepted, timeout),
        notes=[*offer.notes, *notes, *_queue_notes(offer, accepted)],
    )


def _is_tailored(config: Config, wanted: Resources) -> bool:
    names = ("kubernetes.pod_config", "kubernetes.custom_metadata")
    return bool(wanted.labels) or any(map(config.layers, names))


async def _dry_run(api: Api, pod: Object, count: int, *, is_tailored: bool) -> Object:
    tags = {CLUSTER_NAME_TAG: "trial"}
    trial = manifest.for_launch(pod, tags, secrets.token_hex(), count, "trial")[0]
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
    try:
        return await api.create(path, trial, dry_run=True)
    except ApiError as error:
        if "violates PodSecurity" in str(error):
            fix = "Set what it names under kubernetes.pod_config, with a runAsUser such as 1000."
        elif is_tailored and error.status in (400, 422):
            fix = "Correct kubernetes.pod_config or custom_metadata, in the config or the task."
        else:
            raise
        raise ProviderError(ErrorKind.INVALID, str(error), fix=fix) from error


def _with_requests(offer: Offer, pod: Object) -> Offer:
    """pod_config may have changed them."""
    ours = manifest.requests(offer)
    asked = pod["spec"]["containers"][0]["resources"]["requests"]
    if asked[CPU] != ours[CPU]:
        offer = dataclasses.replace(offer, cpus=read_amounts(asked)[CPU] / 1000)
    if asked[MEMORY] != ours[MEMORY]:
        offer = dataclasses.replace(offer, memory_gb=read_amounts(asked)[MEMORY] / GB)
    return offer


def _patience(offer: Offer, accepted: Object, timeout: float | None) -> float | None:
    if timeout is not None:
        return None if timeout < 0 else timeout
    if _is_queued(accepted):
        return _QUEUE_PATIENCE_SECONDS
    return _AUTOSCALER_PATIENCE_SECONDS if offer.details.get("autoscaled") else _PATIENCE_SECONDS


def _is_queued(accepted: Object) -> bool:
    return bool(accepted["spec"].get("schedulingGates"))


def _queue_notes(offer: Offer, accepted: Object) -> list[str]:
    queue = accepted["metadata"]["labels"].get(manifest.QUEUE_LABEL)
    if not queue or _is_queued(accepted):
        return []
    return [
        f"Kueue does not manage pods in namespace {offer.details['namespace']} of {offer.region}, "
        f"so these will not wait in the queue {queue!r}."
    ]
