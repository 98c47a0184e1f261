"""The SDK's functions for clusters, jobs, secrets and the broker."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar, overload

from sky_jupyter.client import Job, Listing, Operation, default_client
from sky_jupyter.client.client import Outputs
from sky_jupyter.client.others import client_about
from sky_jupyter.client.settings import sending_credentials
from sky_jupyter.plan_records import Plan
from sky_jupyter.records import (
    AutostopInfo,
    BrokerInfo,
    ClusterInfo,
    EndpointInfo,
    JobInfo,
    ProviderInfo,
    SecretInfo,
)
from sky_jupyter.result_records import Fetched

if TYPE_CHECKING:
    from sky_jupyter.spec import Task

_T = TypeVar("_T")


@overload
def launch(
    task: Task,
    cluster_name: str | None = None,
    *,
    no_setup: bool = False,
    idle_minutes_to_autostop: float | None = None,
    down: bool = False,
    wait_for: str | None = None,
    retry_until_up: bool = False,
    outputs: Outputs | None = None,
    send_credentials: bool = False,
    dryrun: Literal[False] = False,
) -> Job: ...
@overload
def launch(
    task: Task,
    cluster_name: str | None = None,
    *,
    no_setup: bool = False,
    idle_minutes_to_autostop: float | None = None,
    down: bool = False,
    wait_for: str | None = None,
    retry_until_up: bool = False,
    outputs: Outputs | None = None,
    send_credentials: bool = False,
    dryrun: Literal[True],
) -> Plan: ...
def launch(
    task: Task,
    cluster_name: str | None = None,
    *,
    no_setup: bool = False,
    idle_minutes_to_autostop: float | None = None,
    down: bool = False,
    wait_for: str | None = None,
    retry_until_up: bool = False,
    outputs: Outputs | None = None,
    send_credentials: bool = False,
    dryrun: bool = False,
) -> Job | Plan:
    """Run a task on a cluster, which is made or started if need be.

    Returns once the files are uploaded and the job is recorded. With no name, the cluster is
    named after the notebook, or else the working folder. `idle_minutes_to_autostop`, `down` and
    `wait_for` set its autostop. With `retry_until_up`, the job waits while every place is full.
    `outputs` names folders that come back when the job ends. With `send_credentials`, the nodes
    get the keys that they need to reach their buckets and to end their own bill.
    With `dryrun`, it returns the plan and its price, and records and uploads nothing.
    """
    client = default_client()
    return (client.plan_launch if dryrun else client.launch)(
        task,
        cluster_name,
        no_setup=no_setup,
        idle_minutes_to_autostop=idle_minutes_to_autostop,
        down=down,
        wait_for=wait_for,
        retry_until_up=retry_until_up,
        outputs=outputs,
        config=sending_credentials() if send_credentials else None,
    )


def exec(task: Task, cluster_name: str | None = None, *, outputs: Outputs | None = None) -> Job:
    """Sync the workdir and queue `run` on a cluster that is up. Returns as `launch` does."""
    return default_client().exec(task, cluster_name, outputs=outputs)


def status(
    cluster_names: str | Iterable[str] | None = None,
    *,
    refresh: bool = False,
    user: str | None = None,
    all_users: bool = False,
) -> Listing[ClusterInfo]:
    """List clusters, by name or glob. With `refresh`, ask their providers first."""
    return _with_results(client_about(user, all_users).status(cluster_names, refresh=refresh))


def queue(
    cluster_names: str | Iterable[str] | None = None,
    *,
    skip_finished: bool = False,
    user: str | None = None,
    all_users: bool = False,
) -> Listing[JobInfo]:
    """List the jobs of these clusters, or of all, newest first."""
    return _with_results(
        client_about(user, all_users).queue(cluster_names, skip_finished=skip_finished)
    )


def job(cluster_name: str, job_id: int | None = None) -> Job:
    """Return a cluster's job, by default its latest. Works after the cluster is deleted."""
    return _with_results(default_client().job(cluster_name, job_id))


def fetch(
    cluster_name: str,
    job_id: int | None = None,
    *,
    folder: str | Path | None = None,
    timeout: float | None = None,
) -> list[Fetched]:
    """Wait for a job to end, and bring its outputs to their places, or into `folder`."""
    return default_client().job(cluster_name, job_id).fetch(folder, timeout=timeout)


def _with_results(answer: _T) -> _T:
    """Whoever can learn from an answer that a job has ended also has its outputs."""
    for arrival in default_client().receive_results():
        arrival.warn()
    return answer


def logs(cluster_name: str, job_id: int | None = None, *, tail: int | None = None) -> str:
    """Return a job's log so far, or its last `tail` lines."""
    return job(cluster_name, job_id).logs(tail)


def download_logs(
    cluster_name: str, job_id: int | None = None, *, folder: str | Path | None = None
) -> Path:
    """Save a job's log so far under `folder`, by default `~/sky_logs`. Returns where."""
    from sky_jupyter.client.log_files import download_log

    return download_log(job(cluster_name, job_id), Path(folder) if folder else None)


def hook_logs(cluster_name: str) -> str:
    """Return the end of what the cluster's hooks printed when they last ran."""
    return default_client().hook_log(cluster_name)


def cancel(
    cluster_name: str,
    job_ids: int | Iterable[int] | None = None,
    *,
    all: bool = False,
    user: str | None = None,
) -> Operation[JobInfo]:
    """Cancel jobs, by default the latest that runs. Returns at once."""
    return client_about(user).cancel(cluster_name, job_ids, all=all)


def stop(cluster_names: str | Iterable[str], *, user: str | None = None) -> Operation[ClusterInfo]:
    """Cancel the clusters' jobs and stop them, keeping their disks. Returns at once."""
    return client_about(user).stop(cluster_names)


def start(
    cluster_names: str | Iterable[str],
    *,
    idle_minutes_to_autostop: float | None = None,
    down: bool = False,
    wait_for: str | None = None,
    retry_until_up: bool = False,
) -> Operation[ClusterInfo]:
    """Start stopped clusters, with the autostop that they had or a new one. Returns at once.

    With `retry_until_up`, the broker keeps trying while there is no room.
    """
    return default_client().start(
        cluster_names,
        idle_minutes_to_autostop=idle_minutes_to_autostop,
        down=down,
        wait_for=wait_for,
        retry_until_up=retry_until_up,
    )


def autostop(
    cluster_names: str | Iterable[str],
    idle_minutes: float | None,
    *,
    down: bool = False,
    wait_for: str = "jobs_and_ssh",
) -> Listing[ClusterInfo]:
    """Stop clusters, or with `down` delete them, once they are idle. None turns that off.

    Waits until the nodes have the setting, and from then on it holds with the broker off.
    """
    wanted = None if idle_minutes is None else AutostopInfo(idle_minutes, down, wait_for)
    return default_client().autostop(cluster_names, wanted)


def endpoints(cluster_names: str | Iterable[str] | None = None) -> Listing[EndpointInfo]:
    """List the open ports of clusters that are up, at the head's address."""
    return default_client().endpoints(cluster_names)


def down(
    cluster_names: str | Iterable[str], *, purge: bool = False, user: str | None = None
) -> Operation[ClusterInfo]:
    """Delete clusters and their disks. Logs are kept. Returns at once.

    With `purge`, a cluster is forgotten even if its provider cannot confirm that it is gone.
    """
    return client_about(user).down(cluster_names, purge=purge)


def check(providers: str | Iterable[str] = ()) -> Listing[ProviderInfo]:
    """Test and enable the named providers. With none, only report on them all."""
    return default_client().check(providers)


def set_secret(name: str, value: str) -> SecretInfo:
    """Store the value for a secret that tasks leave blank. It cannot be read back."""
    return default_client().set_secret(name, value)


def list_secrets() -> Listing[SecretInfo]:
    """List the stored secrets, without their values."""
    return default_client().list_secrets()


def delete_secret(name: str) -> None:
    """Remove a stored secret. Raises `NotFound` if there is none."""
    default_client().delete_secret(name)


def api_start() -> BrokerInfo:
    """Start the broker unless it runs. Any other call does that too."""
    return default_client().api_start()


def api_stop() -> bool:
    """Stop this machine's broker, and return whether it ran. Clusters and jobs go on."""
    return default_client().api_stop()


def api_info() -> BrokerInfo | None:
    """Describe the broker, or return None if it does not run."""
    return default_client().api_info()


def api_logs(tail: int | None = None) -> str:
    """Return the broker's log, or its last `tail` lines."""
    return default_client().api_logs(tail)
