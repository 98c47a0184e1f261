"""What a new service would cost."""

from __future__ import annotations

from sky_jupyter.broker.planning import describe
from sky_jupyter.broker.serving.blueprint import Blueprint
from sky_jupyter.plan_records import Plan, PlanStep
from sky_jupyter.plan_text import spell_hourly
from sky_jupyter.providers import Offer


def describe_plan(blueprint: Blueprint, gateway: Offer, replica: Offer) -> Plan:
    nodes, least = blueprint.request.task.num_nodes, blueprint.least_replicas
    policy = blueprint.service.replica_policy

    def price_of(count: int) -> str:
        usd = gateway.hourly_usd + count * nodes * replica.hourly_usd
        return f"With {count} replica{'s' * (count != 1)} like this: {spell_hourly(usd)}."

    notes = list(map(price_of, dict.fromkeys((least, blueprint.most_replicas))))
    if policy.base_ondemand_fallback_replicas or policy.dynamic_ondemand_fallback:
        notes.append("Its on-demand fallback replicas cost more than these.")
    steps = [
        PlanStep("gateway", 1, describe(gateway)),
        PlanStep("replica", nodes, describe(replica)),
    ]
    return Plan(steps, notes=notes)
