"""Each figure is set beside a baseline that is measured in the same run."""

import contextlib
import dataclasses
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.homes import dispose_of

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/performance.md"
# In the table's order.
_MODULES = (
    "launching nodes ssh sidebar serving kubernetes optimizer vms clouds storage managed "
    "python_cells functions team"
)
_BENCHMARKS = []


@dataclasses.dataclass
class Result:
    what: str
    ours: float
    baseline_name: str
    baseline: float
    # None for a peer that is only shown for comparison.
    target: float | None
    unit: str = "s"

    def row(self):
        ratio = self.ours / self.baseline
        verdict = "| |"
        if self.target is not None:
            verdict = f"{self.target:g} | {'met' if ratio <= self.target else 'missed'} |"
        return (
            f"| {self.what} | {self._show(self.ours)} | {self.baseline_name}: "
            f"{self._show(self.baseline)} | {ratio:.{3 if 0 < ratio < 0.025 else 2}f} | {verdict}"
        )

    def _show(self, value):
        if self.unit == "s" and value < 1:
            return f"{value * 1000:.3g} ms"
        return f"{value:{',.0f' if value >= 1000 else '.3g'}} {self.unit}"


def benchmark(function):
    _BENCHMARKS.append(function)
    return function


def every_benchmark():
    modules = [importlib.import_module(f"tests.benchmarks.{name}") for name in _MODULES.split()]
    return {
        function.__name__: function
        for module in modules
        for function in _BENCHMARKS
        if function.__module__ == module.__name__
    }


@contextlib.contextmanager
def fresh_home():
    with tempfile.TemporaryDirectory() as name:
        os.environ["SKY_JUPYTER_HOME"] = f"{name}/home"
        try:
            yield Path(name)
        finally:
            dispose_of(Path(name, "home"))


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def command_seconds(*argv):
    return seconds(lambda: subprocess.run(argv, check=True, stdout=subprocess.DEVNULL))


def python_seconds(code):
    return command_seconds(sys.executable, "-c", code)


def medians(rounds, *measures):
    """In turns, so that a change in the machine's load falls on all of them alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
