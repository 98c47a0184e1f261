"""A stand-in for the event stream, with more clusters and jobs than a test can launch."""

import dataclasses
import time
from pathlib import Path

from sky_jupyter.client import events
from sky_jupyter.records import ClusterInfo, ClusterStatus, JobInfo, JobStatus


def install():
    events.follow = _follow


def _follow(*_, **__):
    clusters = [
        ClusterInfo(str(n), f"c{n}", ClusterStatus.UP, "up", "me", "local", "1 CPU", 1, 2, n)
        for n in range(500)
    ]
    jobs = [
        JobInfo(n, str(n), None, JobStatus.RUNNING, f"c{n % 500}", str(n % 500), "me", "", n)
        for n in range(10_000)
    ]
    yield events.Snapshot(clusters, jobs)
    yield from _heartbeats_until("storm")
    for job in reversed(jobs):
        time.sleep(0.0002)
        yield dataclasses.replace(job, status=JobStatus.SUCCEEDED)
    yield from _heartbeats_until("reset")
    yield events.Snapshot([], [])
    yield from _heartbeats_until("never")


def _heartbeats_until(name):
    while not Path(name).exists():
        time.sleep(0.05)
        yield None
