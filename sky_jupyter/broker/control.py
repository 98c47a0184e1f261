"""Requests that change what is wanted of clusters and jobs. Each records it and returns."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from sqlalchemy import update
from sqlalchemy.orm import Session

from sky_jupyter.broker import autostop, retrying, transitions
from sky_jupyter.broker.bill import budgets
from sky_jupyter.broker.ownership import own_clusters, refuse_if_owned
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.policy.standing import approve_autostop
from sky_jupyter.errors import ClusterNotUp, Run, Unsupported, UsageError
from sky_jupyter.providers import Capability
from sky_jupyter.records import AutostopInfo, ClusterInfo, JobInfo
from sky_jupyter.spec import Config
from sky_jupyter.state import queries
from sky_jupyter.state.describing import describe_cluster, describe_job
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.submission import AutostopFlags

_TELLING_PATIENCE_SECONDS = 20


class Control:
    def __init__(self, parts: Parts, wake: Callable[[Cluster], None]) -> None:
        self._parts = parts
        self._wake = wake

    def start(
        self,
        owner: str,
        names: Sequence[str],
        config: Config,
        flags: AutostopFlags | None,
        *,
        retry_until_up: bool = False,
    ) -> list[ClusterInfo]:
        timeout_seconds = config.provision_timeout_seconds

        def change(session: Session, cluster: Cluster) -> None:
            _refuse_if_deleting(cluster)
            budgets.require_room(self._parts, session, cluster)
            transitions.want_up(cluster, self._parts.now() + timeout_seconds)
            if retry_until_up:
                retrying.ask(cluster, config, timeout_seconds)
            if flags:
                autostop.set_autostop(self._parts, cluster, autostop.with_flags(None, flags))

        return self._change_clusters("start", owner, names, change)

    async def set_autostop(
        self, owner: str, names: Sequence[str], wanted: AutostopInfo | None
    ) -> list[ClusterInfo]:
        """Return once each head that is up has it, since the user may now close the laptop."""

        def change(_session: Session, cluster: Cluster) -> None:
            _refuse_if_deleting(cluster)
            autostop.set_autostop(self._parts, cluster, wanted)

        await approve_autostop(self._parts, owner, names, wanted)
        changed = self._change_clusters("autostop", owner, names, change)
        return await asyncio.gather(*(self._when_told(each.id) for each in changed))

    async def _when_told(self, cluster_id: str) -> ClusterInfo:
        database = self._parts.database
        with database.signals.listen(cluster_id) as changes:
            while True:
                with database.read() as session:
                    cluster = session.get_one(Cluster, cluster_id)
                is_told = cluster.told_policy_version == cluster.policy_version
                if is_told or cluster.target is not Target.UP:
                    return describe_cluster(cluster)
                if not await changes.wait(_TELLING_PATIENCE_SECONDS):
                    raise ClusterNotUp(
                        f"Cluster {cluster.name!r} cannot be reached. Its new autostop is "
                        "recorded, and holds from when it can be.",
                        fix=Run("status", cluster.name),
                    )

    def stop(self, owner: str, names: Sequence[str]) -> list[ClusterInfo]:
        def change(session: Session, cluster: Cluster) -> None:
            _refuse_if_deleting(cluster)
            if not self._parts.providers.can(cluster.provider, Capability.STOP):
                raise Unsupported(
                    f"Cluster {cluster.name!r} is on {cluster.provider}, which cannot stop nodes.",
                    fix=Run("down", cluster.name),
                )
            if not cluster.can_stop:
                offer = cluster.offer
                words = (offer["spot"] and "spot", offer["instance_type"], "machines")
                kind = " ".join(filter(None, words))
                raise Unsupported(
                    f"Cluster {cluster.name!r} has {kind}, which {cluster.provider} cannot stop.",
                    fix=Run("down", cluster.name),
                )
            transitions.want_end(session, cluster, Target.STOPPED, self._parts.now())

        return self._change_clusters("stop", owner, names, change)

    def down(self, owner: str, names: Sequence[str], *, purge: bool) -> list[ClusterInfo]:
        def change(session: Session, cluster: Cluster) -> None:
            transitions.want_end(session, cluster, Target.DOWN, self._parts.now())
            cluster.purge = cluster.purge or purge
            # Whoever deletes a cluster is done with its jobs, and wants no replay of them.
            session.execute(update(Job).where(Job.cluster_id == cluster.id).values(end_seen=True))

        return self._change_clusters("down", owner, names, change)

    def cancel(self, owner: str, cluster_name: str, numbers: Sequence[int]) -> list[JobInfo]:
        def choose(session: Session) -> list[Job]:
            cluster = queries.latest_cluster(session, owner, cluster_name)
            return [queries.numbered_job(session, cluster, number) for number in numbers]

        return self._cancel_jobs(choose)

    def cancel_job(self, owner: str, job_id: str) -> JobInfo:
        return self._cancel_jobs(lambda session: [queries.owned_job(session, owner, job_id)])[0]

    def mark_seen(self, owner: str, job_id: str) -> None:
        with self._parts.database.write() as session:
            if queries.owned_job(session, owner, job_id).status.is_final:
                # Not through the row: nobody can see this change, so it needs no event.
                session.execute(update(Job).where(Job.id == job_id).values(end_seen=True))

    def _cancel_jobs(self, choose: Callable[[Session], list[Job]]) -> list[JobInfo]:
        with self._parts.database.write() as session:
            jobs = choose(session)
            for job in jobs:
                refuse_if_owned(job.cluster, "cancel")
                was_active = not job.status.is_final
                transitions.want_cancel(session, job, None, self._parts.now())
                if was_active:
                    transitions.call_off_launch(session, job.cluster, self._parts.now())
        for cluster in {job.cluster for job in jobs}:
            self._wake(cluster)
        return [describe_job(job) for job in jobs]

    def _change_clusters(
        self,
        verb: str,
        owner: str,
        names: Sequence[str],
        change: Callable[[Session, Cluster], None],
    ) -> list[ClusterInfo]:
        if not names:
            raise UsageError(f"{verb} needs a cluster's name, or '*' for all of them.")
        with self._parts.database.write() as session:
            clusters = own_clusters(queries.matching_clusters(session, owner, names), names, verb)
            for cluster in clusters:
                change(session, cluster)
                cluster.last_command = f"{verb} {cluster.name}"
        for cluster in clusters:
            self._wake(cluster)
        return [describe_cluster(cluster) for cluster in clusters]


def _refuse_if_deleting(cluster: Cluster) -> None:
    if cluster.target is Target.DOWN:
        raise ClusterNotUp(f"Cluster {cluster.name!r} is being deleted.", fix=Run("status"))
