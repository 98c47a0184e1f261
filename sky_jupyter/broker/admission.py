"""The way in for a user's job: check everything, then record it all in one transaction."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from node_runtime.wire import from_json
from sky_jupyter.broker import built_with, cells, failover, launching, placement, retrying, sessions
from sky_jupyter.broker.fit import fitting_candidate
from sky_jupyter.broker.job_spec import Request, Trial
from sky_jupyter.broker.ownership import refuse_if_owned
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.broker.policy import ruling
from sky_jupyter.broker.review import Rehearsed, Review
from sky_jupyter.broker.storage import overlaps, providing
from sky_jupyter.broker.storage.registry import Buckets
from sky_jupyter.broker.storage.use import CLUSTER
from sky_jupyter.broker.strangers import refuse_until_met
from sky_jupyter.broker.tags import cluster_tags
from sky_jupyter.errors import ClusterNotUp, NotFound, Run, Unsupported, UsageError
from sky_jupyter.policy import RequestName
from sky_jupyter.providers import Offer, ProviderError
from sky_jupyter.providers.limits import refuse_new_ports
from sky_jupyter.records import ClusterStatus, Notice
from sky_jupyter.spec import Resources, Task, check_cluster_name
from sky_jupyter.state.describing import describe_job
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.queries import live_cluster, matching_clusters, no_such_cluster
from sky_jupyter.submission import Admitted, Submission

_DELETION_PATIENCE_SECONDS = 60


class Admission:
    def __init__(self, parts: Parts, wake: Callable[[Cluster], None]) -> None:
        self._parts = parts
        self._buckets = Buckets(parts)
        self._wake = wake

    async def admit(
        self,
        owner: str,
        submission: Submission,
        review: Review | None = None,
        trial: Trial | None = None,
    ) -> Admitted:
        """Raise, leaving nothing behind, or return a job that no crash can lose."""
        request, review = self._read(owner, submission), review or Review()
        # Two launches of a new name must not both find that it is free.
        async with self._parts.lock("admission", owner, submission.cluster):
            if not review.is_dry_run and (earlier := self._earlier_job(request)):
                return earlier
            request = dataclasses.replace(await self._as_ruled(request, review), trial=trial)
            with ruling.explaining(request.policy_notes):
                return await self._admit(request, review)

    async def _as_ruled(self, sent: Request, review: Review) -> Request:
        name, is_dry_run = RequestName(sent.submission.verb), review.is_dry_run
        ruled = await ruling.rule(
            self._parts, sent.owner, name, sent.submission, is_dry_run=is_dry_run
        )
        if not ruled.notes:
            return sent
        with ruling.explaining(ruled.notes):
            request = self._read(sent.owner, ruled.submission)
        return dataclasses.replace(request, as_sent=sent, policy_notes=ruled.notes)

    async def _admit(self, request: Request, review: Review) -> Admitted:
        try:
            cluster, wanted, others = await self._find_cluster(request, review)
            notes = await providing.check(
                self._buckets, request, cluster, is_dry_run=review.is_dry_run
            )
            if review.consider(request, cluster, others):
                return self._record(request, cluster, wanted, others, review, notes)
            if missing := await launching.missing_trees(self._parts, request):
                return Admitted(missing_trees=missing)
            await overlaps.refuse_under_earlier_mounts(self._parts, request, cluster)
            async with providing.provided(self._buckets, request, CLUSTER, cluster.id) as more:
                await self._open_ports(cluster, wanted)
                return self._record(request, cluster, wanted, others, review, notes + more)
        except ProviderError as error:
            raise placement.as_refusal(error) from error
        except Rehearsed as rehearsed:
            return Admitted(plan=rehearsed.plan)

    def _read(self, owner: str, submission: Submission) -> Request:
        if submission.verb not in ("launch", "exec"):
            raise UsageError(f"The verb is {submission.verb!r}, not 'launch' or 'exec'.")
        if submission.verb == "exec" and (submission.autostop or submission.no_setup):
            raise UsageError("exec takes neither autostop nor no_setup.")
        if submission.verb == "exec" and submission.retry_until_up:
            raise UsageError("exec starts no cluster, so it does not take retry_until_up.")
        check_cluster_name(submission.cluster)
        task = Task.from_yaml_config(submission.task)
        if task.service is not None:
            raise Unsupported(
                f"The task has a service section, which {submission.verb} would leave out. "
                "Remove it to run one plain copy, or serve the task.",
                fix=Run("serve", "up"),
                key="service",
            )
        return launching.read_request(self._parts, owner, submission, task, may_be_session=True)

    def _earlier_job(self, request: Request) -> Admitted | None:
        """The job that this very submission made, or that it should attach to."""
        submission = request.submission
        with self._parts.database.read() as session:
            same = select(Job).where(Job.owner == request.owner, Job.token == submission.token)
            if job := session.scalar(same):
                return Admitted(describe_job(job))
            if job := sessions.to_attach(session, request.owner, submission):
                return Admitted(describe_job(job))
            if submission.cell and not submission.cell.rerun:
                key = cells.cell_key(self._parts.vault, submission, request.secrets)
                if found := cells.job_to_attach(session, request.owner, key):
                    return Admitted(describe_job(found[0]), notices=[found[1]])
        return None

    async def _find_cluster(
        self, request: Request, review: Review
    ) -> tuple[Cluster, Resources, list[Choice]]:
        """Return the cluster, the resources to use on it, and where else a new one could go."""
        name = request.submission.cluster
        with self._parts.database.read() as session:
            cluster = live_cluster(session, request.owner, name)
        if cluster and cluster.target is Target.DOWN and request.is_launch:
            cluster = await self._after_deletion(cluster)
        caller = request.caller
        if cluster:
            _require_usable(request, cluster)
            wanted = fitting_candidate(cluster, request.task)
            built_with.require_same(self._parts.vault, request, cluster)
            if wanted.disk_size and cluster.offer["disk_gb"] is None:
                # Its disk is its host's, so only the provider knows how much is free.
                disk = Resources(region=cluster.offer["region"], disk_size=wanted.disk_size)
                await self._parts.providers.get(cluster.provider).offers(disk, 1, caller)
            return cluster, wanted, []
        if not request.is_launch:
            with self._parts.database.read() as session:
                names = [each.name for each in matching_clusters(session, request.owner, ())]
            raise NotFound(no_such_cluster(name, names).message, fix=Run("launch", "-c", name))
        choice, *others = await placement.choose(
            self._parts,
            request.owner,
            request.task,
            caller,
            request.config.allowed_clouds,
            obstacle=placement.cannot_stop(self._parts, request.submission.autostop),
            refusals=review.refusals,
        )
        return launching.cluster_for(self._parts, request, choice), choice.wanted, others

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

    async def _open_ports(self, cluster: Cluster, wanted: Resources) -> None:
        """Done here for a cluster that is up, so that a clash is refused before the job exists."""
        added = sorted(set(wanted.port_numbers()) - set(cluster.ports))
        if not added:
            return
        provider = self._parts.providers.get(cluster.provider)
        refuse_new_ports(provider, added)
        if cluster.status is ClusterStatus.UP:
            nodes = await provider.list_nodes(cluster_tags(self._parts.broker_id, cluster))
            await provider.open_ports(nodes, added)

    def _record(
        self,
        request: Request,
        planned: Cluster,
        wanted: Resources,
        others: list[Choice],
        review: Review,
        notes: Sequence[str],
    ) -> Admitted:
        database, now = self._parts.database, self._parts.now()
        database.make_room()
        with database.write() as session:
            # Another client may have stopped or deleted it while the provider was asked.
            cluster = session.get(Cluster, planned.id) or planned
            _require_usable(request, cluster)
            job = launching.add_job(self._parts, session, request, cluster, wanted)
            job.notes = list(dict.fromkeys([*request.policy_notes, *job.notes, *notes]))
            if others:
                failover.plan(self._parts, request, cluster, wanted, others)
            if request.submission.retry_until_up:
                up_seconds = failover.up_seconds(request.config, from_json(Offer, cluster.offer))
                retrying.ask(cluster, request.config, up_seconds)
            if cluster is planned or cluster.status is ClusterStatus.UP:
                cluster.ports = sorted({*cluster.ports, *wanted.port_numbers()})
            else:
                cluster.pending_ports = sorted({*cluster.pending_ports, *wanted.port_numbers()})
            review.conclude(request, cluster, job)
            notices = self._link_to_cell(session, request.as_sent or request, job, now)
            touched = {session.get_one(Job, replaced).cluster for replaced in job.replaces}
        for each in {cluster, *touched}:
            self._wake(each)
        return Admitted(describe_job(job), notices=notices)

    def _link_to_cell(
        self, session: Session, request: Request, job: Job, now: float
    ) -> list[Notice]:
        submission, vault = request.submission, self._parts.vault
        if submission.cell is None:
            return []
        job.cell_key = cells.cell_key(vault, submission, request.secrets)
        job.cell_place = cells.cell_place(vault, submission, request.task)
        return cells.deal_with_predecessors(session, job, submission.cell.replace, now)


def _require_usable(request: Request, cluster: Cluster) -> None:
    refuse_if_owned(cluster, request.submission.verb)
    if cluster.target is Target.DOWN:
        raise ClusterNotUp(
            f"Cluster {cluster.name!r} is being deleted.", fix=Run("status", cluster.name)
        )
    refuse_until_met(cluster)
    if cluster.target is Target.STOPPED and not request.is_launch:
        raise ClusterNotUp(
            f"Cluster {cluster.name!r} is stopped. {cluster.reason or 'Its disk is kept.'}",
            fix=Run("start", cluster.name),
        )
