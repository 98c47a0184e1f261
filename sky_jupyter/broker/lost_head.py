"""A user's cluster whose provider lists its workers, and no longer its head.

The queue went with the head, and so did whatever would have ended the workers' bill.
"""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy.orm import Session

from sky_jupyter.broker import autostop, transitions
from sky_jupyter.providers import Node, NodeState
from sky_jupyter.state.models import Cluster, Target

_GONE = "Its head was deleted from outside."


def is_shown_by(cluster: Cluster, nodes: Sequence[Node]) -> bool:
    """For a listing that can be believed. A cluster that has a parent is replaced by that."""
    staying = any(node.state is not NodeState.TERMINATING for node in nodes)
    return cluster.parent_id is None and staying and nodes[0].rank != 0


def end_cluster(session: Session, cluster: Cluster, now: float) -> None:
    """The workers' disks may hold work, so only an autodown with no other way deletes them."""
    if autostop.is_autodown(cluster) and not autostop.stop_saves(cluster):
        target, reason = Target.DOWN, f"{_GONE} Launch again."
    else:
        target, reason = Target.STOPPED, _while_kept(cluster)
    transitions.end_released_jobs(session, cluster, reason, now)
    transitions.fail_unreleased_jobs(session, cluster, reason, now)
    transitions.want_end(session, cluster, target, now, because=reason)


def note_while_stopped(session: Session, cluster: Cluster, now: float) -> None:
    """No `start` can collect the results that were on the head's disk."""
    cluster.end_reason = _while_kept(cluster)
    transitions.end_released_jobs(session, cluster, cluster.end_reason, now)


def _while_kept(cluster: Cluster) -> str:
    return f"{_GONE} Its workers' disks are kept until `down {cluster.name}`. Then launch again."
