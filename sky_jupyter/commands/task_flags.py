"""The flags that override a task file, shared by every command that takes a task."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Flag, Kind
from sky_jupyter.commands.variables import read_assignments

if TYPE_CHECKING:
    from sky_jupyter.spec import Overrides

# Each sets the attribute of Overrides that has its name.
_PLAIN = (
    Flag("-n --name", "The task's name.", "NAME"),
    Flag("--workdir", "The folder to send, in which the task runs.", "DIR", Kind.PATH),
    Flag("--git-url", "A repository to use as the workdir.", "URL"),
    Flag("--git-ref", "Its branch, tag or commit.", "REF"),
    Flag("--infra", "Where to run: CLOUD, CLOUD/REGION or CLOUD/REGION/ZONE.", "INFRA"),
    Flag("--cloud", "The first part of --infra.", "CLOUD"),
    Flag("--region", "The second part of --infra.", "REGION"),
    Flag("--zone", "The third part of --infra.", "ZONE"),
    Flag("--num-nodes", "How many nodes.", "COUNT"),
    Flag("--cpus", "CPUs on each node: 4 for exactly four, 4+ for at least four.", "CPUS"),
    Flag("--memory", "Memory on each node, in GB: 16 or 16+.", "GB"),
    Flag("--gpus", "Accelerators on each node, such as A10:1 or T4:0.5.", "NAME:COUNT"),
    Flag("-t --instance-type", "The provider's own name for the machine.", "TYPE"),
    Flag("--disk-size", "The size of the OS disk, in GB.", "GB"),
    Flag("--disk-tier", "low, medium, high, ultra or best.", "TIER"),
    Flag("--network-tier", "standard or best.", "TIER"),
    Flag("--local-disk", "A disk attached to the machine, such as nvme:500+.", "DISK"),
    Flag("--image-id", "The machine or container image.", "IMAGE"),
    Flag("--priority", "From -1000 to 1000. Higher goes first.", "NUMBER"),
)
USE_SPOT = Flag("--use-spot", "Use preemptible machines.")
NO_USE_SPOT = Flag("--no-use-spot", "Use on-demand machines.")
PORTS = Flag("--ports", "Ports to open, such as 8080 or 8000-8010.", "PORTS", repeats=True)
ENV = Flag(
    "--env",
    "Set a variable. NAME alone copies it from your environment.",
    "NAME[=VALUE]",
    Kind.VARIABLE,
    repeats=True,
)
ENV_FILE = Flag(
    "--env-file", "Read variables from a dotenv file. --env wins.", "PATH", Kind.PATH, repeats=True
)
SECRET = Flag(
    "--secret",
    "As --env, but the value is never shown, and is masked in logs.",
    "NAME[=VALUE]",
    Kind.VARIABLE,
    repeats=True,
)
SECRET_FILE = Flag(
    "--secret-file",
    "Read secrets from a dotenv file. --secret wins.",
    "PATH",
    Kind.PATH,
    repeats=True,
)

TASK_FLAGS = (*_PLAIN, USE_SPOT, NO_USE_SPOT, PORTS, ENV, ENV_FILE, SECRET, SECRET_FILE)


def read_overrides(args: Arguments) -> Overrides:
    from sky_jupyter.spec import Overrides

    return Overrides(
        use_spot=args.switch(USE_SPOT, NO_USE_SPOT),
        ports=args.all(PORTS) or None,
        envs=_read_variables(args, ENV, ENV_FILE),
        secrets=_read_variables(args, SECRET, SECRET_FILE),
        **{flag.keyword: args.get(flag) for flag in _PLAIN},
    )


def _read_variables(args: Arguments, flag: Flag, file_flag: Flag) -> dict[str, str]:
    values: dict[str, str] = {}
    for path in args.all(file_flag):
        from sky_jupyter.spec import read_env_file

        values |= read_env_file(path)
    return values | read_assignments(args.words(flag), flag.name)
