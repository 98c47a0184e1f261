"""Saves the folders of a cluster's jobs, for as long as one connection to its nodes lasts."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
from collections.abc import Callable, Sequence

from node_runtime.client import AgentClient
from node_runtime.errors import AgentError
from node_runtime.lifecycle.messages import SAVING_LEASE_SECONDS
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.racing import first_of, until_row
from sky_jupyter.broker.saving import holding, keepers
from sky_jupyter.broker.saving.checkpoint_saver import CheckpointSaver, owes_checkpoint
from sky_jupyter.broker.saving.contract import Folder, Keeper
from sky_jupyter.broker.saving.job_saver import JobSaver
from sky_jupyter.broker.saving.on_notice import heed_notice
from sky_jupyter.broker.saving.pulling import Pulling
from sky_jupyter.broker.storage import mounts
from sky_jupyter.state import probes
from sky_jupyter.state.models import Cluster, Job
from sky_jupyter.state.queries import IS_ACTIVE, has_jobs, jobs_of

_Wanted = list[tuple[Keeper, Folder]]


class Saver:
    """It keeps nothing that matters: the next one hears the same reports, and goes on."""

    def __init__(
        self,
        parts: Parts,
        cluster_id: str,
        agents: Sequence[AgentClient],
        wake_cluster: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._wake_cluster = wake_cluster
        # What `save_what_outlasts` had to give up.
        self.losses: list[str] = []
        self._checkpoints: dict[str, CheckpointSaver] = {}
        self._parts = parts
        self._cluster_id = cluster_id
        self._agents = agents
        self._arrivals: asyncio.Queue[Job] = asyncio.Queue()
        self._followed: set[str] = set()
        self._turns: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    def take_up(self, job: Job) -> None:
        """For a job that was just given a report, in the same transaction."""
        folders = [] if job.started_at is None else [it for _, it in self._wanted(job)]
        if job.checkpoint and owes_checkpoint(job):
            folders.insert(0, Folder(job.checkpoint["path"]))
        if folders and job.status.is_final:
            holding.hold(job, folders)
        keeps_checkpoint = job.checkpoint and job.started_at is not None and not job.status.is_final
        if (folders or job.held_report or keeps_checkpoint) and job.id not in self._followed:
            self._followed.add(job.id)
            self._arrivals.put_nowait(job)

    async def run(self) -> None:
        self._doubt_copies()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._heed_notice())
                while True:
                    group.create_task(self._follow(await self._arrivals.get()))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    def _doubt_copies(self) -> None:
        """What ended the last link may have been a stop or a reboot."""
        if not self._parts.database.probe(probes.MOUNTS, self._cluster_id)[0].mounts:
            return
        with self._parts.database.write() as session:
            mounts.doubt_copies(session.get_one(Cluster, self._cluster_id))

    def is_busy(self) -> bool:
        with self._parts.database.read() as session:
            return has_jobs(session, self._cluster_id, holding.IS_HELD)

    async def finished(self) -> None:
        """Return when every job that is held now has ended."""
        with self._parts.database.read() as session:
            held = jobs_of(session, self._cluster_id, holding.IS_HELD)
        for job in held:
            self.take_up(job)
        for job in held:
            await self._ended(job)

    async def save_what_outlasts(self, show: Callable[[str], None]) -> None:
        """For when all jobs have ended, and the cluster is about to."""

        async def save(saver: JobSaver) -> None:
            self.losses += await saver.once_more(show)

        seen: set[str] = set()
        for job in _jobs_with_mounts(self._parts, self._cluster_id):
            wanted = [(keeper, it) for keeper, it in self._wanted(job) if it.outlasts_job]
            if new := [(keeper, it) for keeper, it in wanted if it.path not in seen]:
                seen.update(it.path for _, it in new)
                await first_of(save(self._job_saver(job, new)), self._keep_head_up())

    async def _heed_notice(self) -> None:
        await heed_notice(self._parts, self._cluster_id, self._agents, self._checkpoints)
        self._wake_cluster(self._cluster_id)

    @functools.cached_property
    def _keepers(self) -> list[Keeper]:
        return keepers.keepers(self._parts)

    def _wanted(self, job: Job) -> _Wanted:
        return [(keeper, folder) for keeper in self._keepers for folder in keeper.folders(job)]

    def _job_saver(self, job: Job, wanted: _Wanted) -> JobSaver:
        pullings = [Pulling(self._parts, self._agents, job, *each) for each in wanted]
        return JobSaver(self._parts, job.id, pullings, self._turns, self._checkpoints.get(job.id))

    async def _follow(self, job: Job) -> None:
        if job.checkpoint:
            self._checkpoints[job.id] = CheckpointSaver(self._parts, self._agents, job)
        saver = self._job_saver(job, self._wanted(job))
        await first_of(saver.run(), self._keep_head_up_for(job), self._ended(job))
        self._followed.discard(job.id)
        self._checkpoints.pop(job.id, None)

    async def _ended(self, job: Job) -> None:
        await until_row(self._parts, Job, job.id, lambda row: row.status.is_final)

    async def _keep_head_up_for(self, job: Job) -> None:
        await until_row(self._parts, Job, job.id, holding.is_held)
        await self._keep_head_up()

    async def _keep_head_up(self) -> None:
        """To the head the job is over, so its autostop would not wait."""
        while True:
            with contextlib.suppress(AgentError):
                await self._agents[0].call("POST", "/v1/lifecycle/saving")
            await asyncio.sleep(SAVING_LEASE_SECONDS / 3)


def wanted_folders(parts: Parts, job: Job) -> list[Folder]:
    return [folder for keeper in keepers.keepers(parts) for folder in keeper.folders(job)]


def owes_folders(parts: Parts, cluster: Cluster) -> bool:
    """Whether ending the cluster unheard could lose something that is to be saved."""
    if any(not (mount.is_copy or mount.read_only) for mount in mounts.read(cluster.mounts)):
        return True
    with parts.database.read() as session:
        active = jobs_of(session, cluster.id, IS_ACTIVE, Job.released.is_(True))
    return any(job.held_report or wanted_folders(parts, job) for job in active)


def _jobs_with_mounts(parts: Parts, cluster_id: str) -> list[Job]:
    """Newest first. Only a mount outlasts its job, so other clusters' histories are not read."""
    with parts.database.read() as session:
        if not session.get_one(Cluster, cluster_id).mounts:
            return []
        return jobs_of(session, cluster_id, Job.started_at.is_not(None))[::-1]
