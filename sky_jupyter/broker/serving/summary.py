"""A service's status, reason and warnings, and its newest version's, from all the rest."""

from __future__ import annotations

import ipaddress
import time
from collections.abc import Iterator

from node_runtime.serve.messages import Role
from sky_jupyter.broker.serving import health, scaling
from sky_jupyter.broker.serving.scene import Scene
from sky_jupyter.service_records import ReplicaStatus, ServiceStatus, VersionStatus

_EXPIRY_WARNING_SECONDS = 14 * 24 * 3600
_ON_THEIR_WAY = (ReplicaStatus.PROVISIONING, ReplicaStatus.STARTING, ReplicaStatus.NOT_READY)


def set_status(scene: Scene, status: ServiceStatus, reason: str | None) -> None:
    service = scene.service
    if (status, reason) != (service.status, service.reason):
        service.status, service.reason = status, reason
        scene.note(f"The service is {status}. {reason or ''}")


def summarise(scene: Scene, waits_for: str | None, *, is_settled: bool) -> None:
    """`is_settled` says that the gateway serves by the newest version, with its certificate."""
    newest, moves = scene.newest, scaling.plan(scene)
    if moves and moves.held_back and not waits_for:
        waits_for = _held_back(scene)
    if newest.status is VersionStatus.DEPLOYING:
        newest.reason = waits_for
    is_in_place = is_settled and moves and moves.is_complete and not _any_standby(scene)
    if is_in_place and scene.goal is newest and newest.status is not VersionStatus.DEPLOYED:
        newest.status, newest.reason, newest.was_ready = VersionStatus.DEPLOYED, None, True
        scene.note(f"Version {newest.number} is DEPLOYED.")
    if newest.status is VersionStatus.FAILED:
        waits_for = f"Version {newest.number} failed. {newest.reason} {waits_for or ''}".strip()
    status = _status(scene, is_settled)
    if status is ServiceStatus.NO_REPLICA and not waits_for and not scene.service.target_replicas:
        can_grow = scene.goal and scene.blueprint(scene.goal).scaling.max_replicas
        waits_for = "It is scaled to zero. A request starts a replica." if can_grow else None
    set_status(scene, status, waits_for)


def set_warnings(scene: Scene, *others: str | None) -> None:
    warnings = [*_exposures(scene), *_expiry(scene), *_moved(scene), *filter(None, others)]
    for warning in warnings:
        if warning not in scene.service.warnings:
            scene.note(f"Warning: {warning}")
    scene.service.warnings = warnings


def _status(scene: Scene, is_settled: bool) -> ServiceStatus:
    serving = (each for each in scene.replicas if each.role == Role.ACTIVE)
    if any(each.status is ReplicaStatus.READY for each in serving):
        return ServiceStatus.READY
    if scene.goal is None:
        return ServiceStatus.FAILED
    is_coming = any(each.status in _ON_THEIR_WAY for each in scene.replicas)
    if is_coming or (scene.newest.status is VersionStatus.DEPLOYING and not is_settled):
        return ServiceStatus.REPLICA_INIT
    return ServiceStatus.NO_REPLICA


def _any_standby(scene: Scene) -> bool:
    return any(each.role == Role.STANDBY for each in scene.replicas)


def _held_back(scene: Scene) -> str | None:
    """Waiting for a drain is the ordinary course. Waiting for a deletion that fails is not."""
    for replica in scene.replicas:
        if replica.ended_at is not None and scene.cluster(replica).failing_since is not None:
            return (
                f"A new replica waits for replica {replica.number} to be deleted, which fails. "
                f"`{health.purge_command(scene, replica)}` forgets it."
            )
    return None


def _exposures(scene: Scene) -> Iterator[str]:
    exposed = [each for each in scene.replicas if each.exposed_on and each.ended_at is None]
    if exposed:
        numbers = ", ".join(str(each.number) for each in exposed)
        subject = (
            f"Replica {numbers} listens" if len(exposed) == 1 else f"Replicas {numbers} listen"
        )
        yield (
            f"{subject} on {exposed[0].exposed_on}, so whoever reaches that machine can go round "
            "the gateway, its token and its TLS. Listen on 127.0.0.1 instead."
        )


def _moved(scene: Scene) -> Iterator[str]:
    service, gateway = scene.service, scene.gateway
    is_here = scene.parts.providers.is_embedded(gateway.provider)
    if is_here or not ipaddress.ip_address(service.host).is_unspecified:
        return
    # With a port of its own, the URL does not name the gateway's node.
    if (
        not service.public_port
        and gateway.node_ips
        and gateway.node_ips[0] not in service.addresses
    ):
        yield (
            f"Its gateway now has the address {gateway.node_ips[0]}. If the URL no longer leads "
            "there, point its name at that address, or take the service down and start it anew."
        )


def _expiry(scene: Scene) -> Iterator[str]:
    service = scene.service
    expires_at = service.certificate_expires_at
    if service.tls == "own" and expires_at and expires_at - scene.now < _EXPIRY_WARNING_SECONDS:
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(expires_at))
        yield (
            f"Its certificate {'expired' if expires_at < scene.now else 'expires'} on {when}. "
            f"Renew the files, then run `serve reload {service.name}`."
        )
