"""What the end of an attempt means. Nothing here reads or changes any state."""

from __future__ import annotations

from dataclasses import dataclass

from node_runtime.wire import Cause, JobStatus
from sky_jupyter.managed_records import AttemptOutcome
from sky_jupyter.providers import ErrorKind, TroubleKind

# The outcomes that were the machine's doing.
LOSSES = (AttemptOutcome.PREEMPTED, AttemptOutcome.NODE_FAILED)
_FAILED = (JobStatus.FAILED, JobStatus.FAILED_SETUP)
_REFUSED = (ErrorKind.AUTH.value, ErrorKind.INVALID.value)
_NODE_IS_LOST = (TroubleKind.TAKEN_AWAY.value, TroubleKind.CRASHED.value)
# As a shell reports SIGKILL and SIGTERM.
_KILLED = (137, 143)
_UNSEEN = (
    "Its machine went while the broker was not listening: it was taken back, or it deleted "
    "itself when idle."
)


@dataclass(frozen=True)
class Facts:
    """An attempt whose job has ended."""

    status: JobStatus
    reason: str | None = None
    exit_code: int | None = None
    cause: str | None = None
    # Whether its job was let go to the nodes, and whether they then began it.
    was_released: bool = True
    has_started: bool = True
    was_withheld: bool = False
    # Its script succeeded, and a folder that it must hand on could not be saved.
    has_lost_results: bool = False
    # We asked for its end.
    was_called_off: bool = False
    is_spot: bool = False
    num_nodes: int = 1
    had_notice: bool = False
    # Its cluster is ending or gone; why; and the kind of trouble or refusal, if one is known.
    is_cluster_ending: bool = False
    cluster_reason: str | None = None
    trouble: str | None = None
    # Its launch was undone before any job reached it; and that only for lack of time.
    was_given_up: bool = False
    has_timed_out: bool = False


@dataclass(frozen=True)
class Judgement:
    outcome: AttemptOutcome
    reason: str | None = None
    # Another attempt would meet the same, unless something is changed first.
    is_refusal: bool = False


def judge(facts: Facts) -> Judgement:
    if facts.status is JobStatus.SUCCEEDED:
        return Judgement(AttemptOutcome.SUCCEEDED)
    if facts.was_called_off and facts.status not in _FAILED:
        return Judgement(AttemptOutcome.CANCELLED, facts.reason)
    if not facts.was_released:
        return _judge_launch(facts)
    if TroubleKind.OUT_OF_MEMORY.value == facts.trouble or facts.cause == Cause.OUT_OF_MEMORY:
        said = facts.cluster_reason if facts.trouble else facts.reason
        return Judgement(AttemptOutcome.OUT_OF_MEMORY, said or "It ran out of memory.")
    if loss := _judge_loss(facts):
        return loss
    if facts.status is JobStatus.FAILED_SETUP:
        return Judgement(AttemptOutcome.SETUP_FAILED, facts.reason or _exit("setup", facts))
    if facts.status is JobStatus.FAILED:
        return Judgement(AttemptOutcome.SCRIPT_FAILED, facts.reason or _exit("script", facts))
    is_refusal = facts.has_lost_results or not facts.has_started
    return Judgement(AttemptOutcome.NODE_FAILED, facts.reason, is_refusal)


def needs_a_look(facts: Facts) -> bool:
    """Whether to ask the provider first: a machine that is going may fail its job before that."""
    is_open = not (facts.is_cluster_ending or facts.was_called_off or facts.had_notice)
    has_failed = facts.status is not JobStatus.SUCCEEDED and facts.cause != Cause.OUT_OF_MEMORY
    return is_open and has_failed and facts.has_started


def is_suspect(facts: Facts) -> bool:
    """Whether it ended as on a spot machine that is going, which a listing can be slow to show."""
    is_cut_off = facts.exit_code in _KILLED or facts.num_nodes > 1
    return facts.is_spot and facts.status in _FAILED and is_cut_off and not facts.cause


def is_confirmed_dead(facts: Facts, *, has_own_cluster: bool) -> bool:
    """Whether its agents' word is enough, while the provider has not yet given its own."""
    if not facts.was_released:
        return True
    if facts.is_cluster_ending or facts.trouble or facts.cause == Cause.NODE_LOST:
        return False
    # The head does not hear a silent worker's processes end, and deleting costs little more.
    return facts.num_nodes == 1 or not has_own_cluster


def _judge_launch(facts: Facts) -> Judgement:
    reason = facts.cluster_reason or facts.reason
    if facts.trouble == TroubleKind.TAKEN_AWAY.value and not facts.was_withheld:
        return Judgement(AttemptOutcome.PREEMPTED, reason)
    is_unexplained = facts.was_given_up and not (facts.trouble or facts.has_timed_out)
    is_refusal = facts.trouble in _REFUSED or (is_unexplained and not facts.was_withheld)
    return Judgement(AttemptOutcome.NO_MACHINE, reason, is_refusal)


def _judge_loss(facts: Facts) -> Judgement | None:
    reason = facts.cluster_reason or facts.reason
    is_taken = facts.trouble == TroubleKind.TAKEN_AWAY.value or facts.cause == Cause.PREEMPTED
    if is_taken or facts.had_notice:
        return Judgement(AttemptOutcome.PREEMPTED, reason)
    if facts.trouble in _NODE_IS_LOST or facts.cause:
        return Judgement(AttemptOutcome.NODE_FAILED, reason)
    if facts.status in _FAILED or facts.was_given_up or not facts.is_cluster_ending:
        return None
    if facts.trouble == TroubleKind.BY_ITSELF.value:
        outcome = AttemptOutcome.PREEMPTED if facts.is_spot else AttemptOutcome.NODE_FAILED
        return Judgement(outcome, _UNSEEN)
    return Judgement(AttemptOutcome.PREEMPTED, reason)


def _exit(what: str, facts: Facts) -> str:
    if facts.exit_code is None:
        return f"Its {what} failed."
    return f"Its {what} exited with code {facts.exit_code}."
