"""Making a cluster and its job. Whoever launches, a user or a parent, does it through this."""

from __future__ import annotations

import asyncio
import uuid
from dataclasses import dataclass

from sqlalchemy.orm import Session

from node_runtime.wire import Interpreter, from_json, to_json
from sky_jupyter.broker import (
    autostop,
    built_with,
    failover,
    job_spec,
    results,
    sessions,
    transitions,
)
from sky_jupyter.broker.bill import budgets
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.broker.storage import mounts, staging
from sky_jupyter.broker.storage.wishes import check_wishes
from sky_jupyter.broker.tenancy import uploads
from sky_jupyter.broker.unsupported import refuse_unsupported
from sky_jupyter.errors import UsageError
from sky_jupyter.providers import Offer
from sky_jupyter.records import ClusterStatus, JobStatus
from sky_jupyter.spec import Config, Resources, Task
from sky_jupyter.spec.storage import url_scheme
from sky_jupyter.spec.storage_rules import has_local_source
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.submission import Submission


@dataclass(frozen=True)
class Parent:
    """What a cluster belongs to. Only that may stop or delete it."""

    kind: str
    id: str
    name: str


def read_request(
    parts: Parts,
    owner: str,
    submission: Submission,
    task: Task,
    *,
    is_managed: bool = False,
    may_be_session: bool = False,
) -> Request:
    """Check what needs no provider, and fill in the stored secrets."""
    refuse_unsupported(task, is_managed=is_managed)
    sessions.check(submission, task, is_allowed=may_be_session)
    with parts.database.read() as session:
        secrets = job_spec.resolve_secrets(session, parts.vault, owner, task)
    config = Config.from_json(submission.config)
    config.with_task(task.config)
    request = Request(owner, submission, task, config, secrets)
    check_wishes(request)
    _require_uploads(submission, task)
    return request


async def missing_trees(parts: Parts, request: Request) -> list[str]:
    """Return what the client has yet to upload. What is staged in a bucket is fetched instead."""

    def absent(trees: list[str]) -> list[str]:
        return [tree for tree in trees if uploads.missing(parts, request.owner, tree) != []]

    sources = [each.tree_id for each in request.submission.storage_sources.values()]
    wanted = list(dict.fromkeys([*request.trees.values(), *sources]))
    missing = await asyncio.to_thread(absent, wanted) if wanted else []
    if missing and await staging.restore(parts, request.owner, missing):
        return await asyncio.to_thread(absent, missing)
    return missing


def new_cluster(
    parts: Parts,
    owner: str,
    name: str,
    choice: Choice,
    *,
    notebook: str | None,
    num_nodes: int = 1,
    interpreter: Interpreter | None = None,
    parent: Parent | None = None,
) -> Cluster:
    """Return a row that is not yet recorded."""
    embedded = parts.providers.is_embedded(choice.offer.provider)
    return Cluster(
        id=uuid.uuid4().hex,
        owner=owner,
        notebook=notebook,
        parent_kind=parent and parent.kind,
        parent_id=parent and parent.id,
        parent_name=parent and parent.name,
        name=name,
        live_name=name,
        provider=choice.offer.provider,
        account=choice.account,
        offer=to_json(choice.offer),
        wanted=choice.wanted.to_yaml_config(),
        num_nodes=num_nodes,
        ports=choice.wanted.port_numbers(),
        interpreter=to_json(interpreter) if interpreter and embedded else None,
        create_token=uuid.uuid4().hex,
        can_stop=parts.providers.can_stop(choice.offer),
        target=Target.UP,
        status=ClusterStatus.INIT,
        reason="Being created.",
        last_job_number=0,
        policy_version=0,
        created_at=parts.now(),
    )


def cluster_for(
    parts: Parts, request: Request, choice: Choice, parent: Parent | None = None
) -> Cluster:
    submission = request.submission
    cluster = new_cluster(
        parts,
        request.owner,
        submission.cluster,
        choice,
        notebook=submission.notebook,
        num_nodes=request.task.num_nodes,
        interpreter=submission.interpreter,
        parent=parent,
    )
    cluster.settle_seconds = request.config.get("provision.settle_seconds")
    cluster.built_with = list(built_with.marks(parts.vault, request))
    return cluster


def want_up(cluster: Cluster, config: Config, now: float) -> None:
    seconds = failover.up_seconds(config, from_json(Offer, cluster.offer))
    transitions.want_up(cluster, now + seconds)


def add_job(
    parts: Parts, session: Session, request: Request, cluster: Cluster, wanted: Resources
) -> Job:
    """Record the cluster if it is new, what a launch asks of it, and the job."""
    now = parts.now()
    # A parent has asked before it chose to launch.
    if request.is_launch and cluster.parent_id is None:
        budgets.require_room(parts, session, cluster)
    session.add(cluster)
    if request.is_launch:
        want_up(cluster, request.config, now)
        autostop.apply_launch(parts, session, cluster, request, wanted)
    cluster.last_command = request.submission.command
    cluster.last_job_number += 1
    job = _new_job(parts, session, request, cluster, wanted, now)
    session.add(job)
    if request.submission.session:
        sessions.record(session, job, request.submission.session, now)
    results.declare(parts, request, job)
    mounts.attach(parts, session, request, job)
    return job


def _new_job(
    parts: Parts,
    session: Session,
    request: Request,
    cluster: Cluster,
    wanted: Resources,
    now: float,
) -> Job:
    embedded = parts.providers.is_embedded(cluster.provider)
    spec = job_spec.build_spec(parts.vault, request, cluster, wanted, embedded=embedded, now=now)
    notes = [*job_spec.submission_notes(request, cluster), *autostop.notes(request, wanted)]
    notes += autostop.identity_notes(request, cluster)
    notes += autostop.warnings(parts, cluster) if request.is_launch else []
    notes += budgets.notes(parts, session, cluster) if request.is_launch else []
    return Job(
        id=uuid.uuid4().hex,
        owner=request.owner,
        notebook=request.submission.notebook,
        parent_kind=cluster.parent_kind,
        parent_id=cluster.parent_id,
        cluster=cluster,
        cluster_id=cluster.id,
        number=spec.id,
        token=request.submission.token,
        name=spec.name,
        resources=job_spec.describe_reservation(spec, cluster),
        spec_id=parts.vault.put(session, request.owner, to_json(spec)).id,
        trees=request.trees,
        fingerprints=request.fingerprints,
        task_hash=request.task_hash,
        num_nodes=spec.num_nodes,
        replaces=[],
        released=cluster.status is ClusterStatus.UP,
        status=JobStatus.INIT,
        reason=transitions.waiting_for(cluster),
        notes=notes,
        submitted_at=now,
    )


def _require_uploads(submission: Submission, task: Task) -> None:
    """The broker reads no path for anyone, so each one that the task names must be uploaded."""
    files = {where for where, source in task.file_mounts.items() if not url_scheme(source)}
    sources = {where for where, each in task.storage_mounts.items() if has_local_source(each)}
    needed = (files, sources) if submission.verb == "launch" else (set(), set())
    sent = (set(submission.mounts), set(submission.storage_sources))
    if needed != sent or (task.workdir is None) != (submission.workdir is None):
        raise UsageError(
            "The uploads do not match the task's workdir and file_mounts.",
            fix="If a destination is named by a secret, give that secret with --secret.",
        )
