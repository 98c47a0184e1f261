"""What to do after an attempt, and where to go next. Nothing here reads or changes any state."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sky_jupyter.broker.managed.judging import Judgement
from sky_jupyter.broker.placement import Choice
from sky_jupyter.managed_records import AttemptOutcome, ManagedJobStatus
from sky_jupyter.spec import Resources
from sky_jupyter.spec.lifecycle import JobRecovery

# An attempt that fails sooner than this after it began has probably got nowhere.
QUICK_SECONDS = 60
_UNHURRIED_FAILURES = 3
_MOST_NODE_FAILURES = 10
_MOST_DOUBLINGS = 3
_ERRORS = {
    AttemptOutcome.SCRIPT_FAILED: ManagedJobStatus.FAILED,
    AttemptOutcome.OUT_OF_MEMORY: ManagedJobStatus.FAILED,
    AttemptOutcome.SETUP_FAILED: ManagedJobStatus.FAILED_SETUP,
}


@dataclass(frozen=True)
class Policy:
    recovery: JobRecovery
    retry_seconds: float
    max_wait_seconds: float

    @property
    def recovers(self) -> bool:
        return self.recovery.strategy != "NONE"


@dataclass(frozen=True)
class Tally:
    """What a stage has been through. The fields are those of its row."""

    recoveries: int = 0
    error_restarts: int = 0
    quick_failures: int = 0
    misses: int = 0
    missing_since: float | None = None


@dataclass(frozen=True)
class Decision:
    tally: Tally
    reason: str | None
    # With none, there is to be another attempt.
    ending: ManagedJobStatus | None = None
    pause_seconds: float = 0


def decide(
    judgement: Judgement,
    policy: Policy,
    tally: Tally,
    now: float,
    *,
    exit_code: int | None = None,
    lived_seconds: float | None = None,
) -> Decision:
    """`lived_seconds` is None for an attempt whose job never began."""
    outcome, reason = judgement.outcome, judgement.reason
    if outcome is AttemptOutcome.SUCCEEDED:
        return Decision(tally, None, ManagedJobStatus.SUCCEEDED)
    if outcome is AttemptOutcome.NO_MACHINE:
        return _after_miss(judgement, policy, tally, now)
    if judgement.is_refusal and lived_seconds is not None:
        return Decision(tally, reason, ManagedJobStatus.FAILED_CONTROLLER)
    if judgement.is_refusal and not tally.recoveries:
        return Decision(tally, reason, ManagedJobStatus.FAILED_PRECHECKS)
    is_quick = (lived_seconds or 0) < QUICK_SECONDS and outcome is not AttemptOutcome.PREEMPTED
    tally = dataclasses.replace(tally, quick_failures=(tally.quick_failures + 1) * is_quick)
    if outcome in _ERRORS:
        return _after_error(judgement, policy, tally, exit_code)
    if not policy.recovers:
        off = "It is not recovered, because its job_recovery is NONE."
        return Decision(tally, _joined(reason, off), ManagedJobStatus.FAILED)
    if tally.quick_failures >= _MOST_NODE_FAILURES:
        broke = f"{tally.quick_failures} attempts in a row failed within {QUICK_SECONDS} s."
        return Decision(tally, _joined(reason, broke), ManagedJobStatus.FAILED_CONTROLLER)
    return _restart(policy, tally, reason)


def in_order(
    choices: Sequence[Choice],
    policy: Policy,
    lost_offer: Mapping[str, Any] | None,
    planned: Mapping[str, Any] | None,
) -> list[Choice]:
    """The best first. `lost_offer` is where it was just lost. Equals keep their order."""
    if lost_offer is None:
        return planned_first(choices, planned)

    def nearness(choice: Choice) -> tuple[bool, bool]:
        offer = choice.offer
        is_near = (offer.provider, offer.region) == (lost_offer["provider"], lost_offer["region"])
        if policy.recovery.strategy == "FAILOVER":
            return not is_near, False
        return is_near, is_near and offer.zone == lost_offer["zone"]

    return sorted(choices, key=nearness)


def planned_first(choices: Sequence[Choice], planned: Mapping[str, Any] | None) -> list[Choice]:
    """The order of a stage's first launch, and so of the plan that is shown for it."""
    plan = Resources(**planned) if planned else None
    return sorted(choices, key=lambda each: not (plan and _is_as_planned(each, plan)))


def _after_miss(judgement: Judgement, policy: Policy, tally: Tally, now: float) -> Decision:
    # What has run before is not given up for a login that has expired, or a registry's outage.
    if judgement.is_refusal and not tally.recoveries:
        return Decision(tally, judgement.reason, ManagedJobStatus.FAILED_PRECHECKS)
    since = now if tally.missing_since is None else tally.missing_since
    if now - since >= policy.max_wait_seconds:
        reason = _joined("It found no machine within jobs.max_wait_seconds.", judgement.reason)
        return Decision(tally, reason, ManagedJobStatus.FAILED_NO_RESOURCE)
    seconds = policy.retry_seconds * 2 ** min(tally.misses, _MOST_DOUBLINGS)
    seconds = min(seconds, since + policy.max_wait_seconds - now)
    tally = dataclasses.replace(tally, misses=tally.misses + 1, missing_since=since)
    reason = _joined(f"It has no machine, and tries again after {seconds:.0f} s.", judgement.reason)
    return Decision(tally, reason, pause_seconds=seconds)


def _after_error(
    judgement: Judgement, policy: Policy, tally: Tally, exit_code: int | None
) -> Decision:
    reason, allowed = judgement.reason, policy.recovery.max_restarts_on_errors
    if exit_code in policy.recovery.recover_on_exit_codes:
        return _restart(policy, tally, _joined(reason, "That code is in recover_on_exit_codes."))
    if tally.error_restarts < allowed:
        tally = dataclasses.replace(tally, error_restarts=tally.error_restarts + 1)
        count = f"Restart {tally.error_restarts} of {allowed} follows."
        return _restart(policy, tally, _joined(reason, count))
    spent = f"Its max_restarts_on_errors, {allowed}, is used up." if allowed else None
    return Decision(tally, _joined(reason, spent), _ERRORS[judgement.outcome])


def _restart(policy: Policy, tally: Tally, reason: str | None) -> Decision:
    excess = tally.quick_failures - _UNHURRIED_FAILURES
    seconds = min(2 ** min(excess, 20), policy.retry_seconds) if excess > 0 else 0
    pause = f"It keeps failing soon, so it waits {seconds:g} s." if seconds else None
    tally = dataclasses.replace(tally, recoveries=tally.recoveries + 1)
    return Decision(tally, _joined(reason, pause), pause_seconds=seconds)


def _is_as_planned(choice: Choice, plan: Resources) -> bool:
    offer = choice.offer
    pairs = (
        (plan.cloud, offer.provider),
        (plan.region, offer.region),
        (plan.instance_type, offer.instance_type),
        (plan.use_spot, offer.spot),
        (plan.accelerators or None, choice.wanted.accelerators),
    )
    return all(asked in (None, present) for asked, present in pairs)


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))
