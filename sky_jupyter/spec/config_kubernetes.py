"""Readers for the `kubernetes` section of the config."""

from __future__ import annotations

import re
from typing import Any

from . import readers
from .places import Place

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_SUBDOMAIN = rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*"
_IDENTITIES = ("SERVICE_ACCOUNT", "NO_UPLOAD")


def _name(pattern: str, thing: str) -> readers.Reader:
    fix = "Kubernetes names have lower-case letters, digits and '-'."
    return readers.matching(pattern, f"the name of {thing}", fix)


read_namespace = _name(_LABEL, "a namespace")
read_ports = readers.choice("loadbalancer", "ingress", "podip")
read_autoscaler = readers.choice("gke", "karpenter", "coreweave", "nebius", "generic")
read_kueue = readers.fields({"local_queue_name": _name(_SUBDOMAIN, "a LocalQueue")})
read_metadata = readers.fields(
    {"labels": readers.map_of(readers.text), "annotations": readers.map_of(readers.text)}
)
_read_pod = readers.fields(
    {
        "apiVersion": readers.choice("v1"),
        "kind": readers.choice("Pod"),
        "metadata": readers.mapping,
        "spec": readers.mapping,
    },
    elsewhere={
        **dict.fromkeys(("labels", "annotations"), "under metadata"),
        **dict.fromkeys(("containers", "volumes", "tolerations", "nodeSelector"), "under spec"),
        **dict.fromkeys(("imagePullSecrets", "affinity", "securityContext"), "under spec"),
    },
)


def read_pod_config(value: Any, at: Place) -> dict[str, Any]:
    """Only its outline: the API server judges the rest."""
    return _read_pod(value, at)


def read_contexts(value: Any, at: Place) -> str | list[str]:
    if value == "all":
        return "all"
    names = readers.list_of(readers.word, or_one=True)(value, at)
    if not names:
        raise at.error("is empty.", "Name a context, or leave it out to use the current one.")
    return list(dict.fromkeys(names))


def read_timeout(value: Any, at: Place) -> float:
    seconds = readers.as_number(value)
    if seconds is None or (seconds < 0 and seconds != -1):
        raise readers.must_be("a number of seconds, or -1 for no limit of its own", value, at)
    return seconds


def read_identity(value: Any, at: Place) -> str:
    if isinstance(value, dict):
        fix = "To choose one for each context, set it under kubernetes.context_configs.CONTEXT."
        raise readers.must_be("one name", value, at, fix)
    name = readers.text(value, at)
    if name == "LOCAL_CREDENTIALS":
        raise at.error(
            "cannot be LOCAL_CREDENTIALS: your kubeconfig is never copied to a pod.",
            "Name a service account that has the rights your job needs.",
        )
    if name not in _IDENTITIES and not re.fullmatch(_SUBDOMAIN, name):
        raise readers.must_be(f"{', '.join(_IDENTITIES)} or a service account's name", name, at)
    return name
