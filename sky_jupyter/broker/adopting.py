"""Making a cluster again of nodes that the state does not have."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from sqlalchemy.orm import Session

from sky_jupyter.broker import autostop, launching
from sky_jupyter.broker.auditing import Audit, Found, is_live
from sky_jupyter.broker.bill.usage import begin_usage
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.broker.tags import BROKER_TAG, CLUSTER_TAG
from sky_jupyter.errors import NotFound, ResourcesUnavailable, Run, Unsupported, UsageError
from sky_jupyter.providers import Caller, Node, NodeState, Offer, ProviderError
from sky_jupyter.records import ClusterInfo, ClusterStatus
from sky_jupyter.spec import Resources, check_cluster_name
from sky_jupyter.state.describing import describe_cluster
from sky_jupyter.state.models import Cluster, Target
from sky_jupyter.state.queries import live_cluster

_ENDING = (NodeState.TERMINATING, NodeState.ENDED)


class Adoption:
    def __init__(self, parts: Parts, wake: Callable[[Cluster], None]) -> None:
        self._parts, self._wake = parts, wake

    async def adopt(self, owner: str, caller: Caller, name: str, cluster_id: str) -> ClusterInfo:
        """`name` is the provider's."""
        name = self._parts.providers.require(name)
        try:
            found = await Audit(self._parts, owner, caller).find(name, cluster_id)
            if found is None:
                raise NotFound(f"{name} has nothing with the id {cluster_id!r}.", fix=Run("audit"))
            nodes = await self._nodes(found)
            offer = await self._offer(found, nodes[0], caller)
            account = self._parts.providers.accounts(owner).get(name)
            account = account or (await self._parts.providers.get(name).check(caller)).id
        except ProviderError as error:
            raise ResourcesUnavailable(str(error), fix=error.fix) from error
        with self._parts.database.write() as session:
            cluster = self._row(
                session, owner, found, Choice(offer=offer, wanted=Resources(), account=account)
            )
            self._take_up(session, cluster, nodes)
        self._wake(cluster)
        return describe_cluster(cluster)

    async def _nodes(self, found: Found) -> list[Node]:
        info = found.info
        remove = Run("audit", "--remove", str(info.id))
        if not info.can_adopt:
            raise UsageError(f"{info.name!r} cannot be adopted. {info.detail}", fix=remove)
        tags = {BROKER_TAG: str(info.broker), CLUSTER_TAG: str(info.id)}
        nodes = await self._parts.providers.get(info.provider).list_nodes(tags)
        if len(nodes) != info.num_nodes or any(node.state in _ENDING for node in nodes):
            raise UsageError(
                f"{info.name!r} has lost a node, so it can only be removed.", fix=remove
            )
        return nodes

    async def _offer(self, found: Found, head: Node, caller: Caller) -> Offer:
        if offer := next((each.offer for each in found.leftovers if each.offer), None):
            return offer
        # A shared host keeps no record of it, and its nodes are as large as it is.
        provider = self._parts.providers.get(found.info.provider)
        offer = (await provider.offers(Resources(region=found.info.region), 1, caller))[0]
        return (
            replace(offer, accelerator="GPU", accelerator_count=len(head.gpus))
            if head.gpus
            else offer
        )

    def _row(self, session: Session, owner: str, found: Found, choice: Choice) -> Cluster:
        """It keeps its id, which its tags give. One that was purged gets its history back."""
        info, name = found.info, str(found.info.name)
        cluster = session.get(Cluster, info.id)
        if cluster and (cluster.live_name or cluster.owner != owner):
            raise is_live(cluster.name)
        if live_cluster(session, owner, name):
            name = f"{name[:40]}-{str(info.id)[:6]}"
        check_cluster_name(name)
        fresh = launching.new_cluster(
            self._parts, owner, name, choice, notebook=None, num_nodes=info.num_nodes
        )
        if cluster is None:
            cluster, fresh.id = fresh, str(info.id)
            session.add(cluster)
        for field in ("name", "live_name", "provider", "account", "offer", "num_nodes", "can_stop"):
            setattr(cluster, field, getattr(fresh, field))
        cluster.tagged_by = info.broker
        return cluster

    def _take_up(self, session: Session, cluster: Cluster, nodes: list[Node]) -> None:
        cluster.parent_kind = cluster.parent_id = cluster.parent_name = None
        cluster.deleted_at = cluster.end_reason = cluster.leaving = cluster.trouble = None
        cluster.autostop = cluster.autostopped = cluster.up_deadline = cluster.budget_until = None
        cluster.purge, cluster.unsettled, cluster.fallbacks, cluster.attempts = False, False, [], []
        # So that no failure ever deletes its disk.
        cluster.provisioned = cluster.used = cluster.is_stranger = True
        cluster.node_ips = [node.internal_ip for node in nodes]
        is_stopped = all(node.state is NodeState.STOPPED for node in nodes)
        cluster.target = Target.STOPPED if is_stopped else Target.UP
        cluster.status = ClusterStatus.STOPPED if is_stopped else ClusterStatus.INIT
        cluster.reason = "It was adopted."
        session.flush()
        # One that cannot stop gets none: nobody has agreed to its deletion.
        with contextlib.suppress(Unsupported):
            autostop.after_move(self._parts, cluster)
        if not is_stopped:
            begin_usage(session, cluster, self._parts.now())
