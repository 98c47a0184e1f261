"""What each route takes and answers. Tests hold these rows to the handlers and to real answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from node_runtime.frames import CONTENT_TYPE as _FRAMES
from node_runtime.serve.messages import Traffic
from node_runtime.sessions.messages import Listener
from sky_jupyter.audit_records import AuditInfo
from sky_jupyter.bench_records import BenchAdmitted, BenchmarkInfo, BenchSubmission
from sky_jupyter.bundle_files import BundleFile
from sky_jupyter.catalog_records import CatalogInfo
from sky_jupyter.cost_records import BudgetInfo, CostInfo
from sky_jupyter.fleet_records import AcceleratorInfo, NodeLabelInfo, VolumeInfo
from sky_jupyter.forward_records import ForwardInfo, ForwardLinks, ForwardRequest
from sky_jupyter.managed_records import ManagedJobInfo, WorkerPoolInfo
from sky_jupyter.managed_submission import ManagedAdmitted, ManagedSubmission
from sky_jupyter.phase_records import TimelineInfo
from sky_jupyter.plan_records import OffersRequest, Plan, TaskOffers
from sky_jupyter.pools import PoolInfo
from sky_jupyter.records import (
    BrokerInfo,
    ClusterInfo,
    EndpointInfo,
    JobInfo,
    ProviderInfo,
    SecretInfo,
)
from sky_jupyter.server.routes import (
    auditing,
    catalogs,
    clusters,
    costs,
    forwards,
    gpus,
    jobs,
    managed,
    pools,
    providers,
    secrets,
    services,
    storage,
    team,
    volumes,
)
from sky_jupyter.service_records import (
    OwnCertificate,
    ServiceAdmitted,
    ServiceCredentials,
    ServiceInfo,
    ServiceSubmission,
    ShareLink,
)
from sky_jupyter.storage_records import ObjectInfo, StorageInfo
from sky_jupyter.submission import Admitted, Submission
from sky_jupyter.team_records import NewToken, RequestInfo, TokenInfo, UserInfo
from sky_jupyter.worker_submission import WorkerPoolApplied, WorkerPoolSubmission


@dataclass(frozen=True)
class Operation:
    summary: str
    # Each is a type hint, a dict of hints, or a media type.
    answer: Any
    body: Any = None
    # Words such as "tail:int". One with no type is text, and "!" marks one that is required.
    query: str = ""


@dataclass(frozen=True)
class _EnabledProvider:
    name: str
    capabilities: list[str]


UPGRADE = "upgrade"
_BYTES, _TEXT, _SVG = "application/octet-stream", "text/plain", "image/svg+xml"
_PRIVATE = "Private to the SDK"
_CLUSTERS = list[ClusterInfo]

OPERATIONS = {
    "GET /info": Operation("Describe the broker", BrokerInfo),
    "GET /openapi.json": Operation("Read this description", dict[str, Any]),
    "GET /log": Operation("Read the broker's own log", {"log": str}, query="tail:int"),
    "GET /metrics": Operation("Read Prometheus metrics", _TEXT),
    "GET /events": Operation("Follow changes", "text/event-stream", query="id:texts cursor:int"),
    "GET /clusters": Operation("List clusters", _CLUSTERS, query="name:texts limit:int after"),
    "POST /clusters/refresh": Operation(
        "Ask providers about clusters", _CLUSTERS, clusters.NamesBody
    ),
    "POST /clusters/start": Operation("Start clusters", _CLUSTERS, clusters.StartBody),
    "POST /clusters/stop": Operation("Stop clusters", _CLUSTERS, clusters.NamesBody),
    "POST /clusters/down": Operation("Delete clusters", _CLUSTERS, clusters.DownBody),
    "POST /clusters/autostop": Operation("Set autostop", _CLUSTERS, clusters.AutostopBody),
    "POST /clusters/endpoints": Operation(
        "List open ports", list[EndpointInfo], clusters.NamesBody
    ),
    "GET /clusters/hook-log": Operation("Read what hooks printed", {"log": str}, query="name!"),
    "POST /clusters/{name}/nodes/{rank}/{step}": Operation(_PRIVATE, _BYTES, _BYTES),
    "GET /clusters/{name}/metrics": Operation("Follow the nodes' use", "application/x-ndjson"),
    "GET /clusters/{name}/phases": Operation(
        "Read a job's timeline", TimelineInfo, query="job:int"
    ),
    "GET /clusters/{name}/timeline.svg": Operation(
        "Draw a job's timeline", _SVG, query="job:int theme"
    ),
    "GET /jobs": Operation(
        "List jobs", list[JobInfo], query="cluster:texts active:bool limit:int after"
    ),
    "POST /jobs": Operation("Submit a job", Admitted, Submission, query="review:bool approved"),
    "GET /jobs/find": Operation("Find a cluster's job", JobInfo, query="cluster! id:int"),
    "POST /jobs/cancel": Operation("Cancel jobs", list[JobInfo], jobs.CancelBody),
    "GET /jobs/{uid}": Operation("Read a job", JobInfo),
    "POST /jobs/{uid}/cancel": Operation("Cancel a job", JobInfo),
    "POST /jobs/{uid}/seen": Operation("Record that its end was seen", {}),
    "GET /jobs/{uid}/log": Operation("Read its log", _TEXT, query="offset:int tail:int"),
    "GET /jobs/{uid}/follow": Operation(
        "Follow its log", _FRAMES, query="offset:int tail:int wait:bool"
    ),
    "GET /jobs/{uid}/outputs/{n}": Operation("Read an output's manifest", _BYTES),
    "POST /jobs/{uid}/outputs/{n}/chunks": Operation("Read its chunks", _BYTES, _BYTES),
    "POST /jobs/{uid}/outputs/{n}/fetched": Operation("Record that it arrived", {}),
    "POST /trees/{id}": Operation(_PRIVATE, {"missing": Any}, _BYTES),
    "POST /chunks": Operation(_PRIVATE, {}, _BYTES),
    "GET /sessions/find": Operation(_PRIVATE, {"job": JobInfo | None}, query="cluster! name!"),
    "POST /sessions/{uid}/cells": Operation(_PRIVATE, {"has_policy": bool}),
    "POST /sessions/{uid}/{rank}/{channel}": Operation(
        _PRIVATE, {"job": JobInfo, "listener": Listener}
    ),
    "GET /sessions/{uid}/{rank}/{channel}": Operation(_PRIVATE, UPGRADE),
    "GET /managed": Operation(
        "List managed jobs",
        list[ManagedJobInfo],
        query="status:texts active:bool name pool since:float id:ints limit:int after",
    ),
    "POST /managed": Operation(
        "Submit managed jobs", ManagedAdmitted, ManagedSubmission, query="review:bool approved"
    ),
    "POST /managed/cancel": Operation(
        "Cancel managed jobs", list[ManagedJobInfo], managed.CancelBody
    ),
    "GET /managed/{id}": Operation("Read a managed job", ManagedJobInfo),
    "POST /managed/{id}/recover": Operation("Recover it now", ManagedJobInfo, managed.RecoverBody),
    "POST /managed/{id}/seen": Operation("Record that its end was seen", {}),
    "GET /managed/{id}/log": Operation(
        "Read its log", _TEXT, query="offset:int tail:int stage controller:bool"
    ),
    "GET /managed/{id}/follow": Operation(
        "Follow its log", _FRAMES, query="offset:int tail:int wait:bool stage controller:bool"
    ),
    "GET /managed/{id}/timeline.svg": Operation("Draw its attempts", _SVG, query="theme"),
    "GET /managed/{id}/outputs/{n}": Operation("Read an output's manifest", _BYTES),
    "POST /managed/{id}/outputs/{n}/chunks": Operation("Read its chunks", _BYTES, _BYTES),
    "POST /managed/{id}/outputs/{n}/fetched": Operation("Record that it arrived", {}),
    "POST /plans/launch": Operation("Plan a launch", Plan, Submission),
    "POST /plans/managed": Operation("Plan a managed job", Plan, ManagedSubmission),
    "POST /plans/service": Operation("Plan a service", Plan, ServiceSubmission),
    "POST /plans/offers": Operation("List offers for tasks", list[TaskOffers], OffersRequest),
    "GET /worker-pools": Operation(
        "List worker pools", list[WorkerPoolInfo], query="name:texts limit:int after"
    ),
    "POST /worker-pools": Operation(
        "Make or change one",
        WorkerPoolApplied,
        WorkerPoolSubmission,
        query="dry_run:bool review:bool approved",
    ),
    "DELETE /worker-pools/{name}": Operation("Delete one", WorkerPoolInfo, query="purge:bool"),
    "GET /benchmarks": Operation("List benchmarks", list[BenchmarkInfo], query="name:texts"),
    "POST /benchmarks": Operation(
        "Launch a benchmark",
        BenchAdmitted,
        BenchSubmission,
        query="dry_run:bool review:bool approved",
    ),
    "POST /benchmarks/{name}/down": Operation("End its clusters", BenchmarkInfo),
    "DELETE /benchmarks/{name}": Operation("Delete a benchmark", BenchmarkInfo),
    "GET /services": Operation(
        "List services", list[ServiceInfo], query="name:texts limit:int after"
    ),
    "POST /services": Operation("Deploy or update a service", ServiceAdmitted, ServiceSubmission),
    "POST /services/down": Operation("Take services down", list[ServiceInfo], clusters.DownBody),
    "POST /services/{name}/replicas/{id}/down": Operation(
        "Take a replica down", ServiceInfo, services.PurgeBody
    ),
    "POST /services/{name}/rollback": Operation(
        "Roll back", ServiceAdmitted, services.RollbackBody
    ),
    "GET /services/{name}/credentials": Operation("Read its credentials", ServiceCredentials),
    "POST /services/{name}/rotate": Operation(
        "Replace its token", ServiceCredentials, services.RotateBody
    ),
    "POST /services/{name}/share": Operation("Make a link to it", ShareLink, services.ShareBody),
    "POST /services/{name}/certificate": Operation(
        "Set its certificate", ServiceInfo, OwnCertificate
    ),
    "GET /services/{name}/traffic": Operation("Read its traffic", Traffic, query="since:float"),
    "GET /services/{name}/log": Operation(
        "Follow a log", _FRAMES, query="source! offset:int tail:int wait:bool"
    ),
    "GET /forwards": Operation("List forwards", list[ForwardInfo]),
    "POST /forwards": Operation("Forward a port", ForwardInfo, ForwardRequest),
    "DELETE /forwards/{id}": Operation("Close a forward", ForwardInfo),
    "POST /forwards/{id}/links": Operation("Read its links", ForwardLinks),
    "POST /forwards/{id}/connect": Operation("Connect to its port", UPGRADE, forwards.ConnectBody),
    "GET /secrets": Operation("List secrets' names", list[SecretInfo]),
    "PUT /secrets/{name}": Operation("Store a secret", SecretInfo, secrets.SecretBody),
    "DELETE /secrets/{name}": Operation("Delete a secret", {}),
    "GET /providers": Operation("List enabled providers", list[_EnabledProvider]),
    "POST /providers/check": Operation(
        "Check or enable providers", list[ProviderInfo], providers.CheckBody
    ),
    "GET /pools": Operation("List pools of SSH hosts", list[PoolInfo]),
    "POST /pools": Operation("Add hosts", list[PoolInfo], pools.UpBody),
    "POST /pools/down": Operation("Remove a pool", PoolInfo, pools.DownBody),
    "GET /accelerators": Operation(
        "List accelerators",
        list[AcceleratorInfo],
        query="infra name config prices:bool all_types:bool all_regions:bool",
    ),
    "POST /accelerators/label": Operation("Label GPU nodes", list[NodeLabelInfo], gpus.LabelBody),
    "GET /catalogs": Operation("List price catalogs", list[CatalogInfo]),
    "POST /catalogs/update": Operation("Update them", list[CatalogInfo], catalogs.UpdateBody),
    "POST /audit": Operation("List what has our tags", list[AuditInfo], auditing.ReportBody),
    "POST /audit/remove": Operation("Delete one such thing", list[AuditInfo], auditing.ChosenBody),
    "POST /audit/adopt": Operation("Make a cluster of one", ClusterInfo, auditing.ChosenBody),
    "GET /costs": Operation(
        "Report costs", list[CostInfo], query="by since:int days limit:int after"
    ),
    "GET /budgets": Operation("List budgets", list[BudgetInfo]),
    "POST /budgets": Operation("Set a budget", BudgetInfo, costs.BudgetBody),
    "POST /budgets/clear": Operation("Clear a budget", BudgetInfo, costs.ScopeBody),
    "GET /volumes": Operation("List volumes", list[VolumeInfo]),
    "POST /volumes": Operation("Make a volume", VolumeInfo, volumes.ApplyBody),
    "POST /volumes/list": Operation("List volumes by a config", list[VolumeInfo], volumes.ListBody),
    "POST /volumes/delete": Operation("Delete a volume", VolumeInfo, volumes.DeleteBody),
    "GET /storage": Operation("List buckets", list[StorageInfo]),
    "POST /storage": Operation("Make a bucket", StorageInfo, storage.CreateBody),
    "DELETE /storage/{name}": Operation("Delete a bucket", StorageInfo),
    "GET /storage/objects": Operation(
        "List objects", list[ObjectInfo], query="url! recursive:bool limit:int"
    ),
    "GET /storage/content": Operation("Read an object", _BYTES, query="url!"),
    "POST /storage/{name}/copies/{step}": Operation(_PRIVATE, _BYTES, _BYTES),
    "GET /bundles/files": Operation("List the files that nodes need", list[BundleFile]),
    "GET /bundles/files/{sha256}": Operation("Read a piece of one", _BYTES, query="offset:int"),
    "PUT /bundles/files/{sha256}": Operation(
        "Store a piece", {"stored": int}, _BYTES, query="offset:int"
    ),
    "POST /bundles/files/{sha256}/fetch": Operation("Have one downloaded", {}),
    "GET /users": Operation("List users", list[UserInfo]),
    "POST /users": Operation("Add a user", UserInfo, team.UserBody),
    "PUT /users/{name}": Operation("Set a role", UserInfo, team.RoleBody),
    "DELETE /users/{name}": Operation("Remove a user", UserInfo),
    "GET /tokens": Operation("List tokens", list[TokenInfo], query="user all_users:bool"),
    "POST /tokens": Operation("Make a token", NewToken, team.TokenBody),
    "DELETE /tokens/{id}": Operation("Revoke a token", TokenInfo),
    "GET /requests": Operation(
        "List recorded requests", list[RequestInfo], query="user all_users:bool limit:int"
    ),
    "GET /requests/{id}": Operation("Read a request", RequestInfo),
    "POST /requests/{id}/cancel": Operation("Cancel a request", RequestInfo),
    "GET /activity": Operation("Ask whether work is supervised", {"is_supervising": bool}),
}
