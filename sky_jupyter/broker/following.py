"""A cluster that should be up and has been made: what its nodes' states call for."""

from __future__ import annotations

from sqlalchemy.orm import Session

from sky_jupyter.broker import (
    autostop,
    ending,
    failover,
    lost_head,
    phases,
    preemption,
    retrying,
    settling,
    transitions,
    troubles,
)
from sky_jupyter.broker.bill import usage
from sky_jupyter.broker.lifecycle import can_reach
from sky_jupyter.broker.node_changes import open_link
from sky_jupyter.broker.reconciler import Step, Wait
from sky_jupyter.broker.saving.holding import IS_HELD, has_only_copy
from sky_jupyter.broker.turn import POLL, Turn, explain
from sky_jupyter.broker.winding_down import collect_stopped
from sky_jupyter.phase_records import Phase
from sky_jupyter.providers import ErrorKind, Node, NodeState, ProviderError, TroubleKind
from sky_jupyter.records import ClusterStatus
from sky_jupyter.spec import Config
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.queries import IS_ACTIVE, has_jobs

# The machine may go at any moment, or its link may give it back, and a recovery is waiting.
_DURING_NOTICE = Wait(1)


async def follow(turn: Turn, nodes: list[Node]) -> Step:
    cluster = turn.cluster
    if len(nodes) < cluster.num_nodes and (step := _await_missing(turn)):
        return step
    states = {node.state for node in nodes}
    if NodeState.PENDING not in states:
        settling.note_shown(turn, nodes)
    if step := ending.look(turn, nodes):
        return step
    is_autodown = autostop.is_autodown(cluster)
    if not nodes and cluster.can_stop:
        by_itself = is_autodown and autostop.explain_end(cluster, deleted=True)
        return await turn.forget(by_itself or "Its nodes were deleted from outside.")
    if nodes and cluster.autostopped and turn.links.is_open(cluster.id):
        # The head ends its workers first, and the link breaks when it ends itself.
        return POLL
    if step := _use_notice(turn, nodes):
        return step
    may_be_autodown = is_autodown and not turn.links.was_heard_lately(cluster.id)
    if ended := troubles.of_ended(cluster, nodes, may_be_autodown=may_be_autodown):
        return await _after_end(turn, nodes, ended)
    if lost_head.is_shown_by(cluster, nodes) and not _is_sought(cluster):
        return await _after_losing_head(turn)
    if nodes[0].state is NodeState.UNREACHABLE:
        return await _serve_what_answers(turn, nodes)
    if NodeState.STOPPED in states:
        return await _after_stop(turn, nodes)
    if cluster.used and nodes[0].state is NodeState.RUNNING:
        # The head queues around a worker that is silent, and the link says which it is.
        states.discard(NodeState.UNREACHABLE)
    if len(nodes) < cluster.num_nodes or NodeState.UNREACHABLE in states:
        return await _serve_what_answers(turn, nodes)
    if pending := troubles.of_pending(nodes):
        return _judge_pending(turn, pending)
    if states != {NodeState.RUNNING}:
        changing = sorted(state.value for state in states - {NodeState.RUNNING})
        return turn.wait(f"Its nodes are {' or '.join(changing)}.")
    if cluster.pending_ports:
        await turn.provider.open_ports(nodes, cluster.pending_ports)
    is_open = turn.links.is_open(cluster.id)
    if not is_open and cluster.up_deadline is not None:
        with turn.updating() as (session, row, now):
            phases.enter(session, row, Phase.RUNTIME, now)
    if not (is_open or await open_link(turn.parts, turn.links, cluster, turn.provider, nodes)):
        return Wait(0)
    return _mark_up(turn, nodes, is_link_new=not is_open)


def _use_notice(turn: Turn, nodes: list[Node]) -> Step | None:
    """A machine that is being ended may answer for a while yet, and its link makes use of that."""
    cluster, under_way = turn.cluster, None
    is_terminating = any(node.state is NodeState.TERMINATING for node in nodes)
    if is_terminating and turn.links.is_open(cluster.id):
        with turn.parts.database.read() as session:
            under_way = preemption.under_way(session, cluster, nodes)
    if cluster.notice_at is None and (words := under_way or preemption.announced(nodes)):
        with turn.updating() as (session, row, now):
            preemption.record(session, row, words, now)
        return Wait(0)
    if under_way and preemption.seconds_left(cluster, turn.parts.now()) > 0:
        return _DURING_NOTICE
    return None


def _await_missing(turn: Turn) -> Step | None:
    """A cloud can hide a new machine for a while, and can drop one that it has accepted."""
    if hidden := settling.wait_for_hidden(turn):
        return hidden
    if turn.lags and _is_sought(turn.cluster):
        return _leave(turn, "A machine was accepted, and was gone before it came up.")
    return None


def _is_sought(cluster: Cluster) -> bool:
    return transitions.is_new(cluster) and cluster.up_deadline is not None


def _leave(turn: Turn, reason: str) -> Step:
    with turn.updating() as (session, row, now):
        if row.target is Target.UP:
            failover.leave(session, row, TroubleKind.NO_ROOM, reason, now)
    return Wait(0)


def _judge_pending(turn: Turn, pending: troubles.Troubles) -> Step:
    with turn.updating() as (session, row, now):
        row.observed_at, row.failing_since = now, None
        if row.target is not Target.UP:
            return Wait(0)
        seconds = troubles.judge_pending(session, row, pending, now)
    is_decided = row.leaving or row.target is not Target.UP
    return Wait(0) if is_decided else turn.next_look(row, seconds)


async def _after_end(turn: Turn, nodes: list[Node], ended: troubles.Troubles) -> Step:
    """No node is made again: its work and its disk went with it."""
    cluster = turn.cluster
    unplaced = [it.message for it in ended.values() if it.kind is TroubleKind.NO_ROOM]
    if unplaced and _is_sought(cluster):
        return _leave(turn, unplaced[0])
    head = next((node for node in nodes if node.rank == 0), None)
    has_head = head is not None and head.state is NodeState.RUNNING
    may_tell_more = has_head and not turn.links.is_open(cluster.id)
    with turn.updating() as (session, row, now):
        if head:
            troubles.take_last_words(turn.parts, session, row, head)
        if row.target is Target.UP:
            troubles.record_end(session, row, ended, now, may_tell_more=may_tell_more)
    if not has_head:
        await turn.links.close(cluster.id)
    return Wait(0)


async def _after_losing_head(turn: Turn) -> Step:
    await turn.links.close(turn.cluster.id)
    with turn.updating() as (session, row, now):
        if row.target is Target.UP:
            lost_head.end_cluster(session, row, now)
    return Wait(0)


async def _serve_what_answers(turn: Turn, nodes: list[Node]) -> Step:
    """An unreachable node is not a dead one, and the head may still have much to tell."""
    cluster = turn.cluster
    has_head = nodes[0].rank == 0 and nodes[0].state is NodeState.RUNNING
    if has_head and not turn.links.is_open(cluster.id):
        await turn.links.open(cluster, turn.provider, nodes)
    if len(nodes) < cluster.num_nodes:
        lost = f"Only {len(nodes)} of its {cluster.num_nodes} nodes are left."
        error = ProviderError(ErrorKind.CAPACITY, lost, fix="Take it down and launch again.")
        with turn.updating() as (session, row, now):
            if row.up_deadline is None:
                # An `exec` has no deadline. It would wait for ever, and hold up autostop.
                transitions.fail_unreleased_jobs(session, row, explain(error), now)
        raise error
    silent = [node for node in nodes if node.state is NodeState.UNREACHABLE]
    causes = (node.details.get("reason", f"Node {node.rank} does not answer.") for node in silent)
    raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, " ".join(dict.fromkeys(causes)))


async def _after_stop(turn: Turn, nodes: list[Node]) -> Step:
    """Nodes are stopped although they should be up: start them, or accept it."""
    cluster = turn.cluster
    is_unread = not (can_reach(turn.provider, nodes[0]) or turn.links.was_heard_lately(cluster.id))
    await turn.links.close(cluster.id)
    if not cluster.restarting and await collect_stopped(turn, nodes):
        await turn.provider.stop(nodes)
    with turn.updating() as (session, row, now):
        is_unread = is_unread or has_jobs(session, row.id, IS_HELD)
        row.unread = row.unread or (is_unread and not row.restarting)
        has_ended = row.autostopped or all(node.state is NodeState.STOPPED for node in nodes)
        if has_ended and not ending.start_to_fetch(session, row, now):
            transitions.end_stopped_jobs(session, row, now)
        if row.target is Target.UP and row.up_deadline is None:
            _follow_own_stop(session, row, now)
        if row.target is not Target.UP:
            return Wait(0)
        row.restarting, row.autostopped = True, None
        phases.enter(session, row, Phase.BOOT, now, "From its kept disk.")
    return await _start(turn, nodes)


async def _start(turn: Turn, nodes: list[Node]) -> Step:
    try:
        with usage.starting(turn.parts, turn.cluster):
            await turn.provider.start(nodes)
    except ProviderError as error:
        if not (turn.cluster.retry and error.kind in (ErrorKind.CAPACITY, ErrorKind.QUOTA)):
            raise
        # Those that did start would bill through the pause.
        await turn.provider.stop(nodes)
        with turn.updating() as (session, row, now):
            if retry := retrying.of(row):
                retrying.end_round(row, retry, now)
                retrying.pause(session, row, explain(error), now)
        return Wait(0)
    return POLL if turn.lags else Wait(0)


def _mark_up(turn: Turn, nodes: list[Node], *, is_link_new: bool) -> Step:
    cluster = turn.cluster
    with turn.updating() as (session, row, now):
        was_up = row.status is ClusterStatus.UP
        row.observed_at, row.node_ips = now, [node.internal_ip for node in nodes]
        row.ports = sorted({*row.ports, *cluster.pending_ports})
        row.pending_ports = sorted(set(row.pending_ports) - set(row.ports))
        if row.pending_ports:
            return Wait(0)
        if row.target is Target.UP:
            phases.enter(session, row, Phase.WAIT, now)
            transitions.mark_up(session, row)
    # A new link has just looked for work by itself, though not yet told a head of its workers.
    if not (is_link_new and was_up and len(nodes) == 1):
        turn.links.nudge(cluster.id)
    return _DURING_NOTICE if preemption.seconds_left(row, now) > 0 else ending.next_look(row, now)


def _follow_own_stop(session: Session, cluster: Cluster, now: float) -> None:
    """Decide what becomes of a cluster that nobody asked to stop."""
    # Unheard, a stop is most likely the one that its autostop was for.
    if not (cluster.autostopped or (cluster.unread and cluster.autostop)):
        transitions.fail_unreleased_jobs(session, cluster, "Its cluster stopped.", now)
        transitions.want_end(session, cluster, Target.STOPPED, now, ending.STOPPED_FROM_OUTSIDE)
    elif has_jobs(session, cluster.id, IS_ACTIVE, Job.released.is_(False)):
        # Work came just as it was stopping.
        cluster.status, cluster.reason = ClusterStatus.INIT, "Starting."
        transitions.want_up(cluster, now + Config().provision_timeout_seconds)
    else:
        # Only as the head decided, and only if nothing has spoken against it since.
        deleted = (
            cluster.autostopped == "down"
            and cluster.told_policy_version == cluster.policy_version
            and not has_only_copy(session, cluster.id)
        )
        target = Target.DOWN if deleted else Target.STOPPED
        because = autostop.explain_end(cluster, deleted=deleted)
        transitions.want_end(session, cluster, target, now, because)
