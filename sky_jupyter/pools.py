"""What clients and the broker say to each other about pools of hosts."""

from __future__ import annotations

from dataclasses import dataclass, field

DEFAULT_POOL = "default"


@dataclass(frozen=True)
class PoolRequest:
    """With no hosts, it stands for the pools of SkyPilot's file, or the one named."""

    name: str | None = None
    # Each is [USER@]HOST[:PORT], where HOST may be an alias of ~/.ssh/config.
    hosts: list[str] = field(default_factory=list)
    user: str | None = None
    key_path: str | None = None


@dataclass(frozen=True)
class HostInfo:
    name: str
    cpus: float
    memory_gb: float
    # Such as "A100:4". None without any.
    gpus: str | None
    architecture: str
    # The keys, of the host and its jump hosts, that were trusted on first sight.
    pinned_keys: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PoolInfo:
    name: str
    # What `--infra` takes to choose it.
    infra: str
    hosts: list[HostInfo]
