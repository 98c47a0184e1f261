"""What must hold whatever happens. Each is judged by what the cloud and its agents really did."""

import itertools
import mmap

from sqlalchemy import select

from sky_jupyter.broker.tags import CLUSTER_TAG
from sky_jupyter.providers import NodeState
from sky_jupyter.records import ClusterStatus
from sky_jupyter.state.managed_models import ManagedJob
from sky_jupyter.state.managed_queries import IS_UNFINISHED
from sky_jupyter.state.models import Cluster, Job
from sky_jupyter.state.queries import IS_ACTIVE
from tests.chaos.moves import MANAGED, PLAIN, SECRET

_STATES = {ClusterStatus.UP: NodeState.RUNNING, ClusterStatus.STOPPED: NodeState.STOPPED}


class Broken(AssertionError):
    pass


def require(holds, complaint):
    if not holds:
        raise Broken(complaint)


def no_machine_leaks(world):
    with world.broker.parts.database.read() as session:
        sizes = select(Cluster.id, Cluster.num_nodes).where(Cluster.live_name.is_not(None))
        room = dict(session.execute(sizes).all())
    for node in world.cloud.nodes.values():
        cluster_id = node.tags[CLUSTER_TAG]
        room[cluster_id] = room.get(cluster_id, 0) - 1
        require(room[cluster_id] >= 0, f"A machine has leaked: no cluster accounts for {node.id}.")


def no_job_runs_twice(world):
    copies = {}
    for run in world.cloud.runs:
        for kind in {PLAIN, MANAGED} & run.spec.envs.keys():
            copies.setdefault((kind, run.spec.envs[kind]), []).append(run)
    for (kind, _), runs in copies.items():
        for first, second in itertools.pairwise(runs):
            has_ended = first.ended_at is not None and first.ended_at <= second.began_at
            where = f"on {first.node_id} and, from {second.began_at:.0f} s, on {second.node_id}"
            require(kind == MANAGED and has_ended, f"A job ran twice: {where}.")


def no_log_byte_is_lost_or_doubled(world):
    """The copy is always a start of the log, and the whole once the node's last word has come."""
    parts, cloud = world.broker.parts, world.cloud
    cluster_ids = {cloud.cluster_ids[run.node_id] for run in cloud.runs}
    with parts.database.read() as session:
        found = session.scalars(select(Job).where(Job.cluster_id.in_(cluster_ids)))
        jobs = {(job.cluster_id, job.number): job for job in found}
    for run in cloud.runs:
        job, agent = jobs[cloud.cluster_ids[run.node_id], run.spec.id], cloud.agents[run.node_id]
        copy, log = b"".join(parts.logs.read(job.cluster_id, job.number, 0)), agent.log(job.number)
        which = f"job {job.number} on {run.node_id}"
        require(log.startswith(copy), f"A log has wrong bytes: that of {which}.")
        is_told = (
            job.ended_at is not None and job.ended_at == agent.last_report(job.number).ended_at
        )
        # A job that ends while the disk is full says that its log is cut, and where the rest is.
        if (is_told or job.status == "SUCCEEDED") and not job.log_is_cut:
            require(copy == log, f"A log has lost its end: that of {which}.")


def no_secret_is_in_the_clear(world):
    for path in world.folder.rglob("*"):
        if path.is_file():
            require(not holds_secret(path), f"A secret is in {path.name}.")
    for text in world.said:
        require(SECRET not in text, f"A secret is in an answer or the broker's log: {text}")
    world.said.clear()


def nothing_was_unexpected(world):
    for surprise in world.surprises:
        cause = surprise if isinstance(surprise, BaseException) else None
        raise Broken(f"The broker did not expect {surprise!r}.") from cause


def unrest(world):
    """What is still under way, or is not as the broker says."""
    nodes = world.cloud.nodes.values()
    with world.broker.parts.database.read() as session:
        for it in session.scalars(select(Cluster).where(Cluster.live_name.is_not(None))):
            own = [node for node in nodes if node.tags[CLUSTER_TAG] == it.id]
            states = [node.state for node in own]
            # One that has lost a node can still be stopped.
            count = max(len(states), 1) if it.status is ClusterStatus.STOPPED else it.num_nodes
            if states != [_STATES.get(it.status)] * count and not _awaits_its_owner(it, own):
                yield f"Cluster {it.name} is {it.status}, with nodes {states}: {it.reason}"
        for it in session.scalars(select(Job).where(IS_ACTIVE)):
            # Its result is on a stopped disk, and it says that `start` collects it.
            is_unread = it.cluster.status is ClusterStatus.STOPPED and it.cluster.unread
            if not is_unread:
                yield f"Job {it.number} on {it.cluster.name} is {it.status}: {it.reason}"
        for it in session.scalars(select(ManagedJob).where(IS_UNFINISHED)):
            yield f"Managed job {it.number} of {it.owner} is {it.status}: {it.reason}"
    for run in world.cloud.running():
        yield f"Job {run.spec.id} runs on {run.node_id}."


def holds_secret(path):
    """Mapped and not read, or the search itself would grow the heap with the database."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        return mapped.find(SECRET.encode()) >= 0


def _awaits_its_owner(cluster, nodes):
    """It has lost a worker, and the others' disks are not the broker's to delete."""
    says_so = "Take it down and launch again" in (cluster.reason or "")
    return cluster.parent_id is None and says_so and any(node.rank == 0 for node in nodes)
