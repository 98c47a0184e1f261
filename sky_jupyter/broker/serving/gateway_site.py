"""Where a service's gateway goes, and on which port."""

from __future__ import annotations

import contextlib
import dataclasses
import random
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from sky_jupyter.broker import launching, placement
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.placement import Choice
from sky_jupyter.errors import ResourcesUnavailable, SkyError, UsageError
from sky_jupyter.providers import Capability, Offer
from sky_jupyter.records import Notice
from sky_jupyter.service_records import GatewayOptions
from sky_jupyter.spec import Resources, Task
from sky_jupyter.spec.infra import ALIASES
from sky_jupyter.state.describing import describe_offer
from sky_jupyter.state.models import Cluster
from sky_jupyter.state.queries import live_cluster
from sky_jupyter.state.service_models import SERVICE, Service

_DEFAULT_PORTS = range(30001, 30201)
_OTHER_PORT = "Choose another with --listen :PORT, or leave the port out to get a free one."


async def choose_gateway(
    parts: Parts, request: Request, options: GatewayOptions, service_id: str = ""
) -> Choice:
    """The choice's one port is the one to listen on."""
    with parts.database.read() as session:
        live = select(Service).where(Service.live_name.is_not(None), Service.id != service_id)
        services = [
            (each, session.get_one(Cluster, each.gateway_id)) for each in session.scalars(live)
        ]
    options = await _beside_private_replicas(parts, request, options)
    anywhere = await _choose(parts, request, options, None)
    # Theirs may not be made yet, or be stopped, so the host's ledger does not vouch for them.
    promised = {
        service.port: service.name
        for service, gateway in services
        if parts.providers.is_embedded(gateway.provider)
        and gateway.provider == anywhere.offer.provider
    }
    if options.port in promised:
        raise ResourcesUnavailable(
            f"Port {options.port} belongs to service {promised[options.port]!r}.", fix=_OTHER_PORT
        )
    pending = [service.port for service, gateway in services if not gateway.provisioned]
    avoided = {*promised, *pending}
    free = [port for port in _DEFAULT_PORTS if port not in avoided]
    if service_id or parts.providers.is_embedded(anywhere.offer.provider):
        # Other brokers choose on this machine too, and all would find the same port free.
        random.SystemRandom().shuffle(free)
    return await _with_port(parts, request, options, [options.port] if options.port else free)


async def _beside_private_replicas(
    parts: Parts, request: Request, options: GatewayOptions
) -> GatewayOptions:
    """With no place named, or only their provider, it goes where it can reach the replicas."""
    providers = parts.providers
    enabled = providers.accounts(request.owner)
    private = [name for name in enabled if providers.can(name, Capability.PRIVATE_NETWORK)]
    named = ALIASES.get((options.infra or "").lower(), options.infra)
    if named is None and parts.is_shared:
        # The broker's own host takes no gateway then.
        private = list(enabled)
    elif named is None:
        # The default gateway is let in to these, and costs nothing.
        private = [name for name in private if not providers.can(name, Capability.FIREWALL)]
    if not private or named not in (None, *private):
        return options
    replica = request.owner, request.task, request.caller, request.config.allowed_clouds
    # Replicas that fit nowhere are refused later, in their own words.
    with contextlib.suppress(SkyError):
        offers = [it.offer for it in await placement.choose(parts, *replica, with_ports=False)]
        # Such a provider takes no replica either.
        offer = min(offers, key=lambda it: providers.can(it.provider, Capability.PORTS_AT_LAUNCH))
        if offer.provider in private and named in (None, offer.provider):
            infra = "/".join(filter(None, (offer.provider, offer.region)))
            return dataclasses.replace(options, infra=infra)
    return options


def notices(parts: Parts, options: GatewayOptions, offer: Offer) -> list[Notice]:
    if options.infra or parts.providers.is_embedded(offer.provider):
        return []
    place = f"{offer.provider}/{offer.region} ({describe_offer(vars(offer))})"
    if parts.is_shared:
        return [Notice(f"A shared broker's host takes no gateway, so it goes on {place}.")]
    return [Notice(f"The replicas' network is private, so the gateway goes beside them: {place}.")]


async def _with_port(
    parts: Parts, request: Request, options: GatewayOptions, ports: Sequence[int]
) -> Choice:
    cause = f"Ports {_DEFAULT_PORTS[0]} to {_DEFAULT_PORTS[-1]} are taken."
    for port in ports:
        try:
            return await _choose(parts, request, options, port)
        except SkyError as refusal:
            cause = refusal.message
            if str(port) not in cause:
                raise
    raise ResourcesUnavailable(f"The gateway cannot listen. {cause}", fix=_OTHER_PORT)


async def _choose(
    parts: Parts, request: Request, options: GatewayOptions, port: int | None
) -> Choice:
    providers = parts.providers
    here = next((name for name in providers.names if providers.is_embedded(name)), None)
    try:
        wanted = Resources(infra=options.infra or here, ports=port)
        name = wanted.cloud or ""
        if name in providers.names and providers.can(name, Capability.PORTS_AT_LAUNCH):
            raise UsageError(
                "It maps each port to another, and opens them only at launch.",
                fix="Name another place with --gateway.",
            )
        if name in providers.names and providers.can(name, Capability.PRIVATE_NETWORK):
            wanted = wanted.copy(cpus="0.5+", memory="1+")
        task = Task(resources=wanted)
        # The default is no choice of the user's, for allowed_clouds to rule out.
        allowed = request.config.allowed_clouds if options.infra else None
        caller = request.caller
        return (await placement.choose(parts, request.owner, task, caller, allowed))[0]
    except SkyError as refusal:
        if port:
            raise
        message = (
            f"The gateway cannot go on {options.infra or here or 'any provider'}. {refusal.message}"
        )
        fix = refusal.fix.replace("--infra", "--gateway") if isinstance(refusal.fix, str) else None
        raise type(refusal)(message, fix=fix or refusal.fix) from refusal


def add_gateway(
    parts: Parts, session: Session, service: Service, choice: Choice, request: Request
) -> Cluster:
    """Record a cluster to be the service's gateway."""
    parent = launching.Parent(SERVICE, service.id, service.name)
    name = cluster_name(session, service, "gateway")
    offer = choice.offer
    if service.gateway_machine:
        offer = dataclasses.replace(offer, only_on=[service.gateway_machine])
    choice = dataclasses.replace(choice, offer=offer)
    cluster = launching.new_cluster(
        parts, service.owner, name, choice, notebook=service.notebook, parent=parent
    )
    launching.want_up(cluster, request.config, parts.now())
    session.add(cluster)
    session.flush()
    service.gateway_id, service.port = cluster.id, cluster.ports[0]
    return cluster


def cluster_name(session: Session, service: Service, part: str) -> str:
    """A user's own cluster may have the plain name already."""
    plain = f"{service.name}-{part}"
    is_taken = live_cluster(session, service.owner, plain) is not None
    return f"{service.name}-{service.id[:6]}-{part}" if is_taken else plain
