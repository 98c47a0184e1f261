"""What `GET /v1/metrics` answers. As in `wire`, these only ever gain fields, with defaults."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Usage:
    # 1.0 is one CPU kept busy.
    cpus: float
    memory_bytes: int


@dataclass(frozen=True)
class GpuSample:
    """A figure is None where the driver does not report it."""

    index: int
    name: str
    busy_percent: float | None
    memory_used_bytes: int | None
    memory_total_bytes: int | None


@dataclass(frozen=True)
class Sample:
    # The node's own processes, and the CPUs that it was given.
    node: Usage
    node_cpus: float
    # Everything on its machine, and what that has.
    host: Usage
    host_total: Usage
    gpus: list[GpuSample] = field(default_factory=list)
    # Why some of the node's GPUs are not listed.
    gpu_trouble: str | None = None
