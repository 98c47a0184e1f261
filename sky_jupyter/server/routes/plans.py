"""The routes that say where tasks would run. They record nothing."""

from __future__ import annotations

from sky_jupyter.broker.planning import offers_for_tasks
from sky_jupyter.broker.review import Review
from sky_jupyter.plan_records import OffersRequest
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler
from sky_jupyter.service_records import ServiceSubmission
from sky_jupyter.submission import Submission


class LaunchPlan(BrokerHandler):
    takes_dry_run = True

    async def post(self) -> None:
        admit = self.broker.admission.admit
        self.answer((await admit(self.owner, self.body(Submission), Review(is_dry_run=True))).plan)


class ServicePlan(BrokerHandler):
    takes_dry_run = True

    async def post(self) -> None:
        plan = self.broker.services.admission.plan
        self.answer(await plan(self.owner, self.body(ServiceSubmission)))


class PlanOffers(BrokerHandler):
    takes_dry_run = True

    async def post(self) -> None:
        self.answer(await offers_for_tasks(self.broker.parts, self.owner, self.body(OffersRequest)))


ROUTES: Routes = [
    ("/plans/launch", LaunchPlan),
    ("/plans/service", ServicePlan),
    ("/plans/offers", PlanOffers),
]
