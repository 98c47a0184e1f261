"""Find out what the user may do in each allowed context, and say what to ask for."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from sky_jupyter.providers.contract import Account, Caller, ErrorKind, ProviderError

from .api import Api, ApiError, Contexts
from .rights import OPTIONAL, REQUIRED, Right, may, minimal_role, role_binding

# One for all contexts, which come and go. Each cluster keeps its own context and server.
ACCOUNT_ID = "kubernetes"
_IDENTITY = "authentication.k8s.io/v1"

_T = TypeVar("_T")


@dataclass(frozen=True)
class _Finding:
    context: str
    text: str
    # Why it cannot be used, if it cannot.
    failure: ErrorKind | None = None
    fix: str = ""


async def check(contexts: Contexts, caller: Caller) -> Account:
    """Raise only if no context can be used. The first line of what is said stands alone."""
    # A caller on another machine sends no environment.
    if caller.environment and not caller.only_reports:
        await contexts.remember(caller)
    names = await contexts.allowed(caller)
    findings = await _all(_examine(contexts, name, caller) for name in names)
    report = "\n\n".join(f"{each.text}\n{each.fix}".strip() for each in findings)
    usable = [each.context for each in findings if each.failure is None]
    unusable = [each.context for each in findings if each.failure is not None]
    headline = " ".join(
        f"{verdict} {'context' if len(found) == 1 else 'contexts'} {', '.join(found)}."
        for verdict, found in (("Can use", usable), ("Cannot use", unusable))
        if found
    )
    if not usable:
        raise ProviderError(findings[0].failure or ErrorKind.AUTH, f"{headline}\n{report}")
    return Account(ACCOUNT_ID, f"{headline}\n{report}")


async def _examine(contexts: Contexts, name: str, caller: Caller) -> _Finding:
    try:
        api = await contexts.api(name)
        namespace = caller.config.for_context(name).get("kubernetes.namespace") or api.namespace
        return await _examine_namespace(api, namespace)
    except ApiError as error:
        return _Finding(name, str(error), error.kind, error.fix or "")


async def _examine_namespace(api: Api, namespace: str) -> _Finding:
    user = await _user(api)
    groups = (REQUIRED, *OPTIONAL.values())
    required, *optional = await _all(_missing(api, namespace, rights) for rights in groups)
    lines = [
        f"Context {api.context!r}: Kubernetes {await _version(api)} at {api.server}",
        f"  In namespace {namespace}, as {user or 'a user whom the server does not name'}.",
    ]
    if await _is_absent(api, namespace):
        fix = f"Run `kubectl create namespace {namespace}`, or set kubernetes.namespace."
        text = "\n".join([*lines, "  That namespace does not exist."])
        return _Finding(api.context, text, ErrorKind.INVALID, fix)
    if required:
        lines += ["  Required permissions that are missing:", *(f"    {m}" for m in required)]
    if any(optional):
        lines += ["  Optional permissions that are missing:"]
    for gives, missing in zip(OPTIONAL, optional, strict=True):
        if missing:
            lines += [f"    To {gives}:", *(f"      {each}" for each in missing)]
    if required:
        return _Finding(api.context, "\n".join(lines), ErrorKind.AUTH, _to_apply(namespace, user))
    return _Finding(api.context, "\n".join(lines))


async def _user(api: Api) -> str | None:
    try:
        review = {"apiVersion": _IDENTITY, "kind": "SelfSubjectReview"}
        answer = await api.create(f"/apis/{_IDENTITY}/selfsubjectreviews", review)
    except ApiError as error:
        # It came with Kubernetes 1.28. The access reviews will show up a bad login.
        if error.status not in (403, 404):
            raise
        return None
    return str(answer.get("status", {}).get("userInfo", {}).get("username") or "") or None


async def _version(api: Api) -> str:
    try:
        return str((await api.get("/version")).get("gitVersion"))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return "of unknown version"


async def _is_absent(api: Api, namespace: str) -> bool:
    try:
        await api.get(f"/api/v1/namespaces/{namespace}")
    except ApiError as error:
        # Few may look.
        return error.status == 404 and error.reason == "NotFound"
    return False


async def _missing(api: Api, namespace: str, rights: Sequence[Right]) -> list[str]:
    async def describe(right: Right) -> str:
        where = "" if right.is_cluster_wide else namespace
        allowed = await _all(may(api, it, right.resource, where, right.group) for it in right.verbs)
        verbs = ", ".join(verb for verb, has in zip(right.verbs, allowed, strict=True) if not has)
        scope = " (cluster-wide)" if right.is_cluster_wide else ""
        return verbs and f"{right.resource}{scope}: {verbs}"

    return [line for line in await _all(map(describe, rights)) if line]


def _to_apply(namespace: str, user: str | None) -> str:
    import yaml

    objects = [minimal_role(namespace), role_binding(namespace, user or "YOUR-USER-NAME")]
    text = yaml.safe_dump_all(
        objects, sort_keys=False, default_flow_style=None, explicit_start=True, width=200
    )
    return (
        f"\nIf your namespace is not {namespace}, set kubernetes.namespace in the config.\n"
        f"Otherwise, ask an administrator to give this to `kubectl apply -f -`:\n{text}"
    )


async def _all(work: Iterable[Awaitable[_T]]) -> list[_T]:
    """Like `gather`, but a failure leaves nothing running."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
