"""Runs steps on this node, and finds again those that an earlier agent started."""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import os
import time
import typing
from collections.abc import Callable, Container

from node_runtime.buckets.errors import BucketError
from node_runtime.buckets.service import Buckets
from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.layout import Layout
from node_runtime.lifecycle.notice import Notice
from node_runtime.sessions.folders import SessionFolders
from node_runtime.steps import reasons
from node_runtime.steps.folder import StepFolder
from node_runtime.steps.launch import Launcher, log_of
from node_runtime.steps.readiness import Readiness
from node_runtime.steps.reaper import SUPERVISOR_PATIENCE_SECONDS, Reaper
from node_runtime.steps.setup_memory import SetupMemory
from node_runtime.steps.step import Outcome, SetupDecision, Step, StepKind, Verdict
from node_runtime.steps.stopping import until_done_or_stopped
from node_runtime.supervisor import protocol
from node_runtime.supervisor.processes import host_table
from node_runtime.wire import AgentConfig, Cause, JobSpec, Setup

if typing.TYPE_CHECKING:
    from node_runtime.checkpoints.keeping import Keeping

_STILL_TRYING = "The files are still on the node, which keeps trying."


class StepRunner:
    def __init__(
        self,
        config: AgentConfig,
        layout: Layout,
        readiness: Readiness,
        on_output: Callable[[int], None],
    ) -> None:
        self._config = config
        self._is_stopped = config.is_stopped
        self._readiness = readiness
        self._layout = layout
        self._on_output = on_output
        self._table = host_table()
        self._boot = self._table.boot()
        self._launcher = Launcher(config, layout, self._boot)
        self._reaper = Reaper(config, layout, self._boot)
        self._setups = SetupMemory(layout)
        self.buckets = Buckets(config, layout)
        self.notice = Notice(layout)
        self.sessions = SessionFolders(layout)

    async def prepare(self, stop: asyncio.Event) -> str | None:
        """Return None once a job can start or `stop` is set, or else why no job can."""
        prepared = asyncio.ensure_future(self._readiness.wait())
        await until_done_or_stopped(prepared, stop)
        return None if prepared.cancel() else prepared.result()

    async def place_buckets(self, job: JobSpec) -> list[str]:
        """Return notes, once the job can use its buckets and the node's. Raises `BucketError`."""
        if not (job.buckets or self.buckets.has_mounts()):
            return []
        return await self.buckets.place(job, is_in_use=any(map(_has_processes, self._folders())))

    def decide_setup(self, setup: Setup) -> SetupDecision:
        return self._setups.decide(setup)

    def caveats(self, step: Step) -> list[str]:
        return self._launcher.caveats(step)

    async def run(
        self, step: Step, stop: asyncio.Event, on_draining: Callable[[], None] = lambda: None
    ) -> Outcome:
        """Start the step unless it has ever been started, and wait for its end.

        Unless it succeeded, its processes are gone by then. The outcome is kept until `forget`.
        Unless it is stopped, what it wrote to buckets is in them.
        """
        folder = self._folder(step.job.id, step.kind)
        run = functools.partial(self._run, step, folder, stop, on_draining)
        if step.is_session:
            return await self.sessions.around(step.job.id, run)
        if step.kind != "run" or not step.job.checkpoint or self._is_stopped:
            return await run()

        def is_running() -> bool:
            record = folder.read_record() or {}
            is_alive = "shell" in record and self._table.look_up(record["shell"][0]) is not None
            return is_alive and "ending" not in record and not stop.is_set()

        self.notice.need(need := f"checkpoint {step.job.id}")
        try:
            has_started = bool(folder.read_record()) or folder.is_supervised()
            return await self.checkpoints.around(step, run, is_running, has_started=has_started)
        finally:
            # After a notice, the broker says when it has the last one.
            self.notice.need(need, self.notice.is_given)

    @functools.cached_property
    def checkpoints(self) -> Keeping:
        from node_runtime.checkpoints.keeping import Keeping

        return Keeping(self._config, self._layout)

    async def _run(
        self, step: Step, folder: StepFolder, stop: asyncio.Event, on_draining: Callable[[], None]
    ) -> Outcome:
        if folder.is_supervised():
            await self._watch(step, folder, stop)
        is_new = not folder.read_record()
        if is_new and step.job.image and (failure := await self._reach_engine(step.job, stop)):
            return Outcome(Verdict.BROKEN, failure)
        if is_new and not stop.is_set():
            if failure := self._start(step, folder):
                return Outcome(Verdict.BROKEN, failure)
            await self._watch(step, folder, stop)
        record = folder.read_record() or {}
        if "ending" in record:
            outcome = self._conclude(step, folder, record)
            if step.job.image and not record["left_background"]:
                outcome = await self._after_container(folder, outcome)
            return await self._drained(outcome, stop, on_draining)
        notes = reasons.survivor_notes(await self._reaper.sweep(folder))
        notes += await self._reaper.remove_container(folder)
        if stop.is_set():
            return Outcome(Verdict.STOPPED, notes=notes)
        cause = Cause.INTERRUPTED if record.get("boot") == self._boot else Cause.REBOOTED
        reason = self._explain_loss(step.kind, record)
        return Outcome(Verdict.BROKEN, reason, notes=notes, cause=cause if record else None)

    async def abandon(self, job_id: int) -> None:
        """End whatever a job has started, when its steps cannot be followed."""
        for kind in typing.get_args(StepKind):
            await self._reaper.end(self._folder(job_id, kind))

    async def end(self, job_id: int, kind: StepKind, *, background: bool) -> list[int]:
        """End a step that runs, or with `background` what it left too. Return the survivors."""
        folder = self._folder(job_id, kind)
        record = folder.read_record()
        is_over = record is None or "ending" in record
        if is_over and not (background and record and record["left_background"]):
            return []
        return await self._reaper.end(folder)

    def trace(self, job_id: int, kind: StepKind) -> tuple[int | None, float]:
        """Return where a step's output begins in its log, and when it was last known to run."""
        folder = self._folder(job_id, kind)
        if not (record := folder.read_record()):
            return None, time.time()
        ended_at = os.stat(folder.record_path).st_mtime if "ending" in record else time.time()
        return record["log_start"], ended_at

    def unforgotten_jobs(self) -> set[int]:
        held = {_job_of(folder) for folder in self._folders() if folder.script.exists()}
        # That is a hook, and no job.
        return held - {0}

    def forget(self, job_id: int) -> None:
        self.sessions.remove(job_id)
        for kind in typing.get_args(StepKind):
            _tidy(self._folder(job_id, kind))

    def forget_all_but(self, job_ids: Container[int]) -> None:
        for folder in self._folders():
            if _job_of(folder) not in job_ids:
                _tidy(folder)

    async def end_everything(self) -> list[int]:
        """End the background processes of every step. Return those that could not be ended."""
        self.notice.let_go()
        folders = self._folders()
        survivors = await self._reaper.end_everything(folders)
        for folder in folders:
            folder.remove()
        return survivors

    async def _reach_engine(self, job: JobSpec, stop: asyncio.Event) -> str | None:
        """Return None once it has answered or `stop` is set, or else why it cannot be used."""
        from node_runtime.containers.steps import reach_engine

        if stop.is_set():
            return None
        reached = asyncio.ensure_future(asyncio.to_thread(reach_engine, self._config, job))
        await until_done_or_stopped(reached, stop)
        try:
            return None if reached.cancel() else reached.result()
        except EnvironmentUnavailable as error:
            return str(error)

    async def _after_container(self, folder: StepFolder, outcome: Outcome) -> Outcome:
        from node_runtime.containers.steps import failure

        if outcome.verdict is Verdict.FAILED and (reason := failure(folder)):
            outcome = Outcome(Verdict.BROKEN, reason)
        notes = await self._reaper.remove_container(folder)
        return dataclasses.replace(outcome, notes=[*outcome.notes, *notes])

    def _start(self, step: Step, folder: StepFolder) -> str | None:
        """Return None, or why it could not be started."""
        if self._is_stopped:
            return f"The node stopped before `{step.kind}` could start."
        try:
            if step.kind == "setup":
                self._setups.clear()
            self._launcher.launch(step, folder, self.buckets.secrets())
        except EnvironmentUnavailable as error:
            return str(error)
        except OSError as error:
            return reasons.failure_reason(f"start `{step.kind}`", error.errno, str(error))
        return None

    async def _watch(self, step: Step, folder: StepFolder, stop: asyncio.Event) -> None:
        over = asyncio.ensure_future(folder.watch(lambda: self._on_output(step.job.id)))
        await until_done_or_stopped(over, stop)
        if not over.done():
            folder.ask_to_stop()
            patience = step.job.cancel_grace_seconds + SUPERVISOR_PATIENCE_SECONDS
            await asyncio.wait([over], timeout=patience)
        if not over.cancel():
            over.result()

    async def _drained(
        self, outcome: Outcome, stop: asyncio.Event, on_draining: Callable[[], None]
    ) -> Outcome:
        if stop.is_set() or not self.buckets.has_mounts():
            return outcome
        on_draining()
        drained = asyncio.ensure_future(self.buckets.drain())
        await until_done_or_stopped(drained, stop)
        has_succeeded = outcome.verdict is Verdict.SUCCEEDED
        if drained.cancel():
            return Outcome(Verdict.STOPPED) if has_succeeded else outcome
        try:
            notes = drained.result()
        except BucketError as error:
            if has_succeeded:
                return Outcome(Verdict.BROKEN, f"{error} {_STILL_TRYING}", notes=outcome.notes)
            notes = [str(error)]
        return dataclasses.replace(outcome, notes=[*outcome.notes, *notes])

    def _conclude(self, step: Step, folder: StepFolder, record: protocol.Record) -> Outcome:
        job, lingers = step.job, record["left_background"]
        outcome = reasons.outcome_of(step.kind, record, log_of(self._layout, step))
        if step.kind == "setup" and job.setup and outcome.verdict is Verdict.SUCCEEDED:
            self._setups.remember(job.setup, folder if lingers else None)
        if not lingers:
            return outcome
        output = self._layout.background_log(job.id, step.kind).relative_to(self._layout.home)
        note = (
            f"`{step.kind}` left processes in the background. They run until the cluster stops, "
            f"and their output goes to ~/{output}."
        )
        return dataclasses.replace(outcome, notes=[note])

    def _explain_loss(self, kind: StepKind, record: protocol.Record) -> str:
        if not record:
            return (
                f"The supervisor of `{kind}` died as it started. "
                f"See {self._layout.agent / 'agent.log'} on the node."
            )
        return reasons.loss_reason(kind, rebooted=record["boot"] != self._boot)

    def _folder(self, job_id: int, kind: str) -> StepFolder:
        return StepFolder(self._layout.steps / f"{job_id}-{kind}")

    def _folders(self) -> list[StepFolder]:
        return [StepFolder(path) for path in self._layout.steps.glob("[0-9]*-*")]


def _job_of(folder: StepFolder) -> int:
    return int(folder.path.name.partition("-")[0])


def _has_processes(folder: StepFolder) -> bool:
    return folder.is_supervised() and (folder.read_record() or {}).get("left_background", True)


def _tidy(folder: StepFolder) -> None:
    # A supervisor that looks after background processes must stay within reach.
    if (folder.read_record() or {}).get("left_background") and folder.is_supervised():
        folder.script.unlink(missing_ok=True)
    else:
        folder.remove()
