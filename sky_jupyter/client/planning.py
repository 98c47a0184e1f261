"""Planning tasks: the broker has the offers, and this side has the time estimators."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from node_runtime.wire import from_json, to_json
from sky_jupyter.client.settings import read_config
from sky_jupyter.errors import UsageError
from sky_jupyter.optimizer.planner import make_plan
from sky_jupyter.optimizer.solver import check_size
from sky_jupyter.plan_records import OffersRequest, OptimizeTarget, Plan, TaskOffers
from sky_jupyter.spec import Config, Dag, Task

if TYPE_CHECKING:
    from sky_jupyter.client import Client


def optimize(
    client: Client,
    dag: Dag | Task,
    minimize: OptimizeTarget | str,
    *,
    all_clouds: bool = False,
    config: Config | None = None,
) -> Plan:
    if minimize not in tuple(OptimizeTarget):
        raise UsageError(
            f"minimize cannot be {minimize!r}.", fix="Use OptimizeTarget.COST or TIME."
        )
    dag, connection = _as_dag(dag), client.connection
    asked = OffersRequest(
        [task.to_yaml_config() for task in dag.tasks],
        bool(all_clouds),
        read_config(connection.home, config).to_json(),
        connection.callers_environment(),
    )
    answer = connection.send("POST", "/plans/offers", to_json(asked))
    offers = [from_json(TaskOffers, each) for each in answer]
    dag.tasks = tuple(map(_as_ruled, dag.tasks, offers))
    plan = make_plan(dag, offers, OptimizeTarget(minimize), is_what_if=asked.all_clouds)
    notes = dict.fromkeys(note for each in offers for note in each.notes)
    return dataclasses.replace(plan, notes=[*notes, *plan.notes])


def _as_ruled(task: Task, offers: TaskOffers) -> Task:
    if offers.as_ruled is None:
        return task
    ruled = task.copy().set_resources(offers.as_ruled.get("resources", {}))
    ruled.num_nodes = offers.as_ruled.get("num_nodes", 1)
    return ruled


def _as_dag(given: object) -> Dag:
    dag = Dag()
    if isinstance(given, Task):
        dag.add(given)
    elif isinstance(given, Dag):
        # A copy, since an estimator that makes a Task would add it to an open Dag.
        dag.tasks, dag.edges = given.tasks, given.edges
    else:
        raise UsageError(f"optimize takes a Dag or a Task, not a {type(given).__name__}.")
    if not dag.tasks:
        raise UsageError("The Dag has no tasks.", fix="Make them inside `with sky.Dag() as dag:`.")
    check_size(len(dag.tasks))
    return dag
