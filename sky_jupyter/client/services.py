"""The verbs for services, as blocking calls."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from node_runtime.wire import from_json, to_json
from sky_jupyter.client.arguments import Names, listed
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.listing import Listing, read_listing
from sky_jupyter.client.operation import Operation
from sky_jupyter.client.origin import Origin, default_cluster_name, label_from
from sky_jupyter.client.service import ServiceHandle
from sky_jupyter.client.service_access import AccessFiles, names_with_files
from sky_jupyter.client.service_log import BALANCER, CONTROLLER, ServiceLog, service_path
from sky_jupyter.client.service_tls import read_own_certificate
from sky_jupyter.errors import NotFound, Run, UsageError
from sky_jupyter.plan_records import Plan
from sky_jupyter.service_records import (
    GatewayOptions,
    ServiceAdmitted,
    ServiceInfo,
    ServiceSubmission,
)
from sky_jupyter.submission import Submission

if TYPE_CHECKING:
    from sky_jupyter.client.submitting import Progress
    from sky_jupyter.spec import Config, Task

MODES = ("rolling", "blue_green")


class Services:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def submit(
        self,
        verb: str,
        task: Task,
        name: str | None,
        *,
        gateway: GatewayOptions | None = None,
        mode: str = MODES[0],
        rerun: bool = False,
        config: Config | None = None,
        origin: Origin | None = None,
        progress: Progress | None = None,
    ) -> ServiceHandle:
        """`verb` is "up" or "update"."""
        from sky_jupyter.client.submitting import check_is_task, submit

        def send(submission: Submission) -> ServiceHandle | list[str]:
            body = _body(submission, task, gateway, mode, rerun)
            admitted = from_json(ServiceAdmitted, self.connection.send("POST", "/services", body))
            return self._handle(admitted) if admitted.service else admitted.missing_trees

        check_is_task(f"serve.{verb}", task)
        _check_mode(mode)
        name = default_service_name(task) if name is None else name
        service_path(name)
        origin = origin or Origin(f"sky.serve.{verb}()")
        return submit(
            self.connection, verb, task, name, send, config=config, origin=origin, progress=progress
        )

    def plan(
        self, task: Task, name: str | None, gateway: GatewayOptions | None, config: Config | None
    ) -> Plan:
        """Say where a new service would run. Nothing is recorded or uploaded."""
        from sky_jupyter.client.submitting import submit

        def send(submission: Submission) -> Plan:
            body = _body(submission, task, gateway, MODES[0], False)
            return from_json(Plan, self.connection.send("POST", "/plans/service", body))

        name, origin = name or default_service_name(task), Origin("serve up --dryrun")
        return submit(
            self.connection, "up", task, name, send, config=config, origin=origin, progress=None
        )

    def rollback(
        self, name: str, version: int | None = None, mode: str | None = None
    ) -> ServiceHandle:
        if mode is not None:
            _check_mode(mode)
        given = {"token": os.urandom(16).hex(), "version": version, "mode": mode}
        body = {key: value for key, value in given.items() if value is not None}
        answer = self.connection.send("POST", f"{service_path(name)}/rollback", body)
        return self._handle(from_json(ServiceAdmitted, answer))

    def status(self, *names: Names) -> Listing[ServiceInfo]:
        patterns = _flattened(names)
        is_partial = patterns or self.connection.about
        # Noted first, so that the files of a service that is made meanwhile are kept.
        with_files = set() if is_partial else set(names_with_files(self.connection))
        found = read_listing(ServiceInfo, self.connection.get("/services", name=patterns))
        for gone in with_files - {each.name for each in found}:
            AccessFiles(self.connection, gone).remove()
        return found

    def find(self, name: str) -> ServiceHandle:
        service_path(name)
        if found := self.status(name):
            return ServiceHandle(self, found[0])
        raise NotFound(f"There is no service {name!r}.", fix=Run("serve", "status"))

    def down(self, *names: Names, purge: bool = False) -> Operation[ServiceInfo]:
        if not (patterns := _flattened(names)):
            raise UsageError("No service is named.", fix="Give names or globs. '*' is all of them.")
        body = {"names": patterns, "purge": purge}
        found = read_listing(ServiceInfo, self.connection.send("POST", "/services/down", body))
        # Files under another user's service's name are of the caller's own service.
        for service in () if self.connection.about else found:
            AccessFiles(self.connection, service.name).remove()
        return Operation(self.connection, "down", found)

    def terminate_replica(self, name: str, replica_id: int, *, purge: bool = False) -> ServiceInfo:
        path = f"{service_path(name)}/replicas/{_replica_id(replica_id)}/down"
        return from_json(ServiceInfo, self.connection.send("POST", path, {"purge": purge}))

    def log(
        self,
        name: str,
        replica: int | None = None,
        controller: bool = False,
        load_balancer: bool = False,
        tail: int | None = None,
    ) -> ServiceLog:
        """With no choice, the newest replica's; or the controller's, where there is no replica."""
        if (replica is not None) + controller + load_balancer > 1:
            raise UsageError("Choose one log: a replica's, the controller's or the balancer's.")
        source: str | int = BALANCER if load_balancer else CONTROLLER
        if replica is not None:
            source = _replica_id(replica)
        elif not (controller or load_balancer):
            with contextlib.suppress(NotFound):
                ids = [each.id for each in self.find(name).info.replicas]
                source = max(ids) if ids else CONTROLLER
        return ServiceLog(self.connection, name, source, tail)

    def _handle(self, admitted: ServiceAdmitted) -> ServiceHandle:
        assert admitted.service
        return ServiceHandle(self, admitted.service, admitted.version, admitted.notices)


def default_service_name(task: Task) -> str:
    """The same each time, so that running a changed cell again updates the service."""
    return label_from(task.name) if task.name else default_cluster_name()


def parse_listen(listen: str | int | None) -> tuple[str | None, int | None]:
    """Read `[ADDRESS][:PORT]`, or a port alone. Raises ValueError with what was expected."""
    if listen is None:
        return None, None
    for form in (
        r"():?([0-9]{1,5})",
        r"\[([0-9A-Fa-f:.]+)\](?::([0-9]{1,5}))?",
        r"([0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)()",
        r"((?![0-9]+$)[A-Za-z0-9][A-Za-z0-9.-]*)(?::([0-9]{1,5}))?",
    ):
        if (match := re.fullmatch(form, str(listen))) and 0 < int(match[2] or 1) < 65536:
            return match[1] or None, int(match[2]) if match[2] else None
    raise ValueError("an address, a port from 1 to 65535 or both, such as 0.0.0.0:8443")


def _body(
    submission: Submission, task: Task, gateway: GatewayOptions | None, mode: str, rerun: bool
) -> Any:
    own, service = None, task.service
    if service and service.tls_keyfile and service.tls_certfile:
        own = read_own_certificate(service.tls_keyfile, service.tls_certfile)
    return to_json(ServiceSubmission(submission, gateway or GatewayOptions(), mode, own, rerun))


def _check_mode(mode: str) -> None:
    if mode not in MODES:
        raise UsageError(f"mode must be {' or '.join(MODES)}, not {mode!r}.")


def _replica_id(given: object) -> int:
    if isinstance(given, bool) or not isinstance(given, int) or given < 1:
        raise UsageError(f"A replica's id is a whole number from 1, not {given!r}.")
    return given


def _flattened(names: Iterable[Names]) -> list[str]:
    return [name for each in names for name in listed(each)]
