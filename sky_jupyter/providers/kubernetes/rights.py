"""The permissions that the provider needs, and those that it can use."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import Api

_RBAC = "rbac.authorization.k8s.io"
_ACCESS = "authorization.k8s.io/v1"
ROLE_NAME = "sky-jupyter"


@dataclass(frozen=True)
class Right:
    resource: str
    verbs: tuple[str, ...]
    group: str = ""
    is_cluster_wide: bool = False

    def rule(self) -> dict[str, Any]:
        return {"apiGroups": [self.group], "resources": [self.resource], "verbs": list(self.verbs)}


REQUIRED = (
    Right("pods", ("create", "get", "list", "watch", "patch", "delete")),
    # A WebSocket opens with a GET, and from Kubernetes 1.35 it needs `create` as well.
    Right("pods/exec", ("get", "create")),
    Right("pods/portforward", ("get", "create")),
)

_OWNING = ("create", "get", "list", "patch", "delete")
_GRANTING = ("create", "list", "patch", "delete")
# By what each gives.
OPTIONAL = {
    "find GPUs, and refuse at once what no node fits": (
        Right("nodes", ("list",), is_cluster_wide=True),
    ),
    "count free GPUs": (Right("pods", ("list",), is_cluster_wide=True),),
    "use the nvidia runtime class where there is one": (
        Right("runtimeclasses", ("get",), "node.k8s.io", is_cluster_wide=True),
    ),
    "open ports through a load balancer or an ingress": (Right("services", _OWNING),),
    "open ports through an ingress": (Right("ingresses", _OWNING, "networking.k8s.io"),),
    "use volumes": (Right("persistentvolumeclaims", _OWNING),),
    "explain failed mounts and follow an autoscaler": (Right("events", ("list",)),),
    "let a pod delete itself on autodown, and not only exit": (
        Right("serviceaccounts", _GRANTING),
        Right("roles", _GRANTING, _RBAC),
        Right("rolebindings", _GRANTING, _RBAC),
    ),
}


async def may(api: Api, verb: str, resource: str, namespace: str, group: str = "") -> bool:
    """Ask the server. `resource` may be like pods/exec. An empty namespace is the whole cluster."""
    plural, _, part = resource.partition("/")
    asked = {"verb": verb, "group": group, "resource": plural, "subresource": part}
    review = {
        "apiVersion": _ACCESS,
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": asked | {"namespace": namespace}},
    }
    answer = await api.create(f"/apis/{_ACCESS}/selfsubjectaccessreviews", review)
    return bool(answer.get("status", {}).get("allowed"))


def minimal_role(namespace: str) -> dict[str, Any]:
    """Return the Role with which everything but the optional features works."""
    return _object("Role", ROLE_NAME, namespace) | {"rules": [right.rule() for right in REQUIRED]}


def role_binding(namespace: str, user: str) -> dict[str, Any]:
    """Return the binding that gives the minimal Role to a user, named as the server names them."""
    subject = {"kind": "User", "apiGroup": _RBAC, "name": user}
    if user.startswith("system:serviceaccount:"):
        home, name = user.split(":")[-2:]
        subject = {"kind": "ServiceAccount", "namespace": home, "name": name}
    role = {"apiGroup": _RBAC, "kind": "Role", "name": ROLE_NAME}
    # Under one name, applying a colleague's binding would take this user's rights away.
    own = f"{ROLE_NAME}-{hashlib.sha256(user.encode()).hexdigest()[:8]}"
    return _object("RoleBinding", own, namespace) | {"roleRef": role, "subjects": [subject]}


def _object(kind: str, name: str, namespace: str) -> dict[str, Any]:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata}
