"""What is said about a service: its tables, its steps and its summary."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sky_jupyter.commands.text import one_line, timestamp, zoned_timestamp
from sky_jupyter.commands.views import Column, Table, moment
from sky_jupyter.errors import Run, SkyError

if TYPE_CHECKING:
    from sky_jupyter.client.service import ServiceHandle
    from sky_jupyter.service_records import ReplicaInfo, ServiceInfo, VersionInfo

PAUSE = "Scaling and the replacement of replicas pause while the broker's machine is off."
_CERTIFICATES = {"issued": "issued by sky-jupyter", "own": "of your own", "acme": "from ACME"}


def price(record: ServiceInfo | ReplicaInfo) -> str:
    return f"${record.hourly_usd:.2f}/h"


def readiness(service: ServiceInfo) -> str:
    return f"{service.ready_replicas}/{service.target_replicas} ready"


def _serving_version(service: ServiceInfo) -> str:
    """Those that get requests, and what became of the newest if it is not among them."""
    serving = {it.version for it in service.replicas if it.status == "READY" and not it.standby}
    serving = serving or {it.id for it in service.versions if it.status == "DEPLOYED"}
    text = ", ".join(map(str, sorted(serving or [service.version])))
    if serving and service.version not in serving:
        return f"{text} ({service.version} {service.versions[-1].status.lower()})"
    return text


def _origin(version: VersionInfo) -> str | None:
    return f"version {version.rollback_of}" if version.rollback_of else None


def _milliseconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{1000 * seconds:,.1f} ms"


SERVICE_COLUMNS = (
    Column("Name"),
    Column("Status"),
    Column("Version", _serving_version),
    Column("Replicas", readiness),
    Column("Endpoint"),
    Column("Price", price),
    moment("Created", "created_at", verbose=True),
    Column("Gateway", verbose=True),
    Column("Policy", verbose=True),
    Column("Notebook", verbose=True, sparse=True),
    Column("Reason", sparse=True),
)
SERVICE_TABLE = Table(*SERVICE_COLUMNS, empty="No services.")
REPLICA_TABLE = Table(
    Column("ID"),
    Column("Status"),
    Column("Version"),
    Column("Infra"),
    Column("Resources", lambda replica: replica.resources + " (spot)" * replica.spot),
    Column("Price", price),
    moment("Created", "created_at"),
    Column("Cluster", verbose=True),
    Column("Reason", sparse=True),
    empty="No replicas.",
)
VERSION_TABLE = Table(
    Column("Version", lambda version: version.id),
    Column("Status"),
    Column("Mode"),
    moment("Created", "created_at"),
    Column("Brings back", _origin, sparse=True),
    Column("Task hash", lambda version: version.task_hash, verbose=True),
    Column("Reason", sparse=True),
    empty="No versions.",
)
TRAFFIC_TABLE = Table(
    Column("At", lambda sample: timestamp(sample.at)),
    Column("Requests"),
    Column("4xx", lambda sample: sample.client_errors),
    Column("5xx", lambda sample: sample.errors),
    Column("Concurrency", lambda sample: f"{sample.concurrency:.1f}"),
    Column("p50", lambda sample: _milliseconds(sample.p50_seconds)),
    Column("p99", lambda sample: _milliseconds(sample.p99_seconds)),
    empty="No traffic.",
)


class _Placed(NamedTuple):
    service: str
    replica: ReplicaInfo


def _of_replica(column: Column) -> Column:
    return Column(
        column.title,
        lambda placed: column.cell(placed.replica),
        column.verbose,
        column.sparse,
        lambda placed: column.cell(placed.replica, lasting=True),
    )


ALL_REPLICAS_TABLE = Table(
    Column("Service"), *map(_of_replica, REPLICA_TABLE.columns), empty=REPLICA_TABLE.empty
)


def all_replicas(services: Sequence[ServiceInfo]) -> list[_Placed]:
    return [_Placed(each.name, replica) for each in services for replica in each.replicas]


def ended_replicas(service: ServiceInfo) -> set[int]:
    return {each.id for each in service.replicas if each.ended_at is not None}


def steps(service: ServiceInfo, without: Collection[int]) -> dict[object, str]:
    """Where the service and each replica stand. A line that differs from before is news."""
    lines: dict[object, str] = {"service": _step(f"Service {service.name}", service)}
    for replica in (each for each in service.replicas if each.id not in without):
        lines[replica.id] = _step(f"Replica {replica.id} (version {replica.version})", replica)
    return lines


def _step(subject: str, record: ServiceInfo | ReplicaInfo) -> str:
    reason = f" ({one_line(record.reason)})" if record.reason else ""
    return f"{subject}: {record.status}{reason}"


def summary(service: ServiceHandle, prefix: str) -> dict[str, str]:
    """Labels and single lines, with no secret. It writes the files that the curl line reads."""
    info = service.info
    lines = {
        "URL": info.endpoint,
        "Who can reach it": info.audience,
        "Encryption": _encryption(info),
        "Replicas": ", ".join(filter(None, [readiness(info), info.policy])),
        "Price": f"{price(info)} now, with its gateway on {info.gateway}",
        "Note": PAUSE,
        "Try it": info.endpoint and _curl_line(service, prefix),
        "Delete it": Run("serve", "down", info.name).spell(prefix),
    }
    return {label: one_line(text) for label, text in lines.items() if text}


def as_lines(fields: dict[str, str]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in fields.items())


def ways_back(name: str, prefix: str) -> str:
    status, down = (Run("serve", verb, name).spell(prefix) for verb in ("status", "down"))
    return f"Its status: {status}\nDelete it: {down}"


def _encryption(info: ServiceInfo) -> str:
    if info.tls == "off":
        return "None. It serves plain HTTP."
    expiry = info.certificate_expires_at
    # The others are renewed for the user.
    until = f", valid until {zoned_timestamp(expiry)}" if expiry and info.tls == "own" else ""
    return f"HTTPS, with a certificate {_CERTIFICATES.get(info.tls, info.tls)}{until}."


def _curl_line(service: ServiceHandle, prefix: str) -> str:
    try:
        return service.curl()
    except SkyError as error:
        return f"There is no curl line. {error.describe(prefix)}"
