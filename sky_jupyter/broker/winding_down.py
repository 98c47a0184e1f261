"""Stopping or deleting a cluster, once its last results are here."""

from __future__ import annotations

import logging

from node_runtime.errors import AgentError
from sky_jupyter.broker import autostop, failover, lost_head, settling, transitions, troubles
from sky_jupyter.broker.collection import collect
from sky_jupyter.broker.lifecycle import can_reach, has_last_words
from sky_jupyter.broker.reconciler import Step, Wait
from sky_jupyter.broker.turn import RESYNC, Turn
from sky_jupyter.providers import ErrorKind, Node, NodeState, ProviderError
from sky_jupyter.records import ClusterStatus
from sky_jupyter.state.models import Cluster, Target

log = logging.getLogger(__name__)

_PURGED_UNSEEN = "It was purged while a machine might yet be listed. `audit` finds one that is."


async def stop(turn: Turn) -> Step:
    cluster = turn.cluster
    nodes = await turn.nodes()
    is_under_way = all(node.state is NodeState.STOPPING for node in nodes)
    is_new = cluster.status is not ClusterStatus.STOPPED and not is_under_way
    if nodes and (is_new or any(node.state is NodeState.RUNNING for node in nodes)):
        await _wind_down(turn, nodes)
        await turn.provider.stop(nodes)
        nodes = await turn.nodes()
    if len(nodes) < cluster.num_nodes and (hidden := settling.wait_for_hidden(turn)):
        return hidden
    if not nodes:
        return await turn.forget("It has no nodes.")
    if any(node.state is not NodeState.STOPPED for node in nodes):
        return turn.wait("Its nodes are stopping.")
    await turn.links.close(cluster.id)
    with turn.updating() as (session, row, now):
        if lost_head.is_shown_by(row, nodes):
            lost_head.note_while_stopped(session, row, now)
        transitions.end_stopped_jobs(session, row, now)
        row.provisioned, row.observed_at = True, now
        if row.target is Target.STOPPED:
            row.status = ClusterStatus.STOPPED
            row.reason = _stopped_reason(row)
    return RESYNC


async def take_down(turn: Turn) -> Step:
    cluster = turn.cluster
    if nodes := await nodes_left(turn):
        if (loss := await _wind_down(turn, nodes)) and _spare(turn, loss):
            await turn.provider.stop(nodes)
            return Wait(0)
        await turn.provider.terminate(nodes)
        settling.note_shown(turn, nodes)
        if nodes := await turn.nodes():
            return turn.wait(troubles.while_terminating(nodes))
    if hidden := settling.wait_for_hidden(turn):
        return await turn.forget(_PURGED_UNSEEN) if cluster.purge else hidden
    return await turn.forget(cluster.end_reason)


async def nodes_left(turn: Turn) -> list[Node]:
    try:
        return await turn.nodes()
    except ProviderError as error:
        # A login that may not create may not be able to list either.
        is_denied = error.kind in (ErrorKind.AUTH, ErrorKind.INVALID)
        may_be_partial = turn.lags and turn.cluster.num_nodes > 1
        if is_denied and failover.made_nothing(turn.cluster) and not may_be_partial:
            return []
        raise


def _stopped_reason(cluster: Cluster) -> str | None:
    if cluster.offer.get("stop_ends_bill", True):
        return cluster.end_reason
    bills = f"Its machines bill while they are stopped. `down {cluster.name}` ends that."
    return f"{cluster.end_reason or ''} {bills}".strip()


def _spare(turn: Turn, loss: str) -> bool:
    """Stop it instead, where that ends its bill. The next `down` finds it stopped, and goes on."""
    with turn.updating() as (session, row, now):
        if row.purge or row.parent_id or not autostop.stop_saves(row):
            return False
        because = (
            f"It was stopped and not deleted, as it has the only copy. {loss} "
            f"`start {row.name}` brings it back, and `down --purge {row.name}` deletes it."
        )
        transitions.want_end(session, row, Target.STOPPED, now, because)
    return True


async def _wind_down(turn: Turn, nodes: list[Node]) -> str | None:
    """Return what only the running nodes still have."""
    cluster = turn.cluster
    if nodes[0].rank == 0 and troubles.has_ended(nodes[0]):
        await turn.links.close(cluster.id)
        with turn.updating() as (session, row, _):
            troubles.take_last_words(turn.parts, session, row, nodes[0])
        return None
    if nodes[0].state is not NodeState.STOPPED:
        return await turn.links.wind_down(cluster, turn.provider, nodes)
    try:
        await collect_stopped(turn, nodes)
    except (AgentError, ProviderError) as error:
        if cluster.target is Target.DOWN:
            turn.links.insist_on_folders(cluster, error)
        log.warning("Cluster %s: its last output was not collected: %s", cluster.name, error)
    return None


async def collect_stopped(turn: Turn, nodes: list[Node]) -> bool:
    """Fetch what a stopped head has not told us. Return whether it was asked."""
    cluster, head = turn.cluster, nodes[0]
    with turn.parts.database.read() as session:
        is_wanted = has_last_words(session, cluster)
    if (
        is_wanted
        and head.rank == 0
        and head.state is NodeState.STOPPED
        and can_reach(turn.provider, head)
    ):
        await collect(turn.parts, cluster, turn.provider, nodes)
        return True
    return False
