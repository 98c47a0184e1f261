"""Making a cluster's nodes, and leaving an offer that has none to give."""

from __future__ import annotations

from sqlalchemy.orm import Session

from node_runtime.wire import from_json
from sky_jupyter.broker import failover, phases, retrying, settling, transitions
from sky_jupyter.broker.bill import budgets, usage
from sky_jupyter.broker.following import follow
from sky_jupyter.broker.reconciler import Step, Wait
from sky_jupyter.broker.storage.mounts import needs_fuse
from sky_jupyter.broker.turn import Turn, explain
from sky_jupyter.broker.winding_down import nodes_left
from sky_jupyter.phase_records import Phase
from sky_jupyter.providers import (
    CLUSTER_NAME_TAG,
    ErrorKind,
    Node,
    NodeRequest,
    Offer,
    ProviderError,
    Scope,
)
from sky_jupyter.state.describing import describe_attempt
from sky_jupyter.state.models import Cluster, Target

# The pause doubles from a second, so an offer gets half a minute before the next is tried.
_MOST_THROTTLES = 5
_LONGEST_PAUSE_SECONDS = 30


async def bring_up(turn: Turn) -> Step:
    cluster = turn.cluster
    if cluster.leaving:
        return await _fail_over(turn)
    if cluster.paused_until is not None:
        return _pause(turn, cluster.paused_until)
    if hold := budgets.hold(turn.parts, cluster):
        return _await_budget(turn, hold)
    if cluster.provisioned:
        return await follow(turn, await turn.nodes())
    try:
        nodes = await _create(turn)
    except ProviderError as error:
        with turn.updating() as (session, row, now):
            _note_outcome(turn.cluster, row, error)
            is_handled = row.target is not Target.UP or _take_refusal(session, row, error, now)
        if not is_handled:
            raise
        return Wait(0)
    if not turn.lags:
        turn.links.lookout.note(cluster, turn.provider, nodes)
    # What `create` returns does not show that a listing has caught up.
    return Wait(0) if turn.lags else await follow(turn, nodes)


def _await_budget(turn: Turn, hold: budgets.Hold) -> Step:
    """An offer that the budget cannot pay for is left as one without quota is."""
    with turn.updating() as (session, row, now):
        if row.target is not Target.UP:
            return Wait(0)
        if hold.is_final and not row.provisioned:
            failover.leave(session, row, ErrorKind.QUOTA, hold.reason, now, Scope.OFFER)
        else:
            phases.enter(session, row, Phase.WAIT, now, "For its share of the budget.")
            transitions.hold_up(session, row, hold.reason, now, is_final=hold.is_final)
    return Wait(0) if row.leaving or row.target is not Target.UP else Wait(1)


def _pause(turn: Turn, until: float) -> Step:
    if (seconds := until - turn.parts.now()) > 0:
        return Wait(seconds)
    with turn.updating() as (_, row, now):
        retrying.resume(row, now)
    return Wait(0)


async def _create(turn: Turn) -> list[Node]:
    cluster = turn.cluster
    tags = {**cluster.wanted.get("labels", {}), **turn.tags()}
    tags[CLUSTER_NAME_TAG] = cluster.name
    with turn.parts.database.read() as session:
        has_mounts = needs_fuse(session, cluster)
    offer = from_json(Offer, cluster.offer)
    request = NodeRequest(offer, cluster.num_nodes, tags, cluster.ports, mounts_buckets=has_mounts)
    with turn.updating() as (session, row, now):
        phases.enter(session, row, Phase.PROVISION, now, describe_attempt(cluster))
        if cluster.fallbacks or cluster.attempts or turn.lags:
            row.create_calls += 1
            row.unsettled, row.settles_at = turn.lags, None
    with usage.starting(turn.parts, cluster):
        nodes = await turn.provider.create(request, cluster.create_token)
    with turn.updating() as (session, row, now):
        row.provisioned = True
        phases.enter(session, row, Phase.BOOT, now)
        usage.begin_usage(session, row, now)
    return nodes


def _note_outcome(before: Cluster, row: Cluster, error: ProviderError) -> None:
    """A call that was turned away made nothing, though an earlier one with its token may have."""
    if error.kind is ErrorKind.UNKNOWN_OUTCOME:
        return
    if error.kind is ErrorKind.THROTTLED:
        if row.num_nodes > 1:
            # It is to be taken up again, so the nodes before the throttled one may stay.
            return
        row.create_calls = before.create_calls
    row.unsettled = before.unsettled


def _take_refusal(session: Session, row: Cluster, error: ProviderError, now: float) -> bool:
    """Leave the offer, or pause. Return False for an error that is to be treated as any other."""
    kind, reason = error.kind, explain(error)
    is_overdue = row.up_deadline is not None and now > row.up_deadline
    is_spent = (is_overdue and failover.outlasts_attempts(row)) or (
        kind is ErrorKind.THROTTLED and row.throttles >= _MOST_THROTTLES
    )
    may_pass = kind in (ErrorKind.THROTTLED, ErrorKind.UNKNOWN_OUTCOME)
    if failover.is_refusal(error) or (
        may_pass and is_spent and failover.has_next(row, kind, error.scope)
    ):
        failover.leave(session, row, kind, reason, now, error.scope)
    elif kind is ErrorKind.THROTTLED:
        seconds = min(2**row.throttles, _LONGEST_PAUSE_SECONDS)
        row.throttles, row.paused_until = row.throttles + 1, now + seconds
        waiting = f"{reason} Asking again after {seconds} s."
        phases.enter(session, row, Phase.WAIT, now, waiting)
        transitions.hold_up(session, row, reason if is_overdue else waiting, now, is_final=False)
    else:
        return False
    return True


async def _fail_over(turn: Turn) -> Step:
    if nodes := await nodes_left(turn):
        await turn.provider.terminate(nodes)
        settling.note_shown(turn, nodes)
        if await turn.nodes():
            return turn.wait(f"Leaving {turn.cluster.attempts[-1]}")
    if hidden := settling.wait_for_hidden(turn):
        return hidden
    with turn.updating() as (session, row, now):
        if row.target is Target.UP:
            failover.move_on(turn.parts, session, row, now)
    return Wait(0)
