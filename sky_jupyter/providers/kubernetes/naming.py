"""The names and labels of a cluster's objects, which follow from its tags alone."""

from __future__ import annotations

import hashlib
import json
import re

from sky_jupyter.providers.contract import CLUSTER_NAME_TAG, Tags

PREFIX = "sky-jupyter/"
MANAGED_BY = {"app.kubernetes.io/managed-by": "sky-jupyter"}
CLUSTER_LABEL = f"{PREFIX}cluster"
# On pods only. The keeper tells one broker's pods from another's in a shared namespace.
NAME_LABEL = f"{PREFIX}name"
RANK_LABEL = f"{PREFIX}rank"
KEEPER_LABEL = f"{PREFIX}keeper"
LAUNCH_LABEL = f"{PREFIX}launch"
TAGS_ANNOTATION = f"{PREFIX}tags"

CONTAINER = "node"
HOME = "/home/sky-jupyter"
END_FILE = ".sky-jupyter-end"

_SLUG_LENGTH = 24


def selector(tags: Tags) -> dict[str, str]:
    """Return the labels of every object of the cluster. `tags` are all those it was made with."""
    return {**MANAGED_BY, CLUSTER_LABEL: _digest(dict(tags))}


def as_query(labels: dict[str, str]) -> str:
    """Spell labels as a `labelSelector`."""
    return ",".join(f"{key}={value}" for key, value in labels.items())


def cluster_prefix(tags: Tags) -> str:
    """Return a DNS label of at most 35 characters that starts with a letter."""
    return f"{slug(tags)}-{_digest(dict(tags))[:10]}"


def launch_id(tags: Tags, token: str) -> str:
    return _digest([dict(tags), token])


def pod_name(tags: Tags, token: str, rank: int) -> str:
    """The token is in it, so that a second try at a cluster reuses no name."""
    return f"{slug(tags)}-{launch_id(tags, token)[:10]}-{rank}"


def slug(tags: Tags) -> str:
    words = re.findall("[a-z0-9]+", tags.get(CLUSTER_NAME_TAG, "").lower())
    if not words or words[0][0].isdigit():
        words.insert(0, "sky")
    return "-".join(words)[:_SLUG_LENGTH].rstrip("-")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
