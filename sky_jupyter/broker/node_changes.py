"""A provider's word that a cluster's nodes have changed, and the waits that it cuts short."""

from __future__ import annotations

import contextlib

from sky_jupyter.broker.links import Links
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.racing import first_of
from sky_jupyter.broker.tags import CLUSTER_TAG, cluster_tags, nodes_topic
from sky_jupyter.broker.troubles import has_ended
from sky_jupyter.providers import Capability, Node, Provider, ProviderError, Tags
from sky_jupyter.state.models import Cluster
from sky_jupyter.state.signals import Waiter


def announce(parts: Parts, tags: Tags) -> str | None:
    """Return the id of the cluster to wake, if these are the tags of one of ours."""
    with parts.database.read() as session:
        cluster = session.get(Cluster, tags.get(CLUSTER_TAG, ""))
    if cluster is None or cluster.deleted_at is not None:
        return None
    if not cluster_tags(parts.broker_id, cluster).items() <= tags.items():
        return None
    parts.database.signals.send(nodes_topic(cluster.id))
    return cluster.id


async def open_link(
    parts: Parts, links: Links, cluster: Cluster, provider: Provider, nodes: list[Node]
) -> bool:
    """Return False as soon as a node is known to have ended, since a dead one may never answer."""
    is_polled = links.lookout.watches(cluster.id)
    if not (is_polled or Capability.WATCH in provider.capabilities):
        await links.open(cluster, provider, nodes)
        return True

    async def until_one_ends(changes: Waiter) -> None:
        while True:
            with contextlib.suppress(ProviderError):
                listed = await provider.list_nodes(cluster_tags(parts.broker_id, cluster))
                if len(listed) < len(nodes) or any(map(has_ended, listed)):
                    return
            await changes.wait()

    with parts.database.signals.listen(nodes_topic(cluster.id)) as changes:
        ending = changes.wait() if is_polled else until_one_ends(changes)
        await first_of(links.open(cluster, provider, nodes), ending)
    return links.heard_at(cluster.id) is not None
