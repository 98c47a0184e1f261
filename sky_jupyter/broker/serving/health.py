"""Each replica's status, from its cluster, its job and the gateway's probes.

A replica is given up only on the word of whoever can know: the provider about its machine, the
node about its job, and the gateway about its answers while the node can be asked too.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection

from sqlalchemy import select

from node_runtime.serve.messages import GatewayReport, ReplicaReport, Role
from sky_jupyter.broker.serving import journal
from sky_jupyter.broker.serving.scene import Scene
from sky_jupyter.providers import TroubleKind
from sky_jupyter.records import ClusterStatus, JobStatus
from sky_jupyter.service_records import ReplicaStatus, VersionStatus
from sky_jupyter.state.models import Cluster, Job, Target
from sky_jupyter.state.service_models import Replica, Version

_IN_GOOD_ORDER = (ReplicaStatus.SHUTTING_DOWN, ReplicaStatus.FAILED_CLEANUP)
_NOT_ITS_FAULT = (TroubleKind.NO_ROOM.value, TroubleKind.TAKEN_AWAY.value)
_FAILURES = (
    ReplicaStatus.FAILED,
    ReplicaStatus.FAILED_INITIAL_DELAY,
    ReplicaStatus.FAILED_PROBING,
    ReplicaStatus.FAILED_PROVISION,
)
# How often, one after another, replicas may fail before their version is deployed.
_ATTEMPTS = 3


class Examination:
    def __init__(
        self,
        scene: Scene,
        report: GatewayReport | None,
        linked: Collection[str],
        reclaimed: Collection[str],
    ) -> None:
        """`linked` are the clusters that answer, and `reclaimed` those that lost a machine."""
        self._scene, self._linked, self._reclaimed = scene, linked, reclaimed
        self._probes = None if report is None else {each.id: each for each in report.replicas}
        # The seconds until each limit that is running.
        self.due: list[float] = []
        # The clusters of replicas that have just stopped answering.
        self.suspects: list[str] = []

    def run(self) -> None:
        for replica in list(self._scene.replicas):
            if replica.ended_at is not None:
                follow_removal(self._scene, replica)
            elif replica.role != Role.DRAINING:
                self._examine(replica, self._scene.cluster(replica), self._scene.job(replica))

    def _examine(self, replica: Replica, cluster: Cluster, job: Job) -> None:
        scene = self._scene
        is_lost = cluster.target is not Target.UP or cluster.id in self._reclaimed
        if not cluster.used and (has_failed(job) or is_lost):
            # With no machine to be had, the version is not at fault.
            blame = _had_a_machine(cluster) and cluster.target is not Target.STOPPED
            reason = job.reason or cluster.reason or "Its cluster could not be made."
            fail(scene, replica, ReplicaStatus.FAILED_PROVISION, reason, blame=blame)
        elif cluster.trouble:
            is_taken = cluster.trouble == TroubleKind.TAKEN_AWAY.value
            status = ReplicaStatus.PREEMPTED if is_taken else ReplicaStatus.FAILED
            fail(scene, replica, status, cluster.end_reason or "", blame=not is_taken)
        elif is_lost and cluster.offer["spot"]:
            fail(scene, replica, ReplicaStatus.PREEMPTED, "Its spot machine was taken back.")
        elif is_lost:
            reason = cluster.end_reason or cluster.reason or "Its cluster is gone."
            fail(scene, replica, ReplicaStatus.FAILED, reason.removesuffix(" Its disk is kept."))
        elif has_failed(job):
            fail(scene, replica, ReplicaStatus.FAILED, _why_failed(job), blame=_is_at_fault(job))
        elif job.status is JobStatus.INIT:
            scene.set_status(replica, ReplicaStatus.PROVISIONING, _waits_for(cluster, job))
        elif self._probes is None:
            scene.set_status(replica, ReplicaStatus.UNKNOWN, "The gateway cannot be asked.")
        elif probe := self._probes.get(replica.number):
            self._by_probe(replica, cluster, job, _masked(scene, replica, probe))
        elif replica.status is not ReplicaStatus.STARTING:
            scene.set_status(replica, ReplicaStatus.STARTING, _starting(job, None))

    def _by_probe(self, replica: Replica, cluster: Cluster, job: Job, probe: ReplicaReport) -> None:
        scene = self._scene
        if probe.ready:
            replica.ready_at = replica.ready_at or scene.now
            if replica.version == scene.service.last_version or scene.fallback is None:
                scene.versions[replica.version].was_ready = True
            scene.set_status(replica, ReplicaStatus.READY, None)
            return
        if replica.status is ReplicaStatus.READY:
            self.suspects.append(cluster.id)
        is_new = replica.ready_at is None
        status = ReplicaStatus.STARTING if is_new else ReplicaStatus.NOT_READY
        if cluster.status is not ClusterStatus.UP or cluster.id not in self._linked:
            scene.set_status(replica, status, _out_of_touch(scene, replica, cluster))
        elif not is_new and job.status.is_final and _ended_after(job, replica):
            fail(scene, replica, ReplicaStatus.FAILED, "Its run ended, with exit code 0.")
        elif self._is_in_time(replica, probe):
            scene.set_status(replica, status, _starting(job, probe) if is_new else _failing(probe))

    def _is_in_time(self, replica: Replica, probe: ReplicaReport) -> bool:
        """Fail it if it is not."""
        limits = self._scene.blueprint_of(replica).service.readiness_probe
        if replica.ready_at is None:
            key, status = "initial_delay_seconds", ReplicaStatus.FAILED_INITIAL_DELAY
        else:
            key, status = "consecutive_failure_threshold_timeout", ReplicaStatus.FAILED_PROBING
        seconds = getattr(limits, key)
        if probe.for_seconds < seconds:
            self.due.append(seconds - probe.for_seconds)
            return True
        reason = f"It was not ready for {seconds:g} s, the limit in readiness_probe.{key}."
        fail(self._scene, replica, status, f"{reason} {_failing(probe)}", blame=True)
        return False


def has_failed(job: Job) -> bool:
    return job.status.is_final and job.status is not JobStatus.SUCCEEDED


def purge_command(scene: Scene, replica: Replica) -> str:
    return f"serve down {scene.service.name} --replica-id {replica.number} --purge"


def fail(
    scene: Scene, replica: Replica, status: ReplicaStatus, reason: str, *, blame: bool = False
) -> None:
    """With `blame`, a version that was never ready fails with it. Else it takes several."""
    scene.set_status(replica, status, reason)
    scene.remove(replica)
    newest = scene.newest
    if replica.version == newest.number and newest.status is VersionStatus.DEPLOYING:
        logs = f"`serve logs {scene.service.name} {replica.number}` shows its output."
        last = f"Replica {replica.number} is {status}. {reason} {logs}"
        if blame and not newest.was_ready:
            scene.fail_version(newest, last)
        elif _keeps_failing(scene, newest):
            scene.fail_version(newest, f"Its replicas keep failing. {last}")
    follow_removal(scene, replica)


def _keeps_failing(scene: Scene, version: Version) -> bool:
    """Those that fail side by side, as in a reboot, are one attempt. A large count gets more."""
    query = select(Replica).where(
        Replica.service_id == version.service_id,
        Replica.version == version.number,
        Replica.status.in_(_FAILURES),
    )
    failed = [
        each
        for each in scene.session.scalars(query.order_by(Replica.ended_at))
        if each.status is not ReplicaStatus.FAILED_PROVISION or _had_a_machine(scene.cluster(each))
    ]
    attempts, ended_at = 0, -math.inf
    for each in failed:
        if each.created_at >= ended_at:
            attempts, ended_at = attempts + 1, each.ended_at or scene.now
    own = (each for each in scene.replicas if each.version == version.number)
    ready = sum(each.status is ReplicaStatus.READY for each in own)
    return attempts >= _ATTEMPTS and len(failed) >= ready


def _had_a_machine(cluster: Cluster) -> bool:
    is_made = cluster.provisioned and cluster.trouble not in _NOT_ITS_FAULT
    return is_made and not cluster.offer["spot"]


def _is_at_fault(job: Job) -> bool:
    """Not if it was cut short, as by a reboot. One that its node refused would be again."""
    if job.status is JobStatus.FAILED_DRIVER:
        return job.started_at is None
    return job.status is not JobStatus.CANCELLED


def follow_removal(scene: Scene, replica: Replica) -> None:
    cluster = scene.cluster(replica)
    if cluster.deleted_at is not None:
        _close(scene, replica, cluster)
    elif cluster.failing_since is not None and replica.status in _IN_GOOD_ORDER:
        purge = purge_command(scene, replica)
        reason = f"Its cluster is not deleted yet. {cluster.reason} `{purge}` forgets it."
        scene.set_status(replica, ReplicaStatus.FAILED_CLEANUP, reason)


def _close(scene: Scene, replica: Replica, cluster: Cluster) -> None:
    if replica.status is ReplicaStatus.FAILED_CLEANUP or (cluster.purge and cluster.reason):
        replica.reason = cluster.reason
    if replica.status in _IN_GOOD_ORDER:
        scene.set_status(replica, ReplicaStatus.DELETED, replica.reason)
    line = f"Replica {replica.number} is {replica.status}. {replica.reason or ''}"
    is_mid_line = journal.ends_mid_line(scene.parts.logs, cluster.id, journal.REPLICA_JOB)
    replica.log_end = "\n" * is_mid_line + journal.dated(scene.now, line)
    replica.gone = True
    scene.replicas.remove(replica)


def _masked(scene: Scene, replica: Replica, probe: ReplicaReport) -> ReplicaReport:
    """A failure names the probe's path, which may have had a secret filled in."""
    failure = probe.failure
    for name, value in scene.blueprint_of(replica).request.secrets.items():
        if failure and len(value) > 3:
            failure = failure.replace(value, f"${name}")
    return dataclasses.replace(probe, failure=failure)


def _ended_after(job: Job, replica: Replica) -> bool:
    """A run that left its server in the background ended before that was ready."""
    if job.ended_at is None or job.started_at is None or replica.ready_at is None:
        return False
    return (job.running_at or job.submitted_at) + job.ended_at - job.started_at > replica.ready_at


def _why_failed(job: Job) -> str:
    what = "setup" if job.status is JobStatus.FAILED_SETUP else "run"
    code = "" if job.exit_code is None else f" with exit code {job.exit_code}"
    if job.status in (JobStatus.FAILED, JobStatus.FAILED_SETUP):
        return job.reason or f"Its {what} failed{code}."
    return job.reason or f"Its job is {job.status}."


def _waits_for(cluster: Cluster, job: Job) -> str | None:
    if cluster.status is ClusterStatus.UP:
        return job.reason or "Its cluster is up."
    return f"Its cluster: {cluster.reason}"


def _starting(job: Job, probe: ReplicaReport | None) -> str:
    if job.status is JobStatus.SUCCEEDED:
        return "Its run has ended, and nothing that it left behind answers yet."
    if job.status is not JobStatus.RUNNING:
        return job.reason or "Its setup is running."
    return _failing(probe) if probe and probe.failure else "Waiting for it to pass its probe."


def _failing(probe: ReplicaReport) -> str:
    return f"Its probe fails: {probe.failure.rstrip('.')}." if probe.failure else "Its probe fails."


def _out_of_touch(scene: Scene, replica: Replica, cluster: Cluster) -> str:
    purge = purge_command(scene, replica)
    cause = f"{cluster.reason} " if cluster.reason else ""
    return (
        f"Its node cannot be asked, and may still be there. {cause}It is replaced once the "
        f"provider says that it is gone, or after `{purge}`."
    )
