"""Whether a managed job can run on the pool that it names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sqlalchemy.orm import Session

from node_runtime.wire import from_json
from sky_jupyter.broker import launching
from sky_jupyter.broker.fit import fitting_candidate
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.managed.blueprint import Blueprint
from sky_jupyter.broker.managed.pools import recipe
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.errors import ClusterNotUp, InvalidTask, ResourcesUnavailable, Run, UsageError
from sky_jupyter.managed_records import WorkerPoolStatus
from sky_jupyter.managed_submission import ManagedSubmission
from sky_jupyter.providers import Offer
from sky_jupyter.spec import Resources, Task
from sky_jupyter.spec.storage import url_scheme
from sky_jupyter.state.models import Cluster, Target
from sky_jupyter.state.worker_models import WorkerPool, WorkerStatus
from sky_jupyter.state.worker_queries import named_pool, present_workers


def check_job(parts: Parts, session: Session, blueprint: Blueprint) -> tuple[str, list[str]]:
    """Return the pool's id and notes for the user, or raise."""
    requests, submitted = blueprint.requests, blueprint.submitted
    pool = named_pool(session, requests[0].owner, str(submitted.pool))
    require_wanted(pool)
    statuses = {each.status for each in present_workers(session, pool.id)}
    if pool.status is WorkerPoolStatus.FAILED and WorkerStatus.READY not in statuses:
        raise ClusterNotUp(
            f"Worker pool {pool.name!r} has failed. {pool.reason}",
            fix=Run("jobs", "pool", "logs", pool.name),
        )
    _check_shape(submitted)
    worker, notes = recipe.unseal(session, parts.vault, pool), []
    machines = _machines(parts, session, pool, worker)
    for request in requests:
        for key in _only_for_workers(request.task, worker.task):
            raise InvalidTask(
                f"A job on a worker pool takes no {key}, since the workers are made before it.",
                fix=f"Move it to the pool's task, and use `jobs pool apply -p {pool.name}` again.",
                key=key,
            )
        _require_fit(pool, machines, request.task)
    if any(request.task.setup for request in requests):
        notes.append("Its setup is the pool's, which each worker has run already.")
    if not pool.size["max_workers"]:
        notes.append(f"Worker pool {pool.name!r} is set to 0 workers, so it waits for more.")
    return pool.id, notes


def require_wanted(pool: WorkerPool) -> None:
    if pool.target is Target.DOWN:
        raise ClusterNotUp(
            f"Worker pool {pool.name!r} is being taken down.",
            fix=Run("jobs", "pool", "status", pool.name),
        )


def _check_shape(submitted: ManagedSubmission) -> None:
    if submitted.group:
        raise UsageError(
            "A job group needs all its machines at once, which a worker pool cannot promise.",
            fix="Leave out --pool.",
        )
    for output in (each for stage in submitted.stages for each in stage.submission.outputs):
        if not output.path.startswith("~/"):
            raise UsageError(
                f"The output {output.path!r} is outside the worker's home, where it could not be "
                "cleared away before the next job.",
                fix="Write it to a folder in the workdir, or under ~/.",
            )


def _only_for_workers(task: Task, worker: Task) -> Iterator[str]:
    present = {
        "setup": task.setup and task.setup != worker.setup,
        "bucket in file_mounts": task.storage_mounts
        or any(map(url_scheme, task.file_mounts.values())),
        "volumes": task.volumes,
        "config.hooks": task.hooks,
        **{f"config.{name}": True for name in task.config},
        "resources.ports": any(each.ports for each in task.resources),
        "resources.autostop": any(each.autostop for each in task.resources),
    }
    return (key for key, value in present.items() if value)


def _machines(parts: Parts, session: Session, pool: WorkerPool, worker: Request) -> list[Cluster]:
    """One like a new worker's, and those that the pool has."""
    choice = Choice(from_json(Offer, pool.offer), Resources(**pool.wanted), "")
    nodes = worker.task.num_nodes
    new = launching.new_cluster(
        parts, pool.owner, pool.name, choice, notebook=None, num_nodes=nodes
    )
    present = (it for it in present_workers(session, pool.id) if it.version == pool.version)
    return [new, *(session.get_one(Cluster, each.cluster_id) for each in present)]


def _require_fit(pool: WorkerPool, machines: Sequence[Cluster], task: Task) -> None:
    refusals = []
    for machine in machines:
        try:
            fitting_candidate(machine, task)
            return
        except ResourcesUnavailable as error:
            refusals.append(error.message)
    raise ResourcesUnavailable(
        refusals[0].replace("Cluster", "A worker of pool", 1),
        fix="Ask for less, leave out --pool, or apply the pool with other resources.",
    )
