"""The way in for `serve up`, `update` and `rollback`: check everything, then record it at once."""

from __future__ import annotations

import asyncio
import dataclasses
import uuid
from collections.abc import Callable, Sequence

from sqlalchemy import select

from node_runtime.wire import from_json, to_json
from sky_jupyter.broker import launching
from sky_jupyter.broker.bill import budgets
from sky_jupyter.broker.placement import Choice, as_refusal
from sky_jupyter.broker.policy import ruling, standing
from sky_jupyter.broker.serving import (
    certificates,
    dry_run,
    gateway_address,
    gateway_options,
    gateway_site,
    versions,
)
from sky_jupyter.broker.serving.blueprint import Blueprint
from sky_jupyter.broker.serving.reach import Vantage, knock_from_here
from sky_jupyter.broker.serving.scene import Stage
from sky_jupyter.broker.serving.siting import Places, Siting
from sky_jupyter.broker.serving.teardown import after_deletion, require_wanted
from sky_jupyter.broker.serving.trust import check_acme_settings, new_trust
from sky_jupyter.broker.storage import providing, staging
from sky_jupyter.broker.storage.registry import Buckets
from sky_jupyter.errors import Run, UsageError
from sky_jupyter.plan_records import Plan
from sky_jupyter.policy import RequestName
from sky_jupyter.providers import Capability, Offer, ProviderError
from sky_jupyter.records import Notice
from sky_jupyter.service_records import (
    ServiceAdmitted,
    ServiceStatus,
    ServiceSubmission,
    VersionStatus,
)
from sky_jupyter.spec import Task, check_cluster_name
from sky_jupyter.state import service_queries as queries
from sky_jupyter.state.models import Target
from sky_jupyter.state.service_models import SERVICE, Service, Version

# Leaves room for what the names of its clusters add.
_MAX_NAME_LENGTH = 48


class ServiceAdmission:
    def __init__(self, stage: Stage, wake: Callable[[str], None]) -> None:
        self._stage, self._parts, self._wake = stage, stage.parts, wake
        self._buckets = Buckets(stage.parts)
        # Two new services must not both find the same port free.
        self._founding = asyncio.Lock()

    async def admit(self, owner: str, given: ServiceSubmission) -> ServiceAdmitted:
        """Raise, leaving nothing behind, or return a version that no crash can lose."""
        submission = given.submission
        blueprint = self._read(owner, given)
        async with self._parts.lock("service", owner, submission.cluster):
            if earlier := self._earlier(owner, submission.token):
                return earlier
            service = await self._find(owner, given)
            blueprint, changes = await self._as_ruled(given, blueprint, is_update=bool(service))
            with ruling.explaining(changes):
                admitted = await self._admit(service, given, blueprint)
        return dataclasses.replace(admitted, notices=[*map(Notice, changes), *admitted.notices])

    async def _admit(
        self, service: Service | None, given: ServiceSubmission, blueprint: Blueprint
    ) -> ServiceAdmitted:
        try:
            if service:
                return await self._update(service, given, blueprint)
            async with self._founding:
                return await self._found(given, blueprint)
        except ProviderError as error:
            raise as_refusal(error) from error

    async def _as_ruled(
        self, given: ServiceSubmission, sent: Blueprint, *, is_update: bool
    ) -> tuple[Blueprint, Sequence[str]]:
        owner, submission = sent.request.owner, given.submission
        name = RequestName.SERVE_UPDATE if is_update else RequestName.SERVE_UP
        ruled = await ruling.rule(self._parts, owner, name, submission, copies=sent.most_replicas)
        if not ruled.notes:
            return sent, ()
        with ruling.explaining(ruled.notes):
            changed = dataclasses.replace(given, submission=ruled.submission)
            return self._read(owner, changed), ruled.notes

    async def plan(self, owner: str, given: ServiceSubmission) -> Plan:
        """Say where a new service's gateway and first replica would go. Records nothing."""
        blueprint = self._read(owner, given)
        if given.submission.verb != "up" or await self._find(owner, given):
            raise UsageError("A dry run is of a new service.", fix="Choose another name with -n.")
        blueprint, changes = await self._as_ruled(given, blueprint, is_update=False)
        with ruling.explaining(changes):
            plan = await self._plan(given, blueprint)
        return dataclasses.replace(plan, notes=[*changes, *plan.notes])

    async def _plan(self, given: ServiceSubmission, blueprint: Blueprint) -> Plan:
        try:
            gateway = await self._choose_gateway(given, blueprint)
            siting = self._siting(gateway.offer, blueprint)
            await siting.check_fit(())
            replica = await siting.choose(blueprint.is_spot, Places())
            provider = replica.offer.provider
            await providing.check(self._buckets, blueprint.request, provider, is_dry_run=True)
        except ProviderError as error:
            raise as_refusal(error) from error
        return dry_run.describe_plan(blueprint, gateway.offer, replica.offer)

    async def approve_rollback(self, owner: str, name: str, token: str, number: int | None) -> None:
        """The policy may refuse it. Its changes would be made twice, so they are not taken."""
        if not ruling.is_set(self._parts) or self._earlier(owner, token):
            return
        with self._parts.database.read() as session:
            service_id = queries.named_service(session, owner, name).id
        with self._stage.read(service_id) as scene:
            old = scene.blueprint(versions.to_bring_back(scene, number))
        submission, copies = old.request.submission, old.most_replicas
        await ruling.rule(self._parts, owner, RequestName.SERVE_UPDATE, submission, copies=copies)

    def roll_back(
        self, owner: str, name: str, token: str, number: int | None, mode: str | None
    ) -> ServiceAdmitted:
        versions.check_mode(mode or "rolling")
        if earlier := self._earlier(owner, token):
            return earlier
        with self._parts.database.read() as session:
            service_id = queries.named_service(session, owner, name).id
        self._parts.database.make_room()
        with self._stage.write(service_id) as scene:
            require_wanted(scene.service)
            old = versions.to_bring_back(scene, number)
            version, _ = versions.add_version(
                scene, scene.blueprint(old), token, mode or "rolling", rollback_of=old.number
            )
        notice = Notice(f"Version {version.number} brings back version {old.number}.")
        return self._admitted(version, [notice])

    def _read(self, owner: str, given: ServiceSubmission) -> Blueprint:
        submission = given.submission
        if submission.verb not in ("up", "update"):
            raise UsageError(f"The verb is {submission.verb!r}, not 'up' or 'update'.")
        if submission.retry_until_up:
            raise UsageError("A service always tries again, so it does not take retry_until_up.")
        if submission.autostop or submission.no_setup:
            raise UsageError("A service takes neither autostop nor no_setup.")
        _check_name(submission.cluster)
        versions.check_mode(given.mode)
        gateway_options.check(given.gateway)
        launch = dataclasses.replace(submission, verb="launch")
        task = Task.from_yaml_config(submission.task)
        blueprint = Blueprint.of(launching.read_request(self._parts, owner, launch, task))
        if (blueprint.service.tls_keyfile is None) != (given.certificate is None):
            raise UsageError("The certificate that was sent does not match the task's service.tls.")
        return blueprint

    def _earlier(self, owner: str, token: str) -> ServiceAdmitted | None:
        with self._parts.database.read() as session:
            same = select(Version).where(Version.owner == owner, Version.token == token)
            version = session.scalar(same)
        return self._admitted(version, []) if version else None

    async def _find(self, owner: str, given: ServiceSubmission) -> Service | None:
        submission, name = given.submission, given.submission.cluster
        with self._parts.database.read() as session:
            if submission.verb == "update":
                return queries.named_service(session, owner, name)
            service = queries.live_service(session, owner, name)
        if service and service.target is Target.DOWN:
            return await after_deletion(self._parts.database, service)
        if service and submission.cell is None:
            raise UsageError(
                f"There is already a service {name!r}.", fix=Run("serve", "update", name)
            )
        return service

    async def _found(self, given: ServiceSubmission, blueprint: Blueprint) -> ServiceAdmitted:
        parts, request, options = self._parts, blueprint.request, given.gateway
        name, own = request.submission.cluster, given.certificate
        trust = new_trust(name, options, own.pem if own else None, parts.now())
        if trust.tls == "acme":
            check_acme_settings(request.config)
        choice = await self._choose_gateway(given, blueprint)
        is_here = parts.providers.is_embedded(choice.offer.provider)
        host = gateway_address.listen_host(options, is_here=is_here)
        notes = await self._check_replicas(choice.offer, blueprint, ())
        if missing := await launching.missing_trees(parts, request):
            return ServiceAdmitted(missing_trees=missing)
        await staging.stage(parts, request, "serve.bucket")
        service = Service(
            id=uuid.uuid4().hex,
            owner=request.owner,
            notebook=request.submission.notebook,
            name=name,
            live_name=name,
            target=Target.UP,
            status=ServiceStatus.CONTROLLER_INIT,
            reason="Its gateway is being made.",
            options=to_json(options),
            host=host,
            audience=gateway_address.audience(options, host, is_here=is_here),
            tls=trust.tls,
            tls_keyfile=own and own.keyfile,
            tls_certfile=own and own.certfile,
            created_at=parts.now(),
        )
        parts.database.make_room()
        async with providing.provided(self._buckets, request, SERVICE, service.id) as more:
            with self._stage.write(service.id) as scene:
                price = choice.offer.hourly_usd
                budgets.require_room_for(
                    parts, scene.session, service.owner, service.notebook, price
                )
                gateway = gateway_site.add_gateway(parts, scene.session, service, choice, request)
                scene.session.add(service)
                scene.session.flush()
                scene.to_wake.append(gateway.id)
                scene.set_trust(trust)
                version, _ = versions.add_version(
                    scene, blueprint, request.submission.token, given.mode
                )
                service.target_replicas = blueprint.least_replicas
        notices = gateway_site.notices(parts, options, choice.offer)
        return self._admitted(version, [*notices, *map(Notice, notes + more)])

    async def _update(
        self, service: Service, given: ServiceSubmission, blueprint: Blueprint
    ) -> ServiceAdmitted:
        parts, cell = self._parts, given.submission.cell
        require_wanted(service)
        rerun = given.rerun or bool(cell and cell.rerun)
        with self._stage.read(service.id) as scene:
            gateway, newest = from_json(Offer, scene.gateway.offer), scene.newest
            gateway_options.require_same(service, gateway, given.gateway)
            if given.submission.verb == "up":
                is_here = parts.providers.is_embedded(gateway.provider)
                gateway_options.require_none_dropped(service, given.gateway, is_here=is_here)
            certificates.with_submitted(scene, given.certificate)
            own_clusters = [scene.cluster(each).name for each in scene.replicas]
        is_same = newest.key == parts.vault.digest(blueprint.identity(with_settings=True))
        if cell and is_same and not rerun and newest.status is not VersionStatus.FAILED:
            with self._stage.write(service.id) as scene:
                certificates.take_own(scene, given.certificate)
            attached = f"Attached to version {newest.number}, which is the same as this cell."
            return self._admitted(newest, [Notice(f"{attached} To relaunch it, add --rerun.")])
        notes = await self._check_replicas(gateway, blueprint, own_clusters)
        if missing := await launching.missing_trees(parts, blueprint.request):
            return ServiceAdmitted(missing_trees=missing)
        await staging.stage(parts, blueprint.request, "serve.bucket")
        parts.database.make_room()
        async with providing.provided(
            self._buckets, blueprint.request, SERVICE, service.id
        ) as more:
            with self._stage.write(service.id) as scene:
                require_wanted(scene.service)
                certificates.take_own(scene, given.certificate)
                token = given.submission.token
                version, kept = versions.add_version(
                    scene, blueprint, token, given.mode, relaunch=rerun
                )
        notices = [*_update_notices(newest, is_same, kept), *map(Notice, notes + more)]
        if service.tls == "own" and given.certificate is None:
            notices.append(
                Notice("The task has no service.tls, so the certificate stays as it is.")
            )
        return self._admitted(version, notices)

    async def _choose_gateway(self, given: ServiceSubmission, blueprint: Blueprint) -> Choice:
        parts, options = self._parts, given.gateway
        choice = await gateway_site.choose_gateway(parts, blueprint.request, options)
        if parts.providers.can(choice.offer.provider, Capability.FIREWALL):
            is_acme = bool(options.domain) and given.certificate is None
            gateway_options.check_behind_firewall(options, choice.offer, is_acme=is_acme)
        return await standing.approve_gateway(parts, blueprint.request, choice)

    async def _check_replicas(
        self, gateway: Offer, blueprint: Blueprint, own_clusters: Sequence[str]
    ) -> list[str]:
        provider = await self._siting(gateway, blueprint).check_fit(own_clusters)
        return await providing.check(self._buckets, blueprint.request, provider or gateway.provider)

    def _siting(self, gateway: Offer, blueprint: Blueprint) -> Siting:
        providers = self._parts.providers
        knock = knock_from_here if providers.is_embedded(gateway.provider) else None
        return Siting(self._parts, Vantage(providers, gateway, knock), blueprint)

    def _admitted(self, version: Version, notices: list[Notice]) -> ServiceAdmitted:
        self._wake(version.service_id)
        with self._stage.read(version.service_id) as scene:
            info = queries.describe_service(scene.session, scene.service)
        return ServiceAdmitted(info, version.number, notices=notices)


def _check_name(name: str) -> None:
    if len(name) > _MAX_NAME_LENGTH:
        raise UsageError(
            f"The service name {name[:20] + '...'!r} has {len(name)} characters.",
            fix=f"Use at most {_MAX_NAME_LENGTH}.",
        )
    try:
        check_cluster_name(name)
    except UsageError as error:
        raise UsageError(f"{name!r} is not a valid service name.", fix=error.fix) from None


def _update_notices(before: Version, is_same: bool, kept: int) -> list[Notice]:
    if is_same and before.status is VersionStatus.FAILED:
        return [Notice(f"Version {before.number} failed, so it is tried again as a new version.")]
    if kept and is_same:
        kept_note = f"Nothing differs from version {before.number}, so the replicas are kept."
        return [Notice(f"{kept_note} For new ones, add --rerun, or in Python rerun=True.")]
    if kept:
        return [Notice("Only settings differ, so the replicas are kept if they pass its probe.")]
    return []
