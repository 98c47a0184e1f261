"""The SDK's functions for a broker that stays on."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from sky_jupyter.client.arguments import listed
from sky_jupyter.home import Home

if TYPE_CHECKING:
    from sky_jupyter.client import Job
    from sky_jupyter.records import BrokerInfo

log = logging.getLogger(__name__)


def api_deploy(
    cluster_name: str = "sky-broker",
    *,
    infra: str | None = None,
    cpus: float | str | None = None,
    memory: float | str | None = None,
    instance_type: str | None = None,
    disk_size: int | None = None,
    port: int | None = None,
    address: str | None = None,
    send_credentials: str | Iterable[str] = (),
    enable: str | Iterable[str] = (),
    broker_config: str | os.PathLike[str] | None = None,
    envs: Mapping[str, str] | None = None,
    offline: bool | None = None,
    boot: bool | None = None,
) -> BrokerInfo:
    """Put this version of the broker on a cluster, wait until it answers, and log in to it.

    The price and the credentials are first logged, as a warning. Raises `JobFailed` if it cannot
    be installed; the cluster then stays, and so does a broker that ran there.
    """
    from sky_jupyter.client.deploy.deploying import Deployment, Wishes

    sizes = {"cpus": cpus, "memory": memory, "instance_type": instance_type, "disk_size": disk_size}
    wishes = Wishes(
        cluster=cluster_name,
        resources={k: v for k, v in ({"infra": infra} | sizes).items() if v is not None},
        port=port,
        address=address,
        send_credentials=listed(send_credentials),
        enable=listed(enable),
        config_file=broker_config,
        envs=envs or {},
        offline=offline,
        at_boot=boot,
    )
    deployment = Deployment(Home.from_environment(), wishes)
    log.warning("%s", deployment.terms)
    return deployment.carry_out(_wait_for, log.info, log.warning)


def api_undeploy(
    cluster_name: str = "sky-broker",
    *,
    force: bool = False,
    keep_cluster: bool = False,
    purge: bool = False,
) -> None:
    """Delete a deployed broker and its cluster, and wait for that.

    Without `force`, it raises `UsageError` if the broker supervises anything or does not answer.
    """
    from sky_jupyter.client.deploy.undeploying import Undeployment

    undeployment = Undeployment(Home.from_environment(), cluster_name)
    if not force:
        undeployment.refuse_if_busy("To go on all the same, give force=True.")
    if undeployment.warning:
        log.warning("%s", undeployment.warning)
    if down := undeployment.carry_out(log.warning, keep_cluster=keep_cluster, purge=purge):
        down.wait()


def _wait_for(job: Job) -> None:
    from sky_jupyter.errors import JobFailed

    job.wait()
    if job.info.status == "FAILED":
        raise JobFailed(f"The broker could not be installed.\n{job.logs(tail=10)}".rstrip())
    job.raise_for_status()
