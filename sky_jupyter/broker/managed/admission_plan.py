"""Where a managed job's stages would go first, and what that costs."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from sky_jupyter.broker import autostop, placement
from sky_jupyter.broker.managed.admission_reading import blamed_on
from sky_jupyter.broker.managed.blueprint import Blueprint
from sky_jupyter.broker.managed.recovery import planned_first
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.planning import describe
from sky_jupyter.broker.review import Review, runners_up
from sky_jupyter.plan_records import Plan, PlanStep
from sky_jupyter.plan_text import as_sentence, spell_hourly


async def make_plan(parts: Parts, blueprint: Blueprint, review: Review) -> tuple[Plan, list[str]]:
    """Return it with warnings for whoever launches. Raises for a stage that nothing fits."""
    tasks = [request.task for request in blueprint.requests]
    steps, dearest, shown, warnings = [], [], [], []
    for number, request in enumerate(blueprint.requests):
        task, allowed = request.task, request.config.allowed_clouds
        with blamed_on(tasks, number):
            choices = await placement.choose(
                parts, request.owner, task, request.caller, allowed, refusals=review.refusals
            )
        planned = blueprint.submitted.stages[number].planned
        offers = [each.offer for each in planned_first(choices, planned)]
        warnings.append(autostop.if_unheard(parts, offers[0]))
        first, *others = map(describe, offers)
        steps.append(PlanStep(task.name, task.num_nodes, first, runners_up(first, others)))
        dearest.append(max(offer.hourly_usd for offer in offers) * task.num_nodes)
        shown.append([(it.infra, it.instance_type, it.hourly_usd) for it in (first, *others)])
    count = blueprint.submitted.num_jobs
    first_usd, most_usd = _at_once(blueprint, _prices(steps)), _at_once(blueprint, dearest)
    notes = []
    if most_usd > first_usd:
        notes.append(
            f"Launches and recoveries may go elsewhere, at up to {spell_hourly(most_usd)}."
        )
    if count > 1 and most_usd:
        notes.append(f"With all {count} jobs running: up to {spell_hourly(most_usd * count)}.")
    plan = Plan(
        steps,
        left_out=list(dict.fromkeys(map(str, review.refusals))),
        notes=notes,
        most_hourly_usd=most_usd * count,
        key=hashlib.sha256(repr((count, dearest, shown)).encode()).hexdigest()[:16],
    )
    return plan, [each for each in warnings if each]


def needed_hourly_usd(blueprint: Blueprint, plan: Plan) -> float:
    """What a budget has to pay for at once, for one job to reach its end."""
    prices = _prices(plan.steps)
    return sum(prices) if blueprint.submitted.group else max(prices, default=0)


def unshown_notes(plan: Plan, review: Review) -> list[str]:
    """What the job has to say of its price, since its client has not."""
    if review.approved == plan.key:
        return []
    failures = [str(each) for each in review.refusals if each.is_failure]
    if not plan.most_hourly_usd:
        return failures
    prices = [f"{step.task}: " * (len(plan.steps) > 1) + as_sentence(step) for step in plan.steps]
    return [*prices, *plan.notes, *plan.left_out]


def _prices(steps: Sequence[PlanStep]) -> list[float]:
    return [step.choice.hourly_usd * step.num_nodes for step in steps]


def _at_once(blueprint: Blueprint, prices: Sequence[float]) -> float:
    """An upper bound: only in a chain is it certain that no two stages run together."""
    is_chain = all(at - 1 in it.after for at, it in enumerate(blueprint.submitted.stages) if at)
    return max(prices) if is_chain else sum(prices)
