"""The broker's part in ending a bill: the provider's call for an idle head, and budgets."""

from __future__ import annotations

import math

from sqlalchemy.orm import Session

from node_runtime.lifecycle.messages import OVER_BUDGET, State
from sky_jupyter.broker import autostop, transitions
from sky_jupyter.broker.reconciler import Step, Wait
from sky_jupyter.broker.saving.holding import has_only_copy
from sky_jupyter.broker.turn import POLL, RESYNC, Turn
from sky_jupyter.providers import Node, NodeState
from sky_jupyter.records import ClusterStatus, JobStatus
from sky_jupyter.spec import Config
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.queries import IS_ACTIVE, IS_UNDER_WAY, has_jobs, jobs_of

STOPPED_FROM_OUTSIDE = "Its nodes were stopped from outside. Its disk is kept."
# How long a head must have been out of reach, and past its autostop, to be stopped unasked.
_SILENCE_SECONDS = 300


def look(turn: Turn, nodes: list[Node]) -> Step | None:
    """For a cluster that should be up. Return None unless its end is the next step."""
    cluster = turn.cluster
    states = {node.state for node in nodes}
    is_autodown = autostop.is_autodown(cluster)
    if _is_over_budget(cluster, turn.parts.now()) and (nodes or not is_autodown):
        return _end_for_budget(turn, has_stopped=NodeState.STOPPED in states)
    if NodeState.STOPPING in states and _may_stop_itself(cluster):
        return turn.wait("Its nodes are stopping.")
    link = turn.links.get(cluster.id)
    if link is None and nodes and NodeState.STOPPED not in states:
        return _stop_if_silent(turn)
    if not (state := link and link.lifecycle.known):
        return None
    if state.is_due and not state.is_over_budget:
        return _end_as_decided(turn, state, state.ending)
    if cluster.fetching_job is not None and cluster.status is ClusterStatus.UP:
        return _end_as_decided(turn, state, state.was_due)
    return None


def next_look(cluster: Cluster, now: float) -> Wait:
    """For one that is up, and has nothing else to wait for."""
    if cluster.fetching_job is not None:
        return POLL
    if cluster.budget_until is None:
        return RESYNC
    return Wait(min(max(cluster.budget_until - now, 0), RESYNC.seconds))


def start_to_fetch(session: Session, cluster: Cluster, now: float) -> bool:
    """For nodes that may have stopped themselves. Return whether they are to start, jobs open.

    That is for a job that they never got, and for an autodown that stopped short of its results.
    """
    if cluster.target is not Target.UP or not _may_stop_itself(cluster):
        return False
    if cluster.up_deadline is not None:
        return has_jobs(session, cluster.id, IS_ACTIVE, Job.released.is_(True))
    if has_jobs(session, cluster.id, Job.status == JobStatus.INIT):
        cluster.reason = "Starting."
    elif _may_owe_deletion(session, cluster, now):
        cluster.reason = "Starting, only to fetch its last results before autodown."
        cluster.fetching_job = cluster.last_job_number
    else:
        return False
    cluster.status = ClusterStatus.INIT
    transitions.want_up(cluster, now + Config().provision_timeout_seconds)
    return True


def _may_owe_deletion(session: Session, cluster: Cluster, now: float) -> bool:
    """Only the head can say that it does: someone else may have stopped it."""
    if not autostop.is_autodown(cluster):
        return False
    was_idle = not cluster.autostopped and (cluster.autostop_at or math.inf) <= now
    return was_idle or (cluster.unread and has_jobs(session, cluster.id, IS_ACTIVE))


def _may_stop_itself(cluster: Cluster) -> bool:
    return bool(cluster.offer.get("ends_itself") and (cluster.autostop or cluster.budget_until))


def _is_over_budget(cluster: Cluster, now: float) -> bool:
    """One that is being started gets a new share first, or is refused."""
    is_past = cluster.budget_until is not None and cluster.budget_until <= now
    return is_past and cluster.up_deadline is None


def _end_for_budget(turn: Turn, *, has_stopped: bool) -> Step:
    with turn.updating() as (session, row, now):
        if row.target is Target.UP and _is_over_budget(row, now):
            row.unread = row.unread or (has_stopped and not turn.links.was_heard_lately(row.id))
            for job in jobs_of(session, row.id, IS_ACTIVE):
                # One that ended unheard, perhaps well, has its result on the disk.
                if not (row.unread and job.released):
                    transitions.want_cancel(session, job, OVER_BUDGET, now)
            deleted = not autostop.stop_saves(row)
            because = autostop.explain_budget_end(deleted=deleted)
            transitions.want_end(session, row, _target(deleted), now, because)
    return Wait(0)


def _stop_if_silent(turn: Turn) -> Step | None:
    """A guest that hangs or is powered off still bills, and will never say that it is idle.

    Jobs come only through the broker, so with none it is idle. Even autodown only stops it.
    """
    if not _is_silent_and_due(turn.cluster, turn.parts.now()):
        return None
    with turn.updating() as (session, row, now):
        is_busy = has_jobs(session, row.id, IS_UNDER_WAY)
        if row.target is not Target.UP or is_busy or not _is_silent_and_due(row, now):
            return None
        because = f"Its head did not answer. {autostop.explain_end(row, deleted=False)}"
        transitions.want_end(session, row, Target.STOPPED, now, because)
    return Wait(0)


def _is_silent_and_due(cluster: Cluster, now: float) -> bool:
    if not (cluster.offer["hourly_usd"] and cluster.autostop and autostop.stop_saves(cluster)):
        return False
    since = max(cluster.failing_since or math.inf, cluster.autostop_at or math.inf)
    return cluster.up_deadline is None and now - since > _SILENCE_SECONDS


def _end_as_decided(turn: Turn, state: State, event: str | None) -> Step | None:
    """Only as the head decided, and only if nothing has spoken against it since."""
    with turn.updating() as (session, row, now):
        if row.fetching_job != row.last_job_number:
            row.fetching_job = None
        if row.target is not Target.UP or not (state.is_due or row.fetching_job is not None):
            return Wait(0)
        if event is None:
            transitions.want_end(session, row, Target.STOPPED, now, STOPPED_FROM_OUTSIDE)
            return Wait(0)
        if state.version != row.policy_version or has_jobs(session, row.id, IS_ACTIVE):
            turn.links.nudge(row.id)
            return POLL
        is_whole = not has_only_copy(session, row.id)
        deleted = event == "down" and (is_whole or not autostop.stop_saves(row))
        because = autostop.explain_end(row, deleted=deleted)
        if state.is_over_budget:
            because = autostop.explain_budget_end(deleted=deleted)
        transitions.want_end(session, row, _target(deleted), now, because)
    return Wait(0)


def _target(deleted: bool) -> Target:
    return Target.DOWN if deleted else Target.STOPPED
