"""The settings that only the home's config.yaml may hold, and that never travel in a request."""

from __future__ import annotations

import re
from typing import Any

from . import readers
from .config_clouds import Setting, read_endpoint
from .places import Place

read_full_path = readers.matching(r"~?/.+", "a file's path that starts with / or ~/")


def _read_database_url(value: Any, at: Place) -> str:
    hidden = readers.hiding_value(at)
    url = readers.text(value, hidden)
    if not re.match(r"postgres(ql)?(\+psycopg)?://", url):
        raise hidden.error("is not a PostgreSQL URL.", "Write postgresql://USER@HOST/DATABASE.")
    return url


def _read_policy(value: Any, at: Place) -> str:
    policy = readers.text(value, at)
    if "://" in policy:
        # Its query may hold a key.
        read_endpoint(policy.partition("?")[0], at)
    elif not re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)+", policy):
        raise readers.must_be("a class, such as my_package.MyPolicy, or a URL", policy, at)
    return policy


def _read_hub_url(value: Any, at: Place) -> str:
    # A Hub's API is usually plain HTTP, on a network of its own.
    url = readers.text(value, at).rstrip("/")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^\s?#@]*)?/hub/api", url):
        fix = "Write it as http://HOST:8081/hub/api."
        raise readers.hiding_value(at).error("is not the URL of a JupyterHub's API.", fix)
    return url


def _read_bucket_prefix(value: Any, at: Place) -> str:
    url = readers.text(value, at)
    if not re.fullmatch(r"[a-z0-9]+://[^\s*]*", url):
        raise readers.must_be("the start of a bucket's URL, such as s3://BUCKET or hf://", url, at)
    # With the slash, s3://data does not also open s3://data-private.
    return url if url.endswith("/") else f"{url}/"


SETTINGS = {
    "admin_policy": Setting(_read_policy, None),
    "api_server.endpoint": Setting(read_endpoint, None),
    "broker.buckets.read": Setting(readers.list_of(_read_bucket_prefix, or_one=True), ()),
    "broker.buckets.write": Setting(readers.list_of(_read_bucket_prefix, or_one=True), ()),
    "broker.database_url": Setting(_read_database_url, None),
    "broker.jupyterhub.admin_groups": Setting(readers.list_of(readers.text), ()),
    "broker.jupyterhub.api_url": Setting(_read_hub_url, None),
    "broker.jupyterhub.service": Setting(readers.word, "sky-jupyter"),
    "broker.jupyterhub.viewer_groups": Setting(readers.list_of(readers.text), ()),
    "broker.limits.requests_per_second": Setting(readers.positive, 200),
    "broker.limits.connections": Setting(readers.integer(1), 500),
    "broker.policy_timeout_seconds": Setting(readers.positive, 30),
    "broker.shared": Setting(readers.boolean, False),
    "broker.tls.certificate": Setting(read_full_path, None),
    "broker.tls.key": Setting(read_full_path, None),
}


def is_home_only(name: str) -> bool:
    return name.partition(".")[0] in ("admin_policy", "api_server", "broker")
