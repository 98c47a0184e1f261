"""The one way in for work: check everything, then record it all in one transaction."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
import weakref
from collections.abc import Callable

from sqlalchemy import select
from sqlalchemy.orm import Session

from node_runtime.wire import to_json
from sky_jupyter.broker import autostop, cells, job_spec, placement, transitions
from sky_jupyter.broker.cluster_steps import cluster_tags
from sky_jupyter.broker.fit import fitting_candidate
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.unsupported import refuse_unsupported
from sky_jupyter.errors import ClusterNotUp, NotFound, Run, UsageError
from sky_jupyter.providers import Caller, ProviderError
from sky_jupyter.records import ClusterStatus, JobStatus, Notice
from sky_jupyter.spec import Config, Resources, Task, check_cluster_name
from sky_jupyter.state.describing import describe_job
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.queries import live_cluster
from sky_jupyter.submission import Admitted, Submission

_DELETION_PATIENCE_SECONDS = 60


class Admission:
    def __init__(self, parts: Parts, wake: Callable[[Cluster], None]) -> None:
        self._parts = parts
        self._wake = wake
        self._locks = weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    async def admit(self, owner: str, submission: Submission) -> Admitted:
        """Raise, leaving nothing behind, or return a job that no crash can lose."""
        request = self._read(owner, submission)
        # Two launches of a new name must not both find that it is free.
        async with self._locks.setdefault((owner, submission.cluster), asyncio.Lock()):
            if earlier := self._earlier_job(request):
                return earlier
            try:
                cluster, wanted = await self._find_cluster(request)
                if missing := await self._missing_trees(request):
                    return Admitted(missing_trees=missing)
                await self._open_ports(cluster, wanted)
            except ProviderError as error:
                raise placement.as_refusal(error) from error
            return self._record(request, cluster, wanted)

    def _read(self, owner: str, submission: Submission) -> Request:
        if submission.verb not in ("launch", "exec"):
            raise UsageError(f"The verb is {submission.verb!r}, not 'launch' or 'exec'.")
        if submission.verb == "exec" and (submission.autostop or submission.no_setup):
            raise UsageError("exec takes neither autostop nor no_setup.")
        check_cluster_name(submission.cluster)
        task = Task.from_yaml_config(submission.task)
        refuse_unsupported(task, with_mounts=submission.verb == "launch")
        _require_uploads(submission, task)
        with self._parts.database.read() as session:
            secrets = job_spec.resolve_secrets(session, self._parts.vault, owner, task)
        return Request(owner, submission, task, Config.from_json(submission.config), secrets)

    def _earlier_job(self, request: Request) -> Admitted | None:
        """The job that this very submission made, or that its cell should attach to."""
        submission = request.submission
        with self._parts.database.read() as session:
            same = select(Job).where(Job.owner == request.owner, Job.token == submission.token)
            if job := session.scalar(same):
                return Admitted(describe_job(job))
            if submission.cell and not submission.cell.rerun:
                key = cells.cell_key(self._parts.vault, submission, request.secrets)
                if found := cells.job_to_attach(session, request.owner, key):
                    return Admitted(describe_job(found[0]), notices=[found[1]])
        return None

    async def _find_cluster(self, request: Request) -> tuple[Cluster, Resources]:
        """Return the cluster, not yet recorded if it is new, and the resources to use on it."""
        name = request.submission.cluster
        with self._parts.database.read() as session:
            cluster = live_cluster(session, request.owner, name)
        if cluster and cluster.target is Target.DOWN and request.is_launch:
            cluster = await self._after_deletion(cluster)
        caller = Caller(request.submission.environment or {})
        if cluster:
            _require_usable(request, cluster)
            wanted = fitting_candidate(cluster, request.task)
            if wanted.disk_size and cluster.offer["disk_gb"] is None:
                # Its disk is its host's, so only the provider knows how much is free.
                disk = Resources(region=cluster.offer["region"], disk_size=wanted.disk_size)
                await self._parts.providers.get(cluster.provider).offers(disk, 1, caller)
            return cluster, wanted
        if not request.is_launch:
            raise NotFound(f"There is no cluster {name!r}.", fix=Run("launch", "-c", name))
        choice = await placement.choose(
            self._parts.providers,
            request.owner,
            request.task,
            caller,
            request.config.allowed_clouds,
        )
        return self._new_cluster(request, choice), choice.wanted

    async def _after_deletion(self, cluster: Cluster) -> Cluster | None:
        """`down` returns at once, so a launch right behind it waits for the name."""
        database = self._parts.database
        with database.signals.listen(cluster.id) as changes, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DELETION_PATIENCE_SECONDS):
                while cluster.deleted_at is None:
                    await changes.wait()
                    with database.read() as session:
                        cluster = session.get_one(Cluster, cluster.id)
        return None if cluster.deleted_at else cluster

    def _new_cluster(self, request: Request, choice: placement.Choice) -> Cluster:
        submission = request.submission
        embedded = self._parts.providers.is_embedded(choice.offer.provider)
        interpreter = submission.interpreter if embedded else None
        return Cluster(
            id=uuid.uuid4().hex,
            owner=request.owner,
            notebook=submission.notebook,
            name=submission.cluster,
            live_name=submission.cluster,
            provider=choice.offer.provider,
            account=choice.account,
            offer=to_json(choice.offer),
            wanted=choice.wanted.to_yaml_config(),
            num_nodes=request.task.num_nodes,
            ports=[],
            interpreter=interpreter and to_json(interpreter),
            create_token=uuid.uuid4().hex,
            target=Target.UP,
            status=ClusterStatus.INIT,
            reason="Being created.",
            last_job_number=0,
            policy_version=0,
            created_at=self._parts.now(),
        )

    async def _missing_trees(self, request: Request) -> list[str]:
        def look() -> list[str]:
            trees = dict.fromkeys(request.trees.values())
            return [tree for tree in trees if self._parts.files.missing(tree, None) != []]

        return await asyncio.to_thread(look) if request.trees else []

    async def _open_ports(self, cluster: Cluster, wanted: Resources) -> None:
        """Done here for a cluster that is up, so that a clash is refused before the job exists."""
        added = sorted(set(wanted.port_numbers()) - set(cluster.ports))
        if added and cluster.status is ClusterStatus.UP:
            provider = self._parts.providers.get(cluster.provider)
            nodes = await provider.list_nodes(cluster_tags(self._parts.broker_id, cluster))
            await provider.open_ports(nodes, added)

    def _record(self, request: Request, planned: Cluster, wanted: Resources) -> Admitted:
        database, now = self._parts.database, self._parts.now()
        database.make_room()
        with database.write() as session:
            # Another client may have stopped or deleted it while the provider was asked.
            cluster = session.get(Cluster, planned.id) or planned
            _require_usable(request, cluster)
            session.add(cluster)
            if request.is_launch:
                transitions.want_up(cluster, now + request.config.provision_timeout_seconds)
                autostop.apply_launch(self._parts, session, cluster, request, wanted)
            if cluster is planned or cluster.status is ClusterStatus.UP:
                cluster.ports = sorted({*cluster.ports, *wanted.port_numbers()})
            else:
                cluster.pending_ports = sorted({*cluster.pending_ports, *wanted.port_numbers()})
            cluster.last_command = request.submission.command
            cluster.last_job_number += 1
            job = self._new_job(session, request, cluster, wanted, now)
            notices = self._link_to_cell(session, request, job, now)
            others = {session.get_one(Job, replaced).cluster for replaced in job.replaces}
        for each in {cluster, *others}:
            self._wake(each)
        return Admitted(describe_job(job), notices=notices)

    def _new_job(
        self, session: Session, request: Request, cluster: Cluster, wanted: Resources, now: float
    ) -> Job:
        vault = self._parts.vault
        embedded = self._parts.providers.is_embedded(cluster.provider)
        spec = job_spec.build_spec(vault, request, cluster, wanted, embedded=embedded, now=now)
        job = Job(
            id=uuid.uuid4().hex,
            owner=request.owner,
            notebook=request.submission.notebook,
            cluster=cluster,
            cluster_id=cluster.id,
            number=spec.id,
            token=request.submission.token,
            name=spec.name,
            resources=job_spec.describe_reservation(spec, cluster),
            spec_id=vault.put(session, request.owner, to_json(spec)).id,
            trees=request.trees,
            fingerprints=request.fingerprints,
            task_hash=request.task_hash,
            num_nodes=spec.num_nodes,
            replaces=[],
            released=cluster.status is ClusterStatus.UP,
            status=JobStatus.INIT,
            reason=transitions.waiting_for(cluster),
            notes=[*job_spec.submission_notes(request, cluster), *autostop.notes(request, wanted)],
            submitted_at=now,
        )
        session.add(job)
        return job

    def _link_to_cell(
        self, session: Session, request: Request, job: Job, now: float
    ) -> list[Notice]:
        submission, vault = request.submission, self._parts.vault
        if submission.cell is None:
            return []
        job.cell_key = cells.cell_key(vault, submission, request.secrets)
        job.cell_place = cells.cell_place(vault, submission, request.task)
        return cells.deal_with_predecessors(session, job, submission.cell.replace, now)


def _require_uploads(submission: Submission, task: Task) -> None:
    """The broker reads no path for anyone, so each one that the task names must be uploaded."""
    mounts = set(task.file_mounts) if submission.verb == "launch" else set()
    if mounts != set(submission.mounts) or (task.workdir is None) != (submission.workdir is None):
        raise UsageError(
            "The uploads do not match the task's workdir and file_mounts.",
            fix="If a destination is named by a secret, give that secret with --secret.",
        )


def _require_usable(request: Request, cluster: Cluster) -> None:
    if cluster.target is Target.DOWN:
        raise ClusterNotUp(
            f"Cluster {cluster.name!r} is being deleted.", fix=Run("status", cluster.name)
        )
    if cluster.target is Target.STOPPED and not request.is_launch:
        raise ClusterNotUp(
            f"Cluster {cluster.name!r} is stopped. {cluster.reason or 'Its disk is kept.'}",
            fix=Run("start", cluster.name),
        )
