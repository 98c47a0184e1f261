"""The routes for managed jobs. Their logs have routes of their own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from sky_jupyter.broker.review import Review
from sky_jupyter.errors import UsageError
from sky_jupyter.managed_records import ManagedJobStatus
from sky_jupyter.managed_submission import ManagedSubmission
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler, is_whole_number
from sky_jupyter.state.managed_queries import Selection, find_managed_job

_DEFAULT_LIMIT = 50


@dataclass(frozen=True)
class RecoverBody:
    force: bool = False


@dataclass(frozen=True)
class CancelBody:
    ids: list[int] = field(default_factory=list)
    name: str | None = None
    all: bool = False
    pool: str | None = None
    # A name, or a number.
    stage: Any = None
    force: bool = False


class ManagedJobs(BrokerHandler):
    def get(self) -> None:
        limit = self.number("limit")
        selection = Selection(
            statuses=[_status(each) for each in self.get_query_arguments("status")],
            only_active=self.flag("active", False),
            name=self.get_query_argument("name", None),
            pool=self.get_query_argument("pool", None),
            since=self.since(),
            numbers=[_number(each) for each in self.get_query_arguments("id")],
            limit=_DEFAULT_LIMIT if limit is None else limit or None,
            after=self.page.after,
        )
        found = self.listed(lambda owner: self.broker.listings.managed_jobs(owner, selection))
        self.answer(found[: selection.limit])

    async def post(self) -> None:
        admit, review = self.broker.managed.admission.admit, self.review()
        self.answer(await admit(self.owner, self.body(ManagedSubmission), review))


class ManagedPlan(BrokerHandler):
    takes_dry_run = True

    async def post(self) -> None:
        admit, submitted = self.broker.managed.admission.admit, self.body(ManagedSubmission)
        self.answer((await admit(self.owner, submitted, Review(is_dry_run=True))).plan)


class ManagedCancel(BrokerHandler):
    def post(self) -> None:
        body = self.body(CancelBody)
        asked = vars(replace(body, stage=None if body.stage is None else str(body.stage)))
        self.answer(self.broker.managed.control.cancel(self.owner, **asked))


class OneManagedJob(BrokerHandler):
    def get(self, key: str) -> None:
        self.answer(self.broker.listings.managed_job(self.owner, key))


class ManagedRecover(BrokerHandler):
    def post(self, key: str) -> None:
        number, body = self.broker.listings.managed_job(self.owner, key).id, self.body(RecoverBody)
        self.answer(self.broker.managed.control.recover(self.owner, number, force=body.force))


class ManagedSeen(BrokerHandler):
    def post(self, key: str) -> None:
        with self.broker.parts.database.write() as session:
            job = find_managed_job(session, self.owner, key)
            job.end_seen = job.ended_at is not None
        self.answer({})


def _status(text: str) -> ManagedJobStatus:
    try:
        return ManagedJobStatus(text.upper())
    except ValueError:
        known = ", ".join(ManagedJobStatus)
        raise UsageError(f"There is no status {text!r}.", fix=f"Use one of: {known}.") from None


def _number(text: str) -> int:
    if not is_whole_number(text):
        raise UsageError(f"id must be a managed job's number, not {text!r}.")
    return int(text)


JOB = "/managed/([0-9a-f]{32}|[0-9]{1,18})"

ROUTES: Routes = [
    ("/managed", ManagedJobs),
    ("/managed/cancel", ManagedCancel),
    (JOB, OneManagedJob),
    (f"{JOB}/recover", ManagedRecover),
    (f"{JOB}/seen", ManagedSeen),
    ("/plans/managed", ManagedPlan),
]
