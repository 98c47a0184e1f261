"""Runs a task's hooks, each as a supervised script with a deadline."""

from __future__ import annotations

import asyncio
import contextlib
import os

from node_runtime.layout import Layout
from node_runtime.lifecycle.messages import Hook, Policy
from node_runtime.steps.runner import StepRunner
from node_runtime.steps.step import Placement, Step, Verdict
from node_runtime.wire import AgentConfig, JobSpec

# No job has this id, so a hook's files are its own.
_HOOK_ID = 0
_LOG_BYTES = 64 << 10


async def run_hooks(
    policy: Policy, event: str, config: AgentConfig, layout: Layout, steps: StepRunner
) -> str:
    """Return the end of their output. A hook that fails holds up neither the next nor the event."""
    log = ""
    for number, hook in enumerate(policy.hooks, 1):
        if event in hook.events:
            layout.log(_HOOK_ID).unlink(missing_ok=True)
            verdict = await _run(hook, policy, config, steps)
            log += f"{_read_tail(layout)}[{event} hook {number} {verdict}]\n"
    return log[-_LOG_BYTES:]


async def _run(hook: Hook, policy: Policy, config: AgentConfig, steps: StepRunner) -> str:
    spec = JobSpec(
        _HOOK_ID,
        name="hook",
        run=hook.run,
        envs=policy.envs,
        secrets=policy.secrets,
        base_environment=policy.base_environment,
    )
    stop = asyncio.Event()
    timer = asyncio.get_running_loop().call_later(hook.timeout_seconds, stop.set)
    try:
        if failure := await steps.prepare(stop):
            return f"could not start: {failure}"
        outcome = await steps.run(Step(spec, "run", Placement(0, [config.internal_ip], [])), stop)
    finally:
        timer.cancel()
        # What it left in the background would make the next hook look already started.
        await steps.abandon(_HOOK_ID)
        steps.forget(_HOOK_ID)
    if outcome.verdict is Verdict.STOPPED:
        return f"was ended after its timeout of {hook.timeout_seconds:g} s"
    if outcome.verdict is Verdict.BROKEN:
        return f"could not finish: {outcome.reason}"
    return f"exited with code {outcome.exit_code}"


def _read_tail(layout: Layout) -> str:
    with contextlib.suppress(OSError), layout.log(_HOOK_ID).open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _LOG_BYTES, 0))
        text = file.read().decode(errors="replace")
        return text if text.endswith("\n") or not text else f"{text}\n"
    return ""
