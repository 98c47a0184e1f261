"""Naming the GPUs of nodes that no label describes, by asking nvidia-smi on each."""

from __future__ import annotations

import asyncio
import re
from typing import TYPE_CHECKING

from sky_jupyter.fleet_records import NodeLabelInfo
from sky_jupyter.providers.contract import Caller, ErrorKind, ProviderError
from sky_jupyter.providers.kubernetes import rights, survey
from sky_jupyter.providers.kubernetes.accelerators import NVIDIA, SKYPILOT, gpu_name
from sky_jupyter.providers.kubernetes.gpu_probe import Probe
from sky_jupyter.providers.kubernetes.hosts import Host

if TYPE_CHECKING:
    from sky_jupyter.providers.kubernetes.api import Api, Contexts

_AT_ONCE = 32
# With the removal of the pods, this stays within the time that a client waits for an answer.
PATIENCE_SECONDS = 90
_TOO_SLOW = "Its pod had not answered in time, perhaps for a slow image pull. Run this again."
_ON_NODES = (("list", "nodes"), ("patch", "nodes"))
_IN_NAMESPACE = (
    *((verb, "pods") for verb in ("create", "get", "delete")),
    *((verb, "pods/exec") for verb in ("create", "get")),
)
_ROW = re.compile(r"^\s*\d+,\s*\S+,\s*(.+),\s*([^,\n]+?)\s*$", re.MULTILINE)


async def label_accelerators(
    contexts: Contexts, caller: Caller, region: str | None
) -> list[NodeLabelInfo]:
    names = await survey.named_contexts(contexts, caller, region)
    if len(names) > 1:
        raise ProviderError(
            ErrorKind.INVALID,
            "Labelling changes a cluster's nodes, and several Kubernetes contexts are in use.",
            fix=f"Name one with --infra: {', '.join(map(survey.infra_of, names))}.",
        )
    api = await contexts.api(names[0])
    namespace, infra = survey.namespace_of(api, caller), survey.infra_of(api.context)
    hosts = await survey.Survey(api).hosts()
    if hosts is None or any(host.resource == NVIDIA and not host.device for host in hosts):
        await _require_rights(api, namespace)
    pod_config = caller.config.for_context(api.context).layers("kubernetes.pod_config")
    probe = Probe(api, namespace, pod_config)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def label(host: Host) -> NodeLabelInfo:
        if host.device:
            return NodeLabelInfo(host.name, infra, "unchanged", host.device.name)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), turns:
                return NodeLabelInfo(host.name, infra, "labelled", await _label(api, probe, host))
        except TimeoutError:
            return NodeLabelInfo(host.name, infra, "failed", reason=_TOO_SLOW)
        except ProviderError as error:
            reason = f"{error} {error.fix or ''}".strip()
            return NodeLabelInfo(host.name, infra, "failed", reason=reason)

    return await asyncio.gather(*(label(host) for host in hosts or () if host.resource))


async def _label(api: Api, probe: Probe, host: Host) -> str:
    if host.resource != NVIDIA:
        raise _by_hand(f"It has {host.resource}, which nvidia-smi cannot name.", host)
    if any(str(taint) == "not ready" for taint in host.taints):
        raise ProviderError(ErrorKind.CAPACITY, "The node is not ready, so no pod can run there.")
    output = await probe.ask(host.name)
    names = {
        gpu_name(product, int(mebibytes) / 1024 if mebibytes.isdigit() else None)
        for product, mebibytes in _ROW.findall(output)
    }
    if not names:
        raise _by_hand(f"nvidia-smi said {' '.join(output.split())[:300]!r}.", host)
    if len(names) > 1:
        message = f"It has {' and '.join(sorted(names))}, and a pod could be given either."
        raise _by_hand(message, host)
    name = names.pop()
    value = re.sub(r"[^a-z0-9.]+", "-", name.lower())[:63].strip("-.")
    await api.patch(f"/api/v1/nodes/{host.name}", {"metadata": {"labels": {SKYPILOT: value}}})
    return gpu_name(value, None)


def _by_hand(message: str, host: Host) -> ProviderError:
    fix = f"To name it yourself: kubectl label node {host.name} {SKYPILOT}=NAME"
    return ProviderError(ErrorKind.INVALID, message, fix=fix)


async def _require_rights(api: Api, namespace: str) -> None:
    needed = [(*each, "") for each in _ON_NODES] + [(*each, namespace) for each in _IN_NAMESPACE]
    granted = await asyncio.gather(*(rights.may(api, *each) for each in needed))
    missing = [
        f"{verb} {resource} ({f'in namespace {where}' if where else 'cluster-wide'})"
        for (verb, resource, where), is_granted in zip(needed, granted, strict=True)
        if not is_granted
    ]
    if missing:
        raise ProviderError(
            ErrorKind.AUTH,
            f"To label the nodes of {api.context!r} you lack the right to {', '.join(missing)}.",
            fix="Ask its administrator to run this, or to install NVIDIA's GPU Feature Discovery.",
        )
