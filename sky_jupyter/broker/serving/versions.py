"""Adding a version to a service, finding one to go back to, and letting go of old ones."""

from __future__ import annotations

import uuid

from node_runtime.serve.messages import Role
from sky_jupyter.broker.serving import adoption
from sky_jupyter.broker.serving.blueprint import Blueprint
from sky_jupyter.broker.serving.scene import Scene
from sky_jupyter.errors import NotFound, Run, UsageError
from sky_jupyter.service_records import ServiceStatus, VersionStatus
from sky_jupyter.state.service_models import Service, Version
from sky_jupyter.state.service_queries import SHOWN_VERSIONS, numbered_version

_MODES = ("rolling", "blue_green")


def check_mode(mode: str) -> None:
    if mode not in _MODES:
        raise UsageError(f"The mode cannot be {mode!r}.", fix=f"Use {' or '.join(_MODES)}.")


def add_version(
    scene: Scene,
    blueprint: Blueprint,
    token: str,
    mode: str,
    *,
    relaunch: bool = False,
    rollback_of: int | None = None,
) -> tuple[Version, int]:
    """Return the version, and how many replicas run its task already."""
    service, vault, request = scene.service, scene.parts.vault, blueprint.request
    _supersede(scene)
    service.last_version += 1
    version = Version(
        id=uuid.uuid4().hex,
        service_id=service.id,
        number=service.last_version,
        owner=service.owner,
        token=token,
        mode=mode,
        relaunches=relaunch,
        rollback_of=rollback_of,
        spec_id=vault.put(scene.session, service.owner, blueprint.to_sealed()).id,
        trees=request.trees,
        task_hash=request.task_hash,
        key=vault.digest(blueprint.identity(with_settings=True)),
        replica_key=vault.digest(blueprint.identity(with_settings=False)),
        policy=blueprint.describe_policy(),
        status=VersionStatus.DEPLOYING,
        was_ready=False,
        earlier_replicas=service.target_replicas,
        created_at=scene.now,
    )
    scene.session.add(version)
    scene.versions[version.number] = version
    _forget_old_trouble(service)
    origin = f", which brings back version {rollback_of}," if rollback_of else ""
    scene.note(f"Version {version.number}{origin} is DEPLOYING ({mode}): {version.policy}.")
    return version, adoption.adopt(scene)


def to_bring_back(scene: Scene, number: int | None) -> Version:
    """With no number, the last before the newest that worked."""
    name, status = scene.service.name, Run("serve", "status", scene.service.name, "-v")
    if number is None:
        if found := scene.fallback:
            return found
        raise NotFound(f"Service {name!r} has no earlier version that worked.", fix=status)
    if numbered_version(scene.session, scene.service, number).spec_id is None:
        raise NotFound(
            f"Version {number} of service {name!r} is no longer kept; the last "
            f"{SHOWN_VERSIONS} are.",
            fix=status,
        )
    return scene.versions[number]


def _supersede(scene: Scene) -> None:
    if scene.versions and scene.fallback and not _is_in_charge(scene, scene.newest):
        scene.newest.was_ready = False
    for earlier in scene.versions.values():
        if earlier.status is not VersionStatus.FAILED:
            earlier.status, earlier.reason = VersionStatus.SUPERSEDED, None


def _is_in_charge(scene: Scene, version: Version) -> bool:
    """It is deployed, or has all the traffic while the last old replicas drain."""
    if version.status is not VersionStatus.DEPLOYING:
        return version.status is VersionStatus.DEPLOYED
    serving = (each for each in scene.replicas if each.role == Role.ACTIVE and each.ready_at)
    return {each.version for each in serving} == {version.number}


def _forget_old_trouble(service: Service) -> None:
    """Whoever watches the new version must not take the last one's failure for its own."""
    if service.endpoint is None:
        if service.status is ServiceStatus.CONTROLLER_FAILED:
            service.status, service.reason = ServiceStatus.CONTROLLER_INIT, None
    elif service.status is ServiceStatus.FAILED:
        service.status, service.reason = ServiceStatus.REPLICA_INIT, None
    elif service.status not in (ServiceStatus.CONTROLLER_INIT, ServiceStatus.CONTROLLER_FAILED):
        service.reason = None


def forget_old_versions(scene: Scene) -> None:
    """Keep those that are listed, those that have replicas, and the last that worked."""
    newest = scene.service.last_version
    needed = {replica.version for replica in scene.replicas}
    fallback = scene.fallback
    for version in list(scene.versions.values()):
        is_old = version.number <= newest - SHOWN_VERSIONS
        if is_old and version.number not in needed and version is not fallback:
            scene.discard(version)
