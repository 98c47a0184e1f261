"""Every command."""

from __future__ import annotations

from sky_jupyter.commands.declare import Group
from sky_jupyter.commands.verbs import api, clusters, jobs, providers, secrets, tasks

TABLE = Group(
    "sky",
    "Run SkyPilot tasks from a notebook or a terminal.",
    members=(
        tasks.LAUNCH,
        tasks.EXEC,
        clusters.STATUS,
        jobs.QUEUE,
        jobs.LOGS,
        jobs.CANCEL,
        clusters.STOP,
        clusters.START,
        clusters.DOWN,
        providers.CHECK,
        tasks.VALIDATE,
        secrets.SECRET,
        api.API,
    ),
    unsupported="autostop bench cost-report dashboard gpus jobs local serve show-gpus ssh storage "
    "volumes",
)
