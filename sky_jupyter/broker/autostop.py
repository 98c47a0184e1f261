"""Recording a cluster's autostop and hooks. `lifecycle` takes them to the node."""

from __future__ import annotations

import math
from typing import Any

from sqlalchemy.orm import Session

from node_runtime.lifecycle.messages import Hook, Policy
from node_runtime.wire import to_json
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.transitions import discard_hooks
from sky_jupyter.errors import Unsupported, UsageError
from sky_jupyter.providers import Capability, Offer
from sky_jupyter.records import AutostopInfo
from sky_jupyter.spec import Resources
from sky_jupyter.state.managed_models import MANAGED_JOB
from sky_jupyter.state.models import Cluster, Target
from sky_jupyter.state.service_models import SERVICE
from sky_jupyter.submission import AutostopFlags

_WAIT_FOR = ("jobs_and_ssh", "jobs", "none")
_MAX_IDLE_MINUTES = 365 * 24 * 60
_WHEN_PAID = AutostopInfo(30)
# The broker deletes a managed job's cluster at once. This is for when it is off.
_WHEN_MANAGED = AutostopInfo(30, down=True, wait_for="jobs")
_LOST_UNHEARD = "if autodown ends this cluster while the broker is off"
_OPT_OUT = "--no-autostop, or `autostop: false` under resources"

# As it is stored with a cluster.
_Offer = dict[str, Any]


def set_autostop(parts: Parts, cluster: Cluster, autostop: AutostopInfo | None) -> None:
    if autostop:
        _check(parts, cluster, autostop)
    cluster.autostop, cluster.autostop_at = to_json(autostop) if autostop else None, None
    cluster.autostop_is_default, cluster.fetching_job = False, None
    if not cluster.offer.get("ends_itself"):
        cluster.autostop_warning = _needs_broker(parts, cluster)
    cluster.policy_version += 1


def apply_launch(
    parts: Parts, session: Session, cluster: Cluster, request: Request, wanted: Resources
) -> None:
    """Take the launch's hooks, and its autostop if it names one. Flags win over the task."""
    flags, written = request.submission.autostop, wanted.autostop
    in_task = None
    if written and written.enabled:
        in_task = AutostopInfo(written.idle_minutes, written.down, written.wait_for)
    if flags or in_task:
        set_autostop(parts, cluster, with_flags(in_task, flags or AutostopFlags()))
    elif written and cluster.autostop:
        set_autostop(parts, cluster, None)
    elif not (written or cluster.last_job_number):
        _set_default(parts, cluster)
    # A session joins a cluster as it is.
    if request.task.hooks or (cluster.hooks_id and not request.submission.session):
        discard_hooks(session, cluster)
        cluster.policy_version += 1
    if request.task.hooks:
        embedded = parts.providers.is_embedded(cluster.provider)
        policy = Policy(
            hooks=[Hook(each.run, list(each.events), each.timeout) for each in request.task.hooks],
            envs=request.task.envs,
            secrets=dict(request.secrets),
            base_environment=request.submission.environment if embedded else None,
        )
        cluster.hooks_id = parts.vault.put(session, cluster.owner, to_json(policy)).id


def notes(request: Request, wanted: Resources) -> list[str]:
    if request.is_launch or not (request.task.hooks or wanted.autostop):
        return []
    return ["exec leaves the cluster's autostop and hooks as they are; only launch sets them."]


def identity_notes(request: Request, cluster: Cluster) -> list[str]:
    """Asking for credentials to be sent must not pass for their having been."""
    asked = request.config.to_json().get(cluster.provider, {}).get("remote_identity")
    has = cluster.offer.get("details", {}).get("remote_identity")
    if not (request.is_launch and asked and has) or asked == has:
        return []
    return [f"remote_identity: {asked} is only for new clusters. This one was made with {has}."]


def can_hold(parts: Parts, offer: Offer, cluster: Cluster) -> bool:
    """Whether the autostop that the cluster would have on that offer, if any, would hold."""
    stored = vars(offer)
    if cluster.autostop and not cluster.autostop_is_default:
        return not _refusal(parts, stored, down=cluster.autostop["down"])
    down = cluster.parent_kind == MANAGED_JOB
    return not (_gets_default(stored, cluster) and _refusal(parts, stored, down=down))


def after_move(parts: Parts, cluster: Cluster) -> None:
    """For a cluster that has failed over, perhaps between a free offer and a paid one."""
    cluster.autostop_warning = None
    if cluster.autostop and not cluster.autostop_is_default:
        set_autostop(parts, cluster, AutostopInfo(**cluster.autostop))
    elif cluster.autostop and not _gets_default(cluster.offer, cluster):
        set_autostop(parts, cluster, None)
    else:
        _set_default(parts, cluster)


def is_autodown(cluster: Cluster) -> bool:
    return bool(cluster.autostop and cluster.autostop["down"])


def stop_saves(cluster: Cluster) -> bool:
    """Whether it can be stopped, and then no longer bills. A service has no use for that."""
    saves = cluster.offer.get("can_stop", True) and cluster.offer.get("stop_ends_bill", True)
    return bool(cluster.can_stop and saves and cluster.parent_kind != SERVICE)


def warnings(parts: Parts, cluster: Cluster) -> list[str]:
    """A node that can stop does that instead, for as long as it holds the only copy."""
    if not cluster.autostop:
        return []
    found = [cluster.autostop_warning] if cluster.autostop_warning else []
    if cluster.autostop_is_default and cluster.parent_kind is None:
        minutes = cluster.autostop["idle_minutes"]
        found.insert(
            0,
            f"It stops after {minutes:g} idle minutes. "
            "To change that: -i MINUTES, --down or --no-autostop.",
        )
    if not (stop_saves(cluster) or _needs_broker(parts, cluster)):
        cause = f"Nodes of {cluster.provider} keep no disk"
        if parts.providers.can(cluster.provider, Capability.STOP):
            cause = "Stopping cannot end this bill"
        found.append(
            f"{cause}, so {_LOST_UNHEARD}, the logs and results that were not yet collected are "
            "lost, as are the latest writes to any bucket that the broker relays."
        )
    return found


def if_unheard(parts: Parts, offer: Offer) -> str | None:
    """What becomes of a managed job's paid machine when it ends unheard, unless it just stops."""
    if not offer.hourly_usd:
        return None
    unheard = "If it ends while the broker is off, its machine"
    if not _ends_itself(parts, vars(offer)):
        return f"{unheard} goes on billing until the broker is back."
    if not _why_not_stop(parts, vars(offer)):
        return None
    return (
        f"{unheard} deletes itself after {_WHEN_MANAGED.idle_minutes:g} minutes. What was not "
        "collected is then lost, and the task runs again, as after a preemption."
    )


def stopped_unheard(cluster: Cluster) -> bool:
    """Whether it stopped itself with the broker off, so its disk may hold a finished job."""
    is_kept = cluster.target is not Target.DOWN
    return bool(is_kept and cluster.unread and cluster.offer.get("ends_itself"))


def is_loss_warning(note: str) -> bool:
    return _LOST_UNHEARD in note


def with_flags(below: AutostopInfo | None, flags: AutostopFlags) -> AutostopInfo:
    if below is None and flags.idle_minutes is None and not flags.down:
        raise UsageError("--wait-for says when a cluster is idle.", fix="Add -i MINUTES or --down.")
    below = below or AutostopInfo(0)
    minutes = below.idle_minutes if flags.idle_minutes is None else flags.idle_minutes
    # With no time at all, the cluster could end before its job had arrived.
    return AutostopInfo(minutes or 1, flags.down or below.down, flags.wait_for or below.wait_for)


def explain_end(cluster: Cluster, *, deleted: bool) -> str:
    minutes = cluster.autostop["idle_minutes"] if cluster.autostop else None
    idle = f"{minutes:g} idle minute{'' if minutes == 1 else 's'}" if minutes else "being idle"
    if deleted:
        return f"Autodown deleted it after {idle}."
    return f"Autostop stopped it after {idle}. Its disk is kept."


def explain_budget_end(*, deleted: bool) -> str:
    outcome = "it was deleted." if deleted else "it was stopped. Its disk is kept."
    return f"Its share of the budget was used up, so {outcome}"


def _gets_default(offer: _Offer, cluster: Cluster) -> bool:
    has_opted_out = cluster.wanted.get("autostop") is False
    is_eligible = cluster.parent_kind in (None, MANAGED_JOB)
    return bool(offer["hourly_usd"]) and is_eligible and not has_opted_out


def _set_default(parts: Parts, cluster: Cluster) -> None:
    if not _gets_default(cluster.offer, cluster):
        return
    is_managed = cluster.parent_kind == MANAGED_JOB
    if not is_managed and (cause := _why_not_stop(parts, cluster.offer)):
        raise Unsupported(
            f"{cause}, so nothing would end its bill if it were forgotten.",
            fix=f"Add --down to delete it when idle. To leave it running, add {_OPT_OUT}.",
            key="resources.autostop",
        )
    set_autostop(parts, cluster, _WHEN_MANAGED if is_managed else _WHEN_PAID)
    cluster.autostop_is_default = True


def _ends_itself(parts: Parts, offer: _Offer) -> bool:
    ways = {Capability.SHARED_HOST, Capability.SELF_END}
    capabilities = parts.providers.get(offer["provider"]).capabilities
    return bool(offer.get("ends_itself") or capabilities & ways)


def _needs_broker(parts: Parts, cluster: Cluster) -> str | None:
    if not cluster.autostop or _ends_itself(parts, cluster.offer):
        return None
    lift = cluster.offer.get("details", {}).get("to_end_itself")
    return "Its nodes cannot end their own bill, so autostop acts only while the broker is on." + (
        f" To lift that for a new cluster, use {lift}." if lift else ""
    )


def _why_not_stop(parts: Parts, offer: _Offer) -> str | None:
    provider = offer["provider"]
    kind = f"{offer.get('instance_type') or 'This kind of node'} on {provider}"
    if not parts.providers.can(provider, Capability.STOP):
        return f"Nodes of {provider} cannot be stopped, only deleted"
    if not offer.get("can_stop", True):
        return f"{kind} cannot be stopped{' as spot' if offer['spot'] else ''}, only deleted"
    if not offer.get("stop_ends_bill", True):
        return f"{kind} goes on billing when it is stopped"
    return None


def _check(parts: Parts, cluster: Cluster, autostop: AutostopInfo) -> None:
    minutes = autostop.idle_minutes
    if math.isnan(minutes) or not 0 <= minutes <= _MAX_IDLE_MINUTES:
        raise UsageError(f"The idle time must be from 0 to {_MAX_IDLE_MINUTES} minutes.")
    if autostop.wait_for not in _WAIT_FOR:
        raise UsageError(
            f"wait_for cannot be {autostop.wait_for!r}.", fix=f"Use one of: {', '.join(_WAIT_FOR)}."
        )
    if refusal := _refusal(parts, cluster.offer, down=autostop.down):
        raise refusal


def _refusal(parts: Parts, offer: _Offer, *, down: bool) -> Unsupported | None:
    # For a bill, an autostop that needs the broker is better than none.
    is_cloud = offer["hourly_usd"] or "to_end_itself" in offer.get("details", {})
    if not (is_cloud or _ends_itself(parts, offer)):
        return Unsupported(
            f"Nodes of {offer['provider']} cannot end themselves, so autostop would not hold.",
            key="resources.autostop",
        )
    if not down and (cause := _why_not_stop(parts, offer)):
        aim = "end its bill" if offer["hourly_usd"] else "stop them"
        return Unsupported(
            f"{cause}, so autostop cannot {aim}.",
            fix="Add --down, or `down: true` under resources.autostop, to delete it when idle.",
            key="resources.autostop",
        )
    return None
