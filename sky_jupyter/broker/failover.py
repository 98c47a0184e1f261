"""Moving a cluster that was never used on to its next offer, when this one has no nodes to give.

An attempt is first marked as left, then its nodes are confirmed gone, and only then is the next
offer recorded, with a token of its own. So a crash at any instant leaks and doubles nothing.
"""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from node_runtime.wire import JobSpec, from_json, to_json
from sky_jupyter.broker import alike, autostop, job_spec, phases, retrying, transitions
from sky_jupyter.broker.bill.usage import end_usage
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.phase_records import Phase
from sky_jupyter.providers import ErrorKind, Offer, ProviderError, Scope, TroubleKind
from sky_jupyter.spec import Config, Resources
from sky_jupyter.state.describing import describe_attempt
from sky_jupyter.state.models import Cluster, Job, Secret
from sky_jupyter.state.queries import IS_ACTIVE, jobs_of
from sky_jupyter.state.vault import discard_secret

# The refusals of `create` that another offer may not meet.
_REFUSALS = (ErrorKind.CAPACITY, ErrorKind.QUOTA, ErrorKind.AUTH)
_REFUSED = {kind.value for kind in (*_REFUSALS, ErrorKind.INVALID)}
_LONGEST_PATIENCE_SECONDS = 365 * 24 * 3600


@dataclass(frozen=True)
class Fallback:
    offer: Offer
    # In task-YAML keys.
    wanted: dict[str, Any]
    account: str
    # The time that it gets to come up. With none, the user has set one deadline for them all.
    up_seconds: float | None


def up_seconds(config: Config, offer: Offer) -> float:
    """The default leaves time to start after the longest wait for room that the offer allows."""
    seconds = config.provision_timeout_seconds
    if _has_own_deadline(config) or offer.patience_seconds is None:
        return seconds
    return max(seconds, min(offer.patience_seconds, _LONGEST_PATIENCE_SECONDS) + seconds / 2)


def plan(
    parts: Parts, request: Request, cluster: Cluster, first: Resources, others: Sequence[Choice]
) -> None:
    """Record those of the other choices on which the job would be the same, and autostop hold."""
    is_embedded, config = parts.providers.is_embedded, request.config
    fallbacks = [
        Fallback(
            each.offer,
            each.wanted.to_yaml_config(),
            each.account,
            None if _has_own_deadline(config) else up_seconds(config, each.offer),
        )
        for each in others
        if is_embedded(each.offer.provider) == is_embedded(cluster.provider)
        if each.wanted.autostop == first.autostop
        if autostop.can_hold(parts, each.offer, cluster)
    ]
    cluster.fallbacks = [to_json(each) for each in fallbacks]


def is_refusal(error: ProviderError) -> bool:
    return error.kind in _REFUSALS or (error.kind is ErrorKind.INVALID and error.scope is not None)


def has_next(cluster: Cluster, kind: ErrorKind, scope: Scope | None) -> bool:
    """Whether leaving this offer would lead to another attempt."""
    return bool(cluster.retry or _unlike(cluster.fallbacks, cluster, kind, scope))


def outlasts_attempts(cluster: Cluster) -> bool:
    """Whether the deadline is only that of this attempt."""
    return bool(cluster.retry or (cluster.fallbacks and cluster.fallbacks[0]["up_seconds"]))


def leave(
    session: Session,
    cluster: Cluster,
    kind: ErrorKind | TroubleKind,
    reason: str,
    now: float,
    scope: Scope | None = None,
) -> None:
    """End the present attempt, and with it the launch if it was the last."""
    cluster.fallbacks, cluster.paused_until = _unlike(cluster.fallbacks, cluster, kind, scope), None
    if retry := retrying.of(cluster):
        if kind not in retrying.MAY_PASS:
            retry = dataclasses.replace(retry, places=_unlike(retry.places, cluster, kind, scope))
            cluster.retry = to_json(retry)
        if retry.places and not cluster.fallbacks:
            cluster.fallbacks = retry.places
            retrying.end_round(cluster, retry, now)
    if not cluster.fallbacks:
        cluster.trouble = kind.value
        transitions.hold_up(session, cluster, reason, now, is_final=True)
        return
    attempt = f"{describe_attempt(cluster)}: {reason}"
    cluster.attempts, cluster.leaving = [*cluster.attempts, attempt], kind.value
    phases.enter(session, cluster, Phase.FAIL_OVER, now, reason)
    if seconds := cluster.fallbacks[0]["up_seconds"]:
        # For cleaning up.
        cluster.up_deadline = now + seconds + cluster.unsettled * (cluster.settle_seconds or 0)
    transitions.hold_up(session, cluster, f"Leaving {attempt}", now, is_final=False)


def made_nothing(cluster: Cluster) -> bool:
    """Whether the one call to `create` was refused, so that no listing has to confirm it."""
    was_refused = (cluster.leaving or cluster.trouble) in _REFUSED
    return was_refused and cluster.create_calls == 1 and not cluster.provisioned


def move_on(parts: Parts, session: Session, cluster: Cluster, now: float) -> None:
    """For when the provider has confirmed that the attempt left nothing."""
    fallback, before = from_json(Fallback, cluster.fallbacks[0]), Resources(**cluster.wanted)
    offer, wanted = fallback.offer, Resources(**fallback.wanted)
    end_usage(session, cluster, now)
    cluster.provider, cluster.account = offer.provider, fallback.account
    cluster.offer, cluster.wanted = to_json(offer), fallback.wanted
    cluster.can_stop = parts.providers.can_stop(offer)
    autostop.after_move(parts, cluster)
    added = set(cluster.ports) - set(before.port_numbers())
    cluster.ports = sorted({*added, *wanted.port_numbers()})
    cluster.fallbacks, cluster.leaving, cluster.troubled_since = cluster.fallbacks[1:], None, {}
    cluster.create_token, cluster.create_calls = uuid.uuid4().hex, 0
    cluster.provisioned, cluster.failing_since, cluster.throttles = False, None, 0
    if fallback.up_seconds is not None:
        cluster.up_deadline = now + fallback.up_seconds
    for job in jobs_of(session, cluster.id, IS_ACTIVE):
        _aim(parts, session, job, wanted)
        notes = [*_attempt_notes(cluster), *offer.notes, *autostop.warnings(parts, cluster)]
        job.notes = list(dict.fromkeys([*job.notes, *notes]))
    if cluster.paused_until is None:
        transitions.hold_up(session, cluster, "Being created.", now, is_final=False)
    else:
        last, cluster.attempts = cluster.attempts[-1], []
        retrying.pause(session, cluster, f"No place has room. The last was {last}", now)


def _attempt_notes(cluster: Cluster) -> list[str]:
    """Only for the first round, which has then shown every place and its price."""
    retry, is_last = retrying.of(cluster), cluster.paused_until is not None
    if retry and retry.rounds > is_last:
        return []
    trying = "" if is_last else f" Trying {describe_attempt(cluster)}."
    return [f"Not on {cluster.attempts[-1]}{trying}"]


def _aim(parts: Parts, session: Session, job: Job, wanted: Resources) -> None:
    """Tell a job where it now runs. The one that made the cluster reserves what was chosen."""
    sealed = session.get_one(Secret, job.spec_id)
    spec = from_json(JobSpec, parts.vault.reveal(sealed))
    spec = dataclasses.replace(spec, envs=spec.envs | job_spec.place_variables(job.cluster))
    spec = job_spec.in_image(spec, job.cluster)
    if job.number == 1:
        spec = job_spec.reserving(spec, wanted)
    discard_secret(session, sealed.id)
    job.spec_id = parts.vault.put(session, job.owner, to_json(spec)).id
    job.resources = job_spec.describe_reservation(spec, job.cluster)


def _has_own_deadline(config: Config) -> bool:
    return "timeout_seconds" in config.to_json().get("provision", {})


def _unlike(
    places: list[dict[str, Any]],
    cluster: Cluster,
    kind: ErrorKind | TroubleKind,
    scope: Scope | None,
) -> list[dict[str, Any]]:
    scope = scope or alike.usual_scope(kind)
    return [it for it in places if not alike.fails_alike(cluster.offer, it["offer"], scope)]
