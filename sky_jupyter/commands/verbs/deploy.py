"""`api deploy` and `api undeploy`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.plan_view import Approval
from sky_jupyter.commands.variables import read_assignments
from sky_jupyter.commands.verbs.shared import ASYNC, YES, see_through
from sky_jupyter.errors import Run
from sky_jupyter.home import Home

if TYPE_CHECKING:
    from sky_jupyter.plan_records import Plan

CLUSTER = Flag(
    "-c --cluster", "The broker's cluster. By default, sky-broker.", "NAME", Kind.CLUSTER, not_blank
)
# Each sets the key of `resources` that has its name.
_RESOURCES = (
    Flag("--infra", "Where to launch it, such as aws/us-east-1 or ssh/lab.", "INFRA"),
    Flag("--cpus", "Its CPUs. By default, 1+.", "CPUS"),
    Flag("--memory", "Its memory, in GB. By default, 2+.", "GB"),
    Flag("-t --instance-type", "The provider's own name for the machine.", "TYPE"),
    Flag("--disk-size", "The size of its disk, in GB.", "GB"),
)
PORT = Flag("--port", "Where it listens. By default, 46580.", "PORT", convert=whole_number(1))
ADDRESS = Flag("--address", "How clients reach it, if not at its own address.", "HOST[:PORT]")
SEND = Flag(
    "--send-credentials",
    "Give it your credentials for a provider, and enable that.",
    "PROVIDER",
    repeats=True,
)
ENABLE = Flag("--enable", "Enable a provider by the host's own identity.", "PROVIDER", repeats=True)
CONFIG = Flag("--broker-config", "A file to be its config.yaml.", "PATH", Kind.PATH)
ENV = Flag(
    "--env",
    "Set a variable for its installation and for it, such as a mirror or a proxy.",
    "NAME[=VALUE]",
    Kind.VARIABLE,
    repeats=True,
)
OFFLINE = Flag("--offline", "Send this environment's packages, for a host without internet.")
ONLINE = Flag("--online", "Have the host download its packages. This is the default.")
BOOT = Flag("--boot", "Start it after a reboot, by cron or systemd. This is the default.")
NO_BOOT = Flag("--no-boot", "Do not start it after a reboot.")
DRYRUN = Flag("--dryrun", "Show the price and the credentials. Launch and send nothing.")
FORCE = Flag("-f --force", "Go on although it supervises something, or does not answer.")
KEEP = Flag("--keep-cluster", "Remove the broker, its state and its credentials, and no more.")
PURGE = Flag(
    "-p --purge", "Forget the cluster even if its provider cannot confirm that it is gone."
)


def _deploy(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.deploy.deploying import DEFAULT_CLUSTER, Deployment, Wishes

    wishes = Wishes(
        cluster=args.get(CLUSTER) or DEFAULT_CLUSTER,
        resources={flag.keyword: args.get(flag) for flag in _RESOURCES if args.has(flag)},
        port=args.get(PORT),
        address=args.get(ADDRESS),
        send_credentials=args.all(SEND),
        enable=args.all(ENABLE),
        config_file=args.get(CONFIG),
        envs=read_assignments(args.words(ENV), ENV.name),
        offline=args.switch(OFFLINE, ONLINE),
        at_boot=args.switch(BOOT, NO_BOOT),
    )
    deployment = Deployment(Home.from_environment(), wishes)
    front.say(deployment.terms)
    if args.has(DRYRUN):
        front.say("This was a dry run: nothing was launched or sent.")
        return
    if not args.has(YES):
        front.confirm("Deploy it?")

    def approve(plan: Plan) -> None:
        if (plan.most_hourly_usd or 0) > (deployment.plan.most_hourly_usd or 0):
            Approval(front, asks=not args.has(YES))(plan)

    broker = deployment.carry_out(front.watch, front.say, front.warn, approve)
    front.say(
        f"The broker is running at {broker.url}, and this machine's kernels, commands and sidebar "
        f"now use it. To go back to this machine's own: {front.spell('api', 'logout')}"
    )


def _undeploy(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.deploy.deploying import DEFAULT_CLUSTER
    from sky_jupyter.client.deploy.undeploying import Undeployment

    args.refuse_together(KEEP, PURGE)
    name = args.get(CLUSTER) or DEFAULT_CLUSTER
    undeployment = Undeployment(Home.from_environment(), name)
    asks = front.can_ask and not args.has(YES)
    if not (asks or args.has(FORCE)):
        same = [flag.name for flag in (KEEP, PURGE) if args.has(flag)]
        undeployment.refuse_if_busy(Run("api", "undeploy", "-c", name, *same, FORCE.name))
    if undeployment.warning:
        front.warn(undeployment.warning)
    if asks:
        what = "the broker on" if args.has(KEEP) else "the broker and its cluster"
        front.confirm(f"Delete {what} {name}, with all logs and results there?")
    down = undeployment.carry_out(front.warn, keep_cluster=args.has(KEEP), purge=args.has(PURGE))
    if down is None:
        front.say(f"The broker is removed. Cluster {name} stays up, and has no autostop.")
        return
    see_through(
        front,
        args,
        down,
        name_of=lambda cluster: cluster.name,
        doing="Deleting",
        outcome=lambda cluster: f"Cluster {cluster.name} is {cluster.status.lower()}.",
    )


def warn_of_brokers(front: Frontend, names: Sequence[str]) -> None:
    """For a command that ends clusters, now or when they are idle."""
    from sky_jupyter.client.deploy.undeploying import Undeployment, brokers_among

    for name in brokers_among(front.client, names):
        busy = Undeployment(front.client.connection.home, name).warning
        front.warn(f"A deployed broker runs on cluster {name}, and ends with it. {busy or ''}")


DEPLOY = Command(
    "deploy",
    "Put a broker on a cluster that stays on, or upgrade the one there, and log in to it.",
    _deploy,
    flags=(
        *(CLUSTER, *_RESOURCES, PORT, ADDRESS, SEND, ENABLE, CONFIG, ENV),
        *(OFFLINE, ONLINE, BOOT, NO_BOOT, DRYRUN, YES),
    ),
    example="--infra ssh/lab --send-credentials aws",
)
UNDEPLOY = Command(
    "undeploy",
    "Delete a deployed broker and its cluster, also when it does not answer.",
    _undeploy,
    flags=(CLUSTER, FORCE, KEEP, PURGE, YES, ASYNC),
)
