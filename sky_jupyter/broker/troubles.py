"""What follows when a provider says why nodes do not start, or why they have ended."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy.orm import Session

from node_runtime.lifecycle import last_words
from node_runtime.ranks import node_name
from node_runtime.wire import JobStatus
from sky_jupyter.broker import autostop, failover, transitions
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.saving import holding
from sky_jupyter.broker.saving.saver import wanted_folders
from sky_jupyter.providers import Node, NodeState, Trouble, TroubleKind
from sky_jupyter.state.managed_models import MANAGED_JOB, WORKER_POOL
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.queries import IS_ACTIVE, jobs_of

# Enough for a registry's hiccup to pass, and for one more try after it.
_GRACE_SECONDS = 20
# A node that is being ended may report its job's death before its provider says why.
_RECENT_SECONDS = 60
_WORST_FIRST = (
    *(TroubleKind.INVALID, TroubleKind.NO_ROOM, TroubleKind.STARTING),
    *(TroubleKind.OUT_OF_MEMORY, TroubleKind.TAKEN_AWAY, TroubleKind.CRASHED),
    TroubleKind.BY_ITSELF,
)
_GONE = Trouble(TroubleKind.TAKEN_AWAY, "The node was deleted from outside.", "Launch again.")
_PREEMPTED = Trouble(TroubleKind.TAKEN_AWAY, "Its spot machine was taken back.", "Launch again.")
_ENDED_ITSELF = Trouble(TroubleKind.BY_ITSELF, "It ended itself.")
_UNEXPLAINED = Trouble(TroubleKind.CRASHED, "It has ended.", "Launch again.")

# By rank.
Troubles = dict[int, Trouble]


def of_pending(nodes: Sequence[Node]) -> Troubles:
    return {it.rank: it.trouble for it in nodes if it.state is NodeState.PENDING and it.trouble}


def of_ended(cluster: Cluster, nodes: Sequence[Node], *, may_be_autodown: bool) -> Troubles:
    ended = {it.rank: it.trouble or _UNEXPLAINED for it in nodes if has_ended(it)}
    if cluster.can_stop and cluster.parent_kind not in (MANAGED_JOB, WORKER_POOL):
        return ended
    # These have no disks that are meant to outlive them, so there is nothing to wait for.
    there = {it.rank for it in nodes if it.state is not NodeState.TERMINATING}
    missing = set(range(cluster.num_nodes)) - there
    # The head ends its workers first, and itself last.
    is_own_doing = cluster.autostopped or (may_be_autodown and 0 in missing)
    if is_own_doing or any(each.kind is TroubleKind.BY_ITSELF for each in ended.values()):
        return dict.fromkeys(missing, _ENDED_ITSELF) | ended
    # What is known of one node may be the cause of the others' end.
    return ended or dict.fromkeys(missing, _PREEMPTED if cluster.offer["spot"] else _GONE)


def has_ended(node: Node) -> bool:
    return node.state is NodeState.ENDED or (
        node.state is NodeState.TERMINATING and node.trouble is not None
    )


def while_terminating(nodes: Sequence[Node]) -> str:
    """One that is stuck has its own advice."""
    trouble = next((it.trouble for it in nodes if has_ended(it) and it.trouble), None)
    more = f" {trouble.message} {trouble.fix or ''}" if trouble else ""
    return f"Its nodes are terminating.{more}".strip()


def judge_pending(session: Session, cluster: Cluster, troubles: Troubles, now: float) -> float:
    """Show the worst, and act on it if its time is up. Return the seconds until it will be."""
    trouble, reason = _worst(cluster, troubles)
    since = cluster.troubled_since.get(trouble.kind.value, now)
    cluster.troubled_since = cluster.troubled_since | {trouble.kind.value: since}
    patience = _patience(cluster, trouble)
    left = since + patience - now
    if left > 0 or not transitions.is_new(cluster) or cluster.up_deadline is None:
        transitions.hold_up(session, cluster, reason, now, is_final=False)
    elif trouble.kind is TroubleKind.NO_ROOM:
        waited = f"There was no room within {patience:g} s. {reason}"
        failover.leave(session, cluster, trouble.kind, waited, now)
    else:
        transitions.hold_up(session, cluster, reason, now, is_final=True)
    if cluster.target is not Target.UP and trouble.kind is TroubleKind.NO_ROOM:
        cluster.trouble = trouble.kind.value
    return left if left > 0 else float("inf")


def record_end(
    session: Session, cluster: Cluster, troubles: Troubles, now: float, *, may_tell_more: bool
) -> None:
    """Fail the jobs, and ask for what is left to be deleted.

    With `may_tell_more`, the head runs and has not been heard, so some jobs may have ended well.
    """
    trouble, reason = _worst(cluster, troubles)
    if trouble.kind is TroubleKind.BY_ITSELF and autostop.is_autodown(cluster):
        reason = autostop.explain_end(cluster, deleted=True)
    else:
        _explain_recent_failures(session, cluster, reason, now)
    transitions.fail_unreleased_jobs(session, cluster, reason, now)
    if not may_tell_more:
        transitions.end_released_jobs(session, cluster, reason, now)
    for job in jobs_of(session, cluster.id, IS_ACTIVE):
        transitions.want_cancel(session, job, reason, now)
    transitions.want_end(session, cluster, Target.DOWN, now, because=reason)
    cluster.trouble, cluster.reason = trouble.kind.value, f"Being deleted. {reason}"


def take_last_words(parts: Parts, session: Session, cluster: Cluster, head: Node) -> None:
    """Record the final reports that a head left with its provider as it ended."""
    reports = {each.id: each for each in last_words.read(head.details.get("last_words") or "")}
    for job in jobs_of(session, cluster.id, IS_ACTIVE, Job.number.in_(reports)):
        if not job.held_report:
            transitions.apply_report(session, job, reports[job.number], parts.now())
        if job.status.is_final and job.started_at and (folders := wanted_folders(parts, job)):
            holding.hold(job, folders)
        holding.give_up(job, "Its node is gone.")
        job.notes = [*job.notes, "Its node is gone, so its log may lack its last lines."]


def _patience(cluster: Cluster, trouble: Trouble) -> float:
    if trouble.kind is TroubleKind.INVALID:
        return _GRACE_SECONDS if trouble.may_pass else 0
    seconds = cluster.offer.get("patience_seconds")
    is_limited = trouble.kind is TroubleKind.NO_ROOM and seconds is not None
    return float(seconds or 0) if is_limited else float("inf")


def _worst(cluster: Cluster, troubles: Troubles) -> tuple[Trouble, str]:
    rank, trouble = min(troubles.items(), key=lambda it: (_WORST_FIRST.index(it[1].kind), it[0]))
    others = sum(each.kind is trouble.kind for each in troubles.values()) - 1
    who = f"Node {node_name(rank)}{f' and {others} more' if others else ''}: "
    words = (who if cluster.num_nodes > 1 else "") + trouble.message
    return trouble, f"{words} {trouble.fix or ''}".strip()


def _explain_recent_failures(session: Session, cluster: Cluster, reason: str, now: float) -> None:
    has_failed = Job.status.in_((JobStatus.FAILED, JobStatus.FAILED_SETUP, JobStatus.FAILED_DRIVER))
    for job in jobs_of(session, cluster.id, has_failed, Job.ended_at > now - _RECENT_SECONDS):
        job.notes = [*job.notes, f"Its cluster was lost just after. {reason}"]
