"""The way in for managed jobs: check every stage, then record it all in one transaction."""

from __future__ import annotations

import dataclasses
import socket
import uuid
from collections.abc import Callable, Sequence

from sqlalchemy.orm import Session

from sky_jupyter.broker import launching
from sky_jupyter.broker.bill import budgets
from sky_jupyter.broker.managed import (
    admission_cells,
    admission_inputs,
    admission_plan,
    admission_policy,
    admission_reading,
    admission_rows,
)
from sky_jupyter.broker.managed.blueprint import Blueprint
from sky_jupyter.broker.managed.pools import admitting
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.policy import ruling
from sky_jupyter.broker.review import Review
from sky_jupyter.broker.storage import providing, staging
from sky_jupyter.broker.storage.registry import Buckets
from sky_jupyter.managed_submission import ManagedAdmitted, ManagedSubmission
from sky_jupyter.plan_records import Plan
from sky_jupyter.records import Notice
from sky_jupyter.state.managed_models import MANAGED_JOB, ManagedJob
from sky_jupyter.state.managed_queries import batch_of, describe_managed_jobs


class ManagedAdmission:
    def __init__(self, parts: Parts, wake: Callable[[str], None]) -> None:
        self._parts = parts
        self._buckets = Buckets(parts)
        self._wake = wake

    async def admit(
        self, owner: str, submitted: ManagedSubmission, review: Review | None = None
    ) -> ManagedAdmitted:
        """Raise, having spent nothing, or return jobs that no crash can lose."""
        parts, review = self._parts, review or Review()
        blueprint = admission_reading.read(parts, owner, submitted)
        admission_inputs.check_wiring(blueprint)
        first = blueprint.requests[0].submission
        key = admission_cells.cell_key(parts.vault, blueprint) if first.cell else None
        # A repeated request, or a cell run twice at once, must find what the other recorded.
        async with parts.lock("managed-admission", owner, key or first.token):
            if not review.is_dry_run and (earlier := self._earlier(blueprint, key)):
                return earlier
            blueprint, changes = await admission_policy.as_ruled(parts, blueprint)
            with ruling.explaining(changes):
                return await self._admit(blueprint, key, changes, review)

    async def _admit(
        self, blueprint: Blueprint, key: str | None, changes: list[str], review: Review
    ) -> ManagedAdmitted:
        parts = self._parts
        plan, notes = await self._check(blueprint, review)
        plan = dataclasses.replace(plan, notes=[*changes, *plan.notes])
        if review.is_dry_run:
            return ManagedAdmitted(plan=dataclasses.replace(plan, notes=plan.notes + notes))
        if review.is_wanted and plan.most_hourly_usd and review.approved != plan.key:
            return ManagedAdmitted(plan=plan)
        if missing := await self._take_uploads(blueprint):
            return ManagedAdmitted(missing_trees=missing)
        ids = [uuid.uuid4().hex for _ in range(blueprint.submitted.num_jobs)]
        holders = dict.fromkeys(ids, MANAGED_JOB)
        parts.database.make_room()
        async with providing.provided_to_all(self._buckets, blueprint.requests, holders) as more:
            notes = [*changes, *admission_plan.unshown_notes(plan, review), *notes, *more]
            return self._record(blueprint, plan, ids, key, list(dict.fromkeys(notes)))

    def _earlier(self, blueprint: Blueprint, key: str | None) -> ManagedAdmitted | None:
        """The jobs that this very submission made, or that its cell should attach to."""
        owner, first = blueprint.requests[0].owner, blueprint.requests[0].submission
        with self._parts.database.read() as session:
            if jobs := batch_of(session, owner, first.token):
                return ManagedAdmitted(describe_managed_jobs(session, jobs))
            may_attach = first.cell and not first.cell.rerun
            if (
                key
                and may_attach
                and (found := admission_cells.jobs_to_attach(session, owner, key))
            ):
                return ManagedAdmitted(describe_managed_jobs(session, found[0]), notices=[found[1]])
        return None

    async def _check(self, blueprint: Blueprint, review: Review) -> tuple[Plan, list[str]]:
        if (pool := blueprint.submitted.pool) is not None:
            with self._parts.database.read() as session:
                _, notes = admitting.check_job(self._parts, session, blueprint)
            plan = Plan([], notes=[f"It runs on the workers of pool {pool!r}."])
            return plan, [*notes, _who_recovers(blueprint)]
        plan, warnings = await admission_plan.make_plan(self._parts, blueprint, review)
        providers = [step.choice.provider for step in plan.steps]
        with self._parts.database.read() as session:
            self._require_budget(session, blueprint, plan)
        notes = await admission_inputs.check_buckets(
            self._buckets, blueprint, providers, is_dry_run=review.is_dry_run
        )
        return plan, list(dict.fromkeys([*notes, _who_recovers(blueprint), *warnings]))

    def _require_budget(self, session: Session, blueprint: Blueprint, plan: Plan) -> None:
        first, price = blueprint.requests[0], admission_plan.needed_hourly_usd(blueprint, plan)
        budgets.require_room_for(
            self._parts, session, first.owner, first.submission.notebook, price
        )

    async def _take_uploads(self, blueprint: Blueprint) -> list[str]:
        """Return the trees that are still to be sent. With none, stage those that are here."""
        missing = []
        for request in blueprint.requests:
            missing += await launching.missing_trees(self._parts, request)
        for request in () if missing else blueprint.requests:
            await staging.stage(self._parts, request, "jobs.bucket")
        return list(dict.fromkeys(missing))

    def _record(
        self,
        blueprint: Blueprint,
        plan: Plan,
        ids: Sequence[str],
        key: str | None,
        notes: list[str],
    ) -> ManagedAdmitted:
        parts, has_pool = self._parts, blueprint.submitted.pool is not None
        with parts.database.write() as session:
            # Either may have changed while the files were sent.
            self._require_budget(session, blueprint, plan)
            pool_id = admitting.check_job(parts, session, blueprint)[0] if has_pool else None
            jobs = admission_rows.add_jobs(
                parts, session, blueprint, ids, pool_id=pool_id, notes=notes
            )
            notices = self._link_to_cell(session, blueprint, jobs, key)
            admitted = ManagedAdmitted(describe_managed_jobs(session, jobs), notices=notices)
        for each in (*(old for job in jobs for old in job.replaces), *ids):
            self._wake(each)
        return admitted

    def _link_to_cell(
        self, session: Session, blueprint: Blueprint, jobs: Sequence[ManagedJob], key: str | None
    ) -> list[Notice]:
        cell = blueprint.requests[0].submission.cell
        if cell is None or key is None:
            return []
        place = admission_cells.cell_place(self._parts.vault, blueprint, cell)
        earlier = admission_cells.predecessors(session, jobs[0].owner, key, place)
        for job in jobs:
            job.cell_key, job.cell_place = key, place
        if cell.replace:
            return admission_cells.replace(earlier, jobs)
        return admission_cells.still_active(earlier)


def _who_recovers(blueprint: Blueprint) -> str:
    paused = ["recovery"]
    paused += ["checkpointing"] if blueprint.submitted.checkpoint else []
    paused += ["the next stage"] if any(it.after for it in blueprint.submitted.stages) else []
    what = f"{', '.join(paused[:-1])} and {paused[-1]} pause" if paused[1:] else "recovery pauses"
    return (
        f"The broker on {socket.gethostname()} does the recovering. While that machine sleeps, "
        f"or its broker is off, {what} until it is back."
    )
