"""What the long-lived processes hold, sampled at rest after each round."""

import statistics

from tests.chaos.invariants import require

# Pools of threads and of kept connections are bounded, but a busy moment can still add to one.
_SLACK = {"MB": 5, "threads": 2, "descriptors": 3}


class Gauges:
    def __init__(self, **processes):
        self._processes = processes
        self._samples = []

    def sample(self):
        """Return it as text. Raises if one of the processes has died."""
        sample = {}
        for name, process in self._processes.items():
            require(process.is_running(), f"The {name} has died.")
            sample[name, "MB"] = round(process.memory_info().rss / 2**20, 1)
            sample[name, "threads"] = process.num_threads()
            sample[name, "descriptors"] = process.num_fds()
        self._samples.append(sample)
        return " | ".join(
            f"{name} " + ", ".join(f"{sample[name, unit]} {unit}" for unit in _SLACK)
            for name in self._processes
        )

    def trend(self):
        return "\n".join(
            f"The {name}: from {before:g} to {after:g} {unit}."
            for name, unit, before, after in self._medians()
        )

    def require_flat(self):
        for name, unit, before, after in self._medians():
            require(after <= before + _SLACK[unit], f"The {name} grew to {after:g} {unit}.")

    def _medians(self):
        """Of the second third of the run and of the last. The first warms up."""
        third = len(self._samples) // 3
        parts = self._samples[-2 * third : -third], self._samples[-third:]
        for key in self._samples[0]:
            yield *key, *(statistics.median(it[key] for it in part) for part in parts)
