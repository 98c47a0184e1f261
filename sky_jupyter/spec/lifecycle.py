"""What happens when a cluster idles, stops or is lost: autostop, hooks and recovery."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import readers
from .amounts import read_minutes
from .limits import MAX_HOOKS
from .places import Place
from .plain import without_none

_EVENTS = ("stop", "preemption", "down")


@dataclass(frozen=True)
class Autostop:
    """When an idle cluster stops, or with `down` is deleted."""

    enabled: bool = True
    idle_minutes: int = 0
    down: bool = False
    wait_for: str = "jobs_and_ssh"

    def to_yaml_config(self) -> dict[str, Any] | bool:
        return self.enabled and without_none(
            idle_minutes=self.idle_minutes,
            down=self.down or None,
            wait_for=None if self.wait_for == Autostop.wait_for else self.wait_for,
        )


@dataclass(frozen=True)
class Hook:
    """A script to run on the given events, for at most `timeout` seconds."""

    run: str
    events: tuple[str, ...] = _EVENTS
    timeout: int = 3600

    def to_yaml_config(self) -> dict[str, Any]:
        return without_none(
            run=self.run,
            events=None if self.events == Hook.events else list(self.events),
            timeout=None if self.timeout == Hook.timeout else self.timeout,
        )


@dataclass(frozen=True)
class JobRecovery:
    """How a managed job restarts. A strategy of None is the default, and "NONE" is off."""

    strategy: str | None = None
    max_restarts_on_errors: int = 0
    recover_on_exit_codes: tuple[int, ...] = ()

    def to_yaml_config(self) -> dict[str, Any]:
        return without_none(
            strategy=self.strategy,
            max_restarts_on_errors=self.max_restarts_on_errors or None,
            recover_on_exit_codes=list(self.recover_on_exit_codes) or None,
        )


_read_autostop_fields = readers.fields(
    {
        "idle_minutes": read_minutes,
        "down": readers.boolean,
        "wait_for": readers.choice("jobs_and_ssh", "jobs", "none"),
    },
    elsewhere=dict.fromkeys(("hook", "hook_timeout"), "under the task's config.hooks"),
)
_read_hook_fields = readers.fields(
    {
        "run": readers.script,
        "events": readers.list_of(readers.choice(*_EVENTS), or_one=True),
        "timeout": readers.integer(1),
    },
    required=["run"],
)
_read_strategy = readers.choice("EAGER_NEXT_REGION", "FAILOVER", "NONE")
_read_recovery_fields = readers.fields(
    {
        "strategy": _read_strategy,
        "max_restarts_on_errors": readers.integer(0),
        "recover_on_exit_codes": readers.list_of(readers.integer(0, 255), or_one=True),
    }
)


def read_autostop(value: Any, at: Place) -> Autostop:
    if isinstance(value, bool):
        return Autostop(enabled=value)
    if isinstance(value, dict):
        return Autostop(**_read_autostop_fields(value, at))
    return Autostop(idle_minutes=read_minutes(value, at))


def take_autostop_hook(autostop: dict[str, Any], at: Place) -> Hook | None:
    """Remove the older `hook` and `hook_timeout` from an autostop map, and return their hook."""
    run, timeout = autostop.pop("hook", None), autostop.pop("hook_timeout", None)
    if run is None:
        if timeout is not None:
            raise (at / "hook_timeout").error("has no hook to apply to.")
        return None
    return Hook(
        readers.script(run, at / "hook"),
        ("down" if read_autostop(autostop, at).down else "stop",),
        Hook.timeout if timeout is None else readers.integer(1)(timeout, at / "hook_timeout"),
    )


def read_hooks(value: Any, at: Place) -> tuple[Hook, ...]:
    hooks = tuple(readers.list_of(_read_hook)(value, at))
    if len(hooks) > MAX_HOOKS:
        raise at.over_limit(f"has {len(hooks)} hooks, and the limit is {MAX_HOOKS}.")
    return hooks


def _read_hook(value: Any, at: Place) -> Hook:
    written = _read_hook_fields(value, at)
    events = tuple(dict.fromkeys(written.pop("events", _EVENTS)))
    if not events:
        raise (at / "events").error("is empty.", "Leave it out to run on every event.")
    return Hook(events=events, **written)


def read_job_recovery(value: Any, at: Place) -> JobRecovery:
    if not isinstance(value, dict):
        return JobRecovery(_read_strategy(value, at))
    written = _read_recovery_fields(value, at)
    codes = tuple(written.pop("recover_on_exit_codes", ()))
    return JobRecovery(recover_on_exit_codes=codes, **written)
