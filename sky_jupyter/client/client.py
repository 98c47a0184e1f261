"""Every verb, as a blocking call. The SDK, the CLI and the magics all come through here."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import glob
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from node_runtime.wire import from_json, to_json
from sky_jupyter import discovery
from sky_jupyter.client import broker_process
from sky_jupyter.client.approval import Approval
from sky_jupyter.client.arguments import Names, listed
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.job import Job
from sky_jupyter.client.listing import Listing, read_listing
from sky_jupyter.client.operation import Operation
from sky_jupyter.client.origin import Origin, default_cluster_name, in_kernel
from sky_jupyter.client.settings import read_config
from sky_jupyter.errors import SkyError, UsageError, VersionMismatch
from sky_jupyter.home import Home
from sky_jupyter.plan_records import Plan
from sky_jupyter.records import (
    AutostopInfo,
    BrokerInfo,
    ClusterInfo,
    ClusterStatus,
    EndpointInfo,
    JobInfo,
    Notice,
    ProviderInfo,
    SecretInfo,
)
from sky_jupyter.submission import Admitted, AutostopFlags, Output, SessionMark, Submission

if TYPE_CHECKING:
    from sky_jupyter.client.managed_jobs import ManagedJobs
    from sky_jupyter.client.results.reports import Arrival
    from sky_jupyter.client.services import Services
    from sky_jupyter.client.submitting import Progress
    from sky_jupyter.spec import Config, Task

_Path = str | os.PathLike[str]
Outputs = _Path | Iterable[_Path] | Mapping[str, _Path]
R = TypeVar("R")


class Client:
    def __init__(self, home: Home, remote: discovery.BrokerAddress | None = None) -> None:
        self.connection = Connection(home, remote)

    default_cluster_name = staticmethod(default_cluster_name)

    @property
    def serve(self) -> Services:
        from sky_jupyter.client.services import Services

        return Services(self.connection)

    @property
    def managed(self) -> ManagedJobs:
        from sky_jupyter.client.managed_jobs import ManagedJobs

        return ManagedJobs(self)

    def launch(
        self,
        task: Task,
        cluster_name: str | None = None,
        *,
        no_setup: bool = False,
        idle_minutes_to_autostop: float | None = None,
        down: bool = False,
        wait_for: str | None = None,
        retry_until_up: bool = False,
        outputs: Outputs | None = None,
        config: Config | None = None,
        origin: Origin | None = None,
        progress: Progress | None = None,
        approve: Callable[[Plan], None] | None = None,
        session: SessionMark | None = None,
    ) -> Job:
        """`approve` sees a paid launch's plan before anything is recorded, and may raise."""
        autostop = _autostop_flags(idle_minutes_to_autostop, down, wait_for)
        options = {"no_setup": no_setup, "autostop": autostop, "retry_until_up": retry_until_up}
        declared = self._declare(outputs)
        asked = {**options, "outputs": declared, "session": session}
        send = functools.partial(self._send_job, approval=Approval(self.connection, approve))
        job = self._submit("launch", task, cluster_name, asked, config, origin, progress, send)
        return self._awaiting(job, declared)

    def plan_launch(
        self,
        task: Task,
        cluster_name: str | None = None,
        *,
        idle_minutes_to_autostop: float | None = None,
        down: bool = False,
        wait_for: str | None = None,
        outputs: Outputs | None = None,
        config: Config | None = None,
        **options: Any,
    ) -> Plan:
        """Make every check of `launch`, and return its plan. Nothing is recorded or uploaded."""

        def send(submission: Submission) -> Plan:
            return from_json(
                Plan, self.connection.send("POST", "/plans/launch", to_json(submission))
            )

        options["outputs"] = self._declare(outputs)
        options["autostop"] = _autostop_flags(idle_minutes_to_autostop, down, wait_for)
        return self._submit("launch", task, cluster_name, options, config, None, None, send)

    def exec(
        self,
        task: Task,
        cluster_name: str | None = None,
        *,
        outputs: Outputs | None = None,
        config: Config | None = None,
        origin: Origin | None = None,
        progress: Progress | None = None,
    ) -> Job:
        declared = self._declare(outputs)
        asked = {"outputs": declared}
        send = functools.partial(self._send_job, approval=Approval(self.connection, None))
        job = self._submit("exec", task, cluster_name, asked, config, origin, progress, send)
        return self._awaiting(job, declared)

    def receive_results(self, progress: Progress | None = None) -> list[Arrival]:
        """Fetch the outputs of this machine's jobs that ended unwatched. It starts no broker."""
        if not self.connection.home.awaits_results:
            return []
        from sky_jupyter.client.results.fetching import Fetcher

        arrivals = Fetcher(self.connection, progress).catch_up()
        self.await_results()
        return arrivals

    def await_results(self) -> None:
        """In a kernel, have them fetched in the background as their jobs end."""
        if in_kernel():
            from sky_jupyter.client.results.courier import send_courier

            send_courier(self.connection)

    def status(
        self, cluster_names: Names | None = None, *, refresh: bool = False
    ) -> Listing[ClusterInfo]:
        names = listed(cluster_names)
        if refresh:
            found = self.connection.send("POST", "/clusters/refresh", {"names": names})
        else:
            found = self.connection.get("/clusters", name=names)
        return read_listing(ClusterInfo, found)

    def words(self, path: str, field: str) -> list[str]:
        """One field of a listing, for completion. Never starts a broker, waits long or raises."""
        try:
            found = self.connection.peek(path, 1) or []
        except SkyError:
            return []
        return list(dict.fromkeys(str(each[field]) for each in found))

    def queue(
        self, cluster_names: Names | None = None, *, skip_finished: bool = False
    ) -> Listing[JobInfo]:
        found = self.connection.get("/jobs", cluster=listed(cluster_names), active=skip_finished)
        return read_listing(JobInfo, found)

    def job(self, cluster_name: str, job_id: int | None = None) -> Job:
        found = self.connection.get("/jobs/find", cluster=cluster_name, id=job_id)
        return Job(self.connection, from_json(JobInfo, found))

    def cancel(
        self, cluster_name: str, job_ids: int | Iterable[int] | None = None, *, all: bool = False
    ) -> Operation[JobInfo]:
        ids = job_ids if job_ids is None else [job_ids] if isinstance(job_ids, int) else [*job_ids]
        if all and ids is not None:
            raise UsageError("Cancel takes job ids or all jobs, not both.")
        if ids is None:
            # Chosen first and named, since "the latest" would not be safe to send twice.
            active = self.queue(glob.escape(cluster_name), skip_finished=True)
            # Cancelling a session loses its variables, so it is the last to be guessed at.
            plain = [job for job in active if job.session is None] or active
            running = [job for job in plain if job.started_at]
            ids = [job.id for job in (active[::-1] if all else (running or plain)[:1])]
        body = {"cluster": cluster_name, "ids": ids}
        found = self.connection.send("POST", "/jobs/cancel", body)
        return Operation(self.connection, "cancel", [from_json(JobInfo, each) for each in found])

    def stop(self, cluster_names: Names) -> Operation[ClusterInfo]:
        return self._change("stop", cluster_names)

    def start(
        self,
        cluster_names: Names,
        *,
        idle_minutes_to_autostop: float | None = None,
        down: bool = False,
        wait_for: str | None = None,
        retry_until_up: bool = False,
    ) -> Operation[ClusterInfo]:
        flags = _autostop_flags(idle_minutes_to_autostop, down, wait_for)
        options = {"autostop": flags and vars(flags), "retry_until_up": retry_until_up}
        config = read_config(self.connection.home).to_json()
        return self._change("start", cluster_names, config=config, **options)

    def autostop(self, cluster_names: Names, wanted: AutostopInfo | None) -> Listing[ClusterInfo]:
        body = {"names": listed(cluster_names), "autostop": wanted and vars(wanted)}
        found = self.connection.send("POST", "/clusters/autostop", body)
        return read_listing(ClusterInfo, found)

    def endpoints(self, cluster_names: Names | None = None) -> Listing[EndpointInfo]:
        body = {"names": [] if cluster_names is None else listed(cluster_names)}
        with contextlib.suppress(VersionMismatch):
            return read_listing(
                EndpointInfo, self.connection.send("POST", "/clusters/endpoints", body)
            )
        # A broker without that route has only nodes that are reached at their own address.
        found = [
            EndpointInfo(cluster.name, port, f"{f'[{ip}]' if ':' in ip else ip}:{port}")
            for cluster in self.status(cluster_names)
            if cluster.status is ClusterStatus.UP
            for ip in cluster.node_ips[:1]
            for port in cluster.ports
        ]
        return Listing(EndpointInfo, found)

    def hook_log(self, cluster_name: str) -> str:
        return str(self.connection.get("/clusters/hook-log", name=cluster_name)["log"])

    def down(self, cluster_names: Names, *, purge: bool = False) -> Operation[ClusterInfo]:
        return self._change("down", cluster_names, purge=purge)

    def check(self, names: Names = (), *, config: Config | None = None) -> Listing[ProviderInfo]:
        body = {
            "names": ["kubernetes" if name.lower() == "k8s" else name for name in listed(names)],
            "config": read_config(self.connection.home, config).to_json(),
            "environment": self.connection.callers_environment(),
        }
        found = self.connection.send("POST", "/providers/check", body)
        return read_listing(ProviderInfo, found)

    def set_secret(self, name: str, value: str) -> SecretInfo:
        found = self.connection.send("PUT", _secret_path(name), {"value": value})
        return from_json(SecretInfo, found)

    def list_secrets(self) -> Listing[SecretInfo]:
        return read_listing(SecretInfo, self.connection.get("/secrets"))

    def delete_secret(self, name: str) -> None:
        self.connection.send("DELETE", _secret_path(name))

    def api_start(self) -> BrokerInfo:
        return self._with_url(from_json(BrokerInfo, self.connection.get("/info")))

    def api_info(self) -> BrokerInfo | None:
        found = self.connection.peek("/info", 10)
        return None if found is None else self._with_url(from_json(BrokerInfo, found))

    def api_stop(self) -> bool:
        if remote := self.connection.remote:
            raise UsageError(
                "`api stop` acts on this machine's broker, but you are using the one at "
                f"{remote.url}.",
                fix="Run it on that machine. To use this one, run `api logout`, and unset "
                f"{discovery.URL_VARIABLE} and api_server.endpoint.",
            )
        return broker_process.stop(self.connection.home)

    def api_logs(self, tail: int | None = None) -> str:
        if self.connection.remote:
            return str(self.connection.get("/log", tail=tail)["log"])
        return broker_process.read_log(self.connection.home, tail)

    def _submit(
        self,
        verb: str,
        task: Task,
        cluster_name: str | None,
        options: dict[str, Any],
        config: Config | None,
        origin: Origin | None,
        progress: Progress | None,
        send: Callable[[Submission], R | list[str]],
    ) -> R:
        from sky_jupyter.client.submitting import check_is_task, submit
        from sky_jupyter.spec import check_cluster_name

        check_is_task(verb, task)
        cluster_name = default_cluster_name() if cluster_name is None else cluster_name
        check_cluster_name(cluster_name)
        return submit(
            self.connection,
            verb,
            task,
            cluster_name,
            send,
            options=options,
            config=config,
            origin=origin or Origin(f"sky.{verb}()"),
            progress=progress,
        )

    def _declare(self, outputs: Outputs | None) -> list[Output]:
        if outputs is None:
            return []
        from sky_jupyter.client.results.declaring import declare

        return declare(outputs, self.connection.home)

    def _awaiting(self, job: Job, outputs: list[Output]) -> Job:
        if outputs and not job.info.outputs:
            message = "The broker is older than this client, so no outputs will come back."
            job.notices.append(Notice(f"{message} For a new one:", ["api", "stop"]))
        elif outputs:
            from sky_jupyter.client.results.tickets import Tickets

            targets = {each.path: each.target for each in outputs}
            Tickets(self.connection).issue(job.info.uid, targets)
            self.await_results()
        return job

    def _send_job(self, submission: Submission, approval: Approval) -> Job | list[str]:
        admitted = approval.submit("/jobs", submission, Admitted)
        if admitted.job:
            return Job(self.connection, admitted.job, admitted.notices)
        return admitted.missing_trees

    def _change(self, verb: str, cluster_names: Names, **options: Any) -> Operation[ClusterInfo]:
        body = {"names": listed(cluster_names), **options}
        found = self.connection.send("POST", f"/clusters/{verb}", body)
        return Operation(self.connection, verb, [from_json(ClusterInfo, each) for each in found])

    def _with_url(self, info: BrokerInfo) -> BrokerInfo:
        address = self.connection.find()
        return dataclasses.replace(info, url=address.url if address else "")


def default_client() -> Client:
    """The client for the broker that the environment or the login names now."""
    return _client_for(Home.from_environment(), discovery.remote_broker(), os.getpid())


@functools.lru_cache(maxsize=8)
def _client_for(home: Home, remote: discovery.BrokerAddress | None, _pid: int) -> Client:
    # By pid too: a forked child must not share its parent's sockets.
    return Client(home, remote)


def _autostop_flags(
    idle_minutes: float | None, down: bool, wait_for: str | None
) -> AutostopFlags | None:
    flags = AutostopFlags(idle_minutes, down, wait_for)
    return None if flags == AutostopFlags() else flags


def _secret_path(name: str) -> str:
    from sky_jupyter.spec.names import check_env_name

    check_env_name(name)
    return f"/secrets/{quote(name, safe='')}"
