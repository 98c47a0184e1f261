"""Whether a job fits on a node beside those that run there, and on which GPUs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from node_runtime.queue.job import Job

# So that ten tenths make one.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Capacity:
    cpus: float
    gpus: Sequence[int]
    # Its place in the cluster. The head is 0.
    node: int = 0

    def why_never(self, job: Job) -> str | None:
        """Return why the job could not run even on an empty node."""
        if job.cpus > self.cpus + _ROUNDING:
            return f"The job asks for {_count(job.cpus, 'CPU')}, and the node has {self.cpus:g}."
        if job.gpus > len(self.gpus):
            present = len(self.gpus) or "none"
            return f"The job asks for {_count(job.gpus, 'GPU')}, and the node has {present}."
        if job.gpus > 1 and job.gpus % 1:
            return f"The job asks for {job.gpus:g} GPUs. Ask for a part of one, or a whole number."
        return None

    def why_not_now(self, job: Job, running: Collection[Job]) -> str | None:
        """Return what the job has to wait for."""
        if self.pick_gpus(job, running) is None:
            holders = _named([other for other in running if other.gpus])
            return f"Waiting for {_count(job.gpus, 'GPU')}, in use by {holders}."
        if job.cpus and job.cpus + sum(other.cpus for other in running) > self.cpus + _ROUNDING:
            holders = _named([other for other in running if other.cpus])
            return f"Waiting for {_count(job.cpus, 'CPU')}, in use by {holders}."
        if len(running) >= (slots := max(1, int(2 * self.cpus))):
            return f"Waiting for a free slot: the node runs {_count(slots, 'job')} at a time."
        return None

    def pick_gpus(self, job: Job, running: Collection[Job]) -> list[int] | None:
        """Return None if too few are free. A fraction goes to the fullest GPU that takes it."""
        if not job.gpus:
            return []
        used = dict.fromkeys(self.gpus, 0.0)
        for other in running:
            for gpu in used.keys() & other.gpus_on(self.node):
                used[gpu] += min(other.gpus, 1)
        share, count = min(job.gpus, 1), max(int(job.gpus), 1)
        fitting = [gpu for gpu in used if used[gpu] + share <= 1 + _ROUNDING]
        fitting.sort(key=lambda gpu: -used[gpu])
        return fitting[:count] if len(fitting) >= count else None


def _count(amount: float, noun: str) -> str:
    return f"{amount:g} {noun}{'' if amount == 1 else 's'}"


def _named(jobs: list[Job]) -> str:
    if len(jobs) > 4:
        return f"{len(jobs)} jobs"
    return f"job{'s' * (len(jobs) > 1)} {', '.join(str(job.id) for job in jobs)}"
