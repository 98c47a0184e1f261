"""How each of a job's buckets reaches its nodes: directly, or relayed by the broker."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from node_runtime.wire import from_json, to_json
from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.storage import access, use
from sky_jupyter.broker.storage.finding import live_bucket
from sky_jupyter.broker.storage.wishes import Wish, is_within, wishes
from sky_jupyter.errors import Run, UsageError
from sky_jupyter.spec import Config
from sky_jupyter.spec.locations import Location
from sky_jupyter.spec.storage import Storage, StorageMode, StoreType
from sky_jupyter.spec.storage_rules import is_read_only
from sky_jupyter.spec.store_identity import node_identity
from sky_jupyter.state.models import Cluster, Job, Secret
from sky_jupyter.state.queries import IS_ACTIVE
from sky_jupyter.state.vault import discard_secret
from sky_jupyter.stores.contract import Access

WRITE_BACK_SECONDS = 60
# By the start of `type`: a few huge files that are read through, or many small ones.
_PRESETS = {
    "MODEL_CHECKPOINT": {"vfs_read_chunk_size": "32M", "vfs_read_chunk_streams": 16},
    "DATASET": {"buffer_size": "4M", "transfers": 16},
}


@dataclass(frozen=True)
class Mount:
    """As kept in a job's and a cluster's `mounts`."""

    destination: str
    url: str
    mode: str
    is_relayed: bool
    read_only: bool = False
    tuning: dict[str, str] = field(default_factory=dict)
    # Otherwise a node that reaches it directly uses its own identity.
    with_credentials: bool = False
    # A job's: it is on the nodes; and this job sent it there, so the head is to pass it on.
    is_placed: bool = False
    is_sent: bool = False
    # A job's, though an earlier launch asked for it.
    is_inherited: bool = False
    # A cluster's, if relayed: the tree last sent whole, and one that is on its way.
    base: str | None = None
    incoming: str | None = None
    # By rank: the tree last written back, and, until then, what the node held before `base`.
    saved: dict[str, str] = field(default_factory=dict)
    earlier: dict[str, str] = field(default_factory=dict)
    # The ranks that may have restarted since they last wrote back.
    doubted: list[str] = field(default_factory=list)

    @property
    def is_copy(self) -> bool:
        return self.mode == StorageMode.COPY.value

    @property
    def writes_back(self) -> bool:
        return self.is_relayed and not (self.is_copy or self.read_only)

    @property
    def trees(self) -> set[str]:
        trees = (self.base, self.incoming, *self.saved.values(), *self.earlier.values())
        return {tree for tree in trees if tree}


def read(rows: Iterable[dict[str, Any]]) -> list[Mount]:
    return [from_json(Mount, row) for row in rows]


def at(holder: Cluster | Job, destination: str) -> Mount | None:
    return next(
        (each for each in read(holder.mounts or ()) if each.destination == destination), None
    )


def put(holder: Cluster | Job, mount: Mount) -> None:
    by_destination = {row["destination"]: row for row in holder.mounts or ()}
    holder.mounts = list((by_destination | {mount.destination: to_json(mount)}).values())


def doubt_copies(cluster: Cluster) -> None:
    """A stop or a reboot empties /tmp and scratch disks, which is no order to empty a bucket."""
    for mount in read(cluster.mounts or ()):
        if mount.writes_back:
            put(cluster, replace(mount, doubted=list(map(str, range(cluster.num_nodes)))))


def present_or_coming(session: Session, cluster: Cluster) -> list[Mount]:
    """The cluster's and its unfinished jobs'. No job is loaded, since there may be thousands."""
    # As text, because PostgreSQL cannot compare JSON.
    query = select(cast(Job.mounts, Text)).where(Job.cluster_id == cluster.id, IS_ACTIVE).distinct()
    coming = (row for text in session.scalars(query) for row in json.loads(text))
    return read([*(cluster.mounts or ()), *coming])


def needs_fuse(session: Session, cluster: Cluster) -> bool:
    """Whether its nodes mount a bucket by themselves, or are about to."""
    return any(not (it.is_relayed or it.is_copy) for it in present_or_coming(session, cluster))


def is_relayed(store: StoreType, config: Config, *, embedded: bool) -> bool:
    """So is a bucket whose login, once it is opened, proves to be of no use to a node."""
    if store is StoreType.HF:
        return True
    if embedded:
        return False
    return store is StoreType.FOLDER or node_identity(store, config) == "NO_UPLOAD"


def describe(wish: Wish, location: Location, config: Config, *, embedded: bool) -> Mount:
    storage = wish.storage
    is_repository = location.store is StoreType.HF and not location.bucket.startswith("buckets/")
    return Mount(
        destination=posixpath.normpath(wish.destination),
        url=location.url,
        mode=storage.mode.value,
        is_relayed=is_relayed(location.store, config, embedded=embedded),
        read_only=is_read_only(storage) or (is_repository and storage.mode is not StorageMode.COPY),
        tuning=_tuning(storage),
        with_credentials=embedded or node_identity(location.store, config) == "LOCAL_CREDENTIALS",
    )


def attach(parts: Parts, session: Session, request: Request, job: Job) -> None:
    """Record a new job's buckets, and what its cluster needs to open them later."""
    cluster, embedded = job.cluster, parts.providers.is_embedded(job.cluster.provider)
    sealed = {}
    for wish in wishes(request):
        location = wish.source or _named(parts, session, request, wish)
        mount = describe(wish, location, request.config, embedded=embedded)
        put(job, mount)
        environment = request.submission.environment
        sealed[mount.url] = access.to_sealed(location.store, environment, request.config)
        job.notes = [*job.notes, *relay_notes(mount)]
    require_room(cluster, (), request.uploads)
    if not sealed:
        return
    if cluster.bucket_access_id:
        sealed = parts.vault.reveal(session.get_one(Secret, cluster.bucket_access_id)) | sealed
        discard_secret(session, cluster.bucket_access_id)
    cluster.bucket_access_id = parts.vault.put(session, request.owner, sealed).id
    parts.database.signals.send(use.TOPIC)


def access_to(parts: Parts, cluster_id: str, mount: Mount) -> Access:
    with parts.database.read() as session:
        cluster = session.get_one(Cluster, cluster_id)
        sealed = parts.vault.reveal(session.get_one(Secret, cluster.bucket_access_id))
    return access.from_sealed(parts, cluster.owner, sealed[mount.url])


def require_room(cluster: Cluster, wanted: Sequence[Mount], uploads: Iterable[str] = ()) -> None:
    """Refuse whatever would end up in a bucket that the cluster has mounted, or under one."""
    for mount in wanted:
        hidden = [path for path in cluster.trees or () if is_within(path, mount.destination)]
        if hidden and not mount.is_copy:
            raise UsageError(
                f"Cluster {cluster.name!r} was sent files at {hidden[0]}, which {mount.url} "
                "would hide.",
                fix="Mount it at another destination.",
            )
    for present in read(cluster.mounts or ()):
        if present.is_copy:
            continue
        place = present.destination
        inside = [path for path in uploads if is_within(path, place)]
        for mount in wanted:
            if mount.destination == place and _can_follow(present, mount):
                continue
            if is_within(mount.destination, place):
                inside.append(mount.destination)
        if inside:
            how = "through the broker" if present.is_relayed else "by the node itself"
            raise UsageError(
                f"Cluster {cluster.name!r} has {present.url} at {place}, reached {how}, so "
                f"{inside[0]} cannot go there. Launch with the same bucket, mode and credentials "
                "as before, choose another destination, or take the cluster down.",
                fix=Run("down", cluster.name),
            )


def relay_notes(mount: Mount) -> list[str]:
    if not mount.is_relayed:
        return []
    note = f"{mount.url} is copied to {mount.destination} through the broker"
    if mount.writes_back:
        note += (
            f", not mounted. Changes are written back every {WRITE_BACK_SECONDS} s and when the "
            "job ends. That pauses while the broker is off."
        )
    elif mount.is_copy:
        note += ", which pauses while it is off."
    else:
        note += ", not mounted, and nothing is written back. That pauses while the broker is off."
    if (store := access.location_of(mount.url).store) not in (StoreType.FOLDER, StoreType.HF):
        if mount.with_credentials:
            note += " This kind of login cannot be given to a node."
        elif store is not StoreType.OCI:
            note += " With --send-credentials, nodes reach it alone."
    return [note + (" Its tuning does not apply to a copy." if mount.tuning else "")]


def _can_follow(present: Mount, mount: Mount) -> bool:
    """A node replaces its own mounts, but a relayed bucket is a folder full of files."""
    if mount.is_copy or present.is_relayed != mount.is_relayed:
        return False
    return not present.is_relayed or (present.url, present.read_only) == (
        mount.url,
        mount.read_only,
    )


def _named(parts: Parts, session: Session, request: Request, wish: Wish) -> Location:
    """A bucket has no row yet in a launch that is only rehearsed."""
    from sky_jupyter.stores.opening import locate

    name, store = str(wish.storage.name), wish.storage.store
    row = live_bucket(session, request.owner, name)
    if row and not use.has_expired(session, row):
        return access.location_of(row.url)
    how = access.access_for(parts, request.owner, request.submission.environment, request.config)
    return locate(store or StoreType.FOLDER, name, how)


def _tuning(storage: Storage) -> dict[str, str]:
    preset = _PRESETS.get((storage.type or "").rpartition("_")[0], {})
    given = {**preset, **storage.config.get("mount_cached", {})}
    return {name: str(value) for name, value in given.items() if name != "read_only"}
