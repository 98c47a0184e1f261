"""`serve`: making, changing and listing services."""

from __future__ import annotations

import contextlib
import glob
import json
from typing import TYPE_CHECKING

from sky_jupyter.commands import service_views
from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.plan_view import DRYRUN_FLAGS, is_dry_run, show_dry_run
from sky_jupyter.commands.slips import warn_of_slips
from sky_jupyter.commands.task_flags import TASK_FLAGS
from sky_jupyter.commands.task_input import read_tasks
from sky_jupyter.commands.verbs import serve_access, serve_down, serve_logs, tasks
from sky_jupyter.commands.verbs.others import WHOSE
from sky_jupyter.commands.verbs.shared import ASYNC, SERVICE, YES, submitting
from sky_jupyter.commands.views import VERBOSE, LiveTable, Section, wants_json
from sky_jupyter.errors import NotFound, Run, SkyError, UsageError

if TYPE_CHECKING:
    from sky_jupyter.client.service import ServiceHandle
    from sky_jupyter.service_records import GatewayOptions, ServiceInfo
    from sky_jupyter.spec import Task


def _listen(text: str) -> tuple[str | None, int | None]:
    from sky_jupyter.client.services import parse_listen

    return parse_listen(text)


NAME = Flag(
    "-n --name --service-name",
    "The service. By default, it is named after the task, or else the notebook.",
    "SERVICE",
    Kind.SERVICE,
    not_blank,
)
GATEWAY = Flag(
    "--gateway", "Where the balancer runs. By default, local.", "INFRA", convert=not_blank
)
LISTEN = Flag(
    "--listen",
    "Where the balancer listens. By default, a free port: on loopback if it is local.",
    "[ADDRESS][:PORT]",
    convert=_listen,
)
DOMAIN = Flag(
    "--domain", "Get a certificate for this name by ACME, and use it.", "NAME", convert=not_blank
)
NO_TLS = Flag("--no-tls", "Serve plain HTTP.")
NO_TOKEN = Flag("--no-token", "Let in whoever can reach it.")
MODE = Flag(
    "--mode",
    "rolling (the default) mixes the versions for a while. blue_green switches all at once.",
    "MODE",
    choices=("rolling", "blue_green"),
)
DETACH = Flag("-d --detach-run", "Return once it is recorded. A cell's display stays live.")
RERUN = Flag("--rerun", "Launch new replicas even if nothing has changed.")
# Elsewhere `serve up` only ever makes a new service.
RERUN_CELL = Flag("--rerun", RERUN.help, notebook_only=True)
VERSION = Param(
    "VERSION", "By default, the last that worked before the newest.", convert=whole_number(1)
)
LISTED = Param(
    "SERVICE", "Names or globs. By default, every service.", Kind.SERVICE, not_blank, repeats=True
)
ENDPOINT = Flag("--endpoint", "Print one service's URL.")

_GATEWAY_FLAGS = (GATEWAY, LISTEN, DOMAIN, NO_TLS, NO_TOKEN)
_VERSION_FLAGS = (MODE, DETACH, ASYNC, YES)
# Here -n names the service.
_TASK_FLAGS = (tasks.CONFIG, *(flag for flag in TASK_FLAGS if "-n" not in flag.names))


def _up(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.service_records import GatewayOptions

    host, port = args.get(LISTEN) or (None, None)
    gateway = GatewayOptions(
        args.get(GATEWAY), host, port, args.get(DOMAIN), args.has(NO_TLS), args.has(NO_TOKEN)
    )
    is_dry, name, task = is_dry_run(args), args.get(NAME), _read_task(front, args)
    if is_dry:
        plan = front.client.serve.plan(task, name, gateway, tasks.read_config(args))
        show_dry_run(front, args, plan)
        return
    if front.can_ask:
        _show_plan_if_paid(front, args, task, gateway)
    _submit(front, args, task, name, gateway, RERUN_CELL)


def _show_plan_if_paid(
    front: Frontend, args: Arguments, task: Task, gateway: GatewayOptions
) -> None:
    """It does not ask, or a script that is run from a terminal would wait for an answer."""
    from sky_jupyter.plan_text import as_text

    # Where there is no plan, as for a name that is taken, the submission decides what to say.
    with contextlib.suppress(SkyError):
        plan = front.client.serve.plan(task, args.get(NAME), gateway, tasks.read_config(args))
        if any(step.choice.hourly_usd for step in plan.steps):
            front.say(as_text(plan))


def _update(front: Frontend, args: Arguments) -> None:
    _submit(front, args, _read_task(front, args), args.get(SERVICE), None, RERUN)


def _read_task(front: Frontend, args: Arguments) -> Task:
    tasks.require_task(args, "a task file or a shell command")
    task = read_tasks(front, args).only_task()
    warn_of_slips(front, task)
    return task


def _submit(
    front: Frontend,
    args: Arguments,
    task: Task,
    name: str | None,
    gateway: GatewayOptions | None,
    rerun: Flag,
) -> None:
    config = tasks.read_config(args)
    with submitting(front, "serve", "status") as progress:
        service = front.client.serve.submit(
            args.path[-1],
            task,
            name,
            gateway=gateway,
            mode=args.get(MODE) or MODE.choices[0],
            rerun=args.has(rerun),
            config=config,
            origin=tasks.origin_of(front, args, rerun),
            progress=progress,
        )
    _watch(front, args, service)


def _rollback(front: Frontend, args: Arguments) -> None:
    service = front.client.serve.rollback(args.get(SERVICE), args.get(VERSION), args.get(MODE))
    _watch(front, args, service)


def _watch(front: Frontend, args: Arguments, service: ServiceHandle) -> None:
    front.watch_service(service, detach=args.has(DETACH) or args.has(ASYNC))


def _status(front: Frontend, args: Arguments) -> list[ServiceInfo] | None:
    args.refuse_together(ENDPOINT, VERBOSE)
    args.refuse_together(ENDPOINT, *WHOSE)
    names = args.all(LISTED)
    wants_rows = args.has(ENDPOINT) or wants_json(args) or front.others_client
    if len(names) == 1 and not (glob.has_magic(names[0]) or wants_rows):
        front.show_service(front.client.serve.find(names[0]), verbose=args.has(VERBOSE))
        return None
    services = front.client.serve.status(names)
    if not args.has(ENDPOINT):
        return services
    endpoint = _endpoint(services)
    front.write(json.dumps(endpoint) if wants_json(args) else endpoint)
    return None


def _endpoint(services: list[ServiceInfo]) -> str:
    if not services:
        raise NotFound("No service matches.", fix=Run("serve", "status"))
    if len(services) > 1:
        raise UsageError(f"A URL is for one service, and {len(services)} match.", fix="Name one.")
    (service,) = services
    if service.endpoint is None:
        raise NotFound(
            f"Service {service.name!r} has no URL yet. {service.reason or ''}".rstrip(),
            fix=Run("serve", "status", service.name),
        )
    return service.endpoint


SERVE = Group(
    "serve",
    "Run a task as a service: replicas behind one HTTPS address.",
    members=(
        Command(
            "up",
            "Make a service, and follow it until it is ready. A changed cell updates its service.",
            _up,
            params=(tasks.ENTRY,),
            flags=(NAME, *_GATEWAY_FLAGS, *DRYRUN_FLAGS, *_VERSION_FLAGS, RERUN_CELL, *_TASK_FLAGS),
            takes_body=True,
            example="-n chat service.yaml",
        ),
        Command(
            "update",
            "Give a service a new version, and follow it until the old one is gone.",
            _update,
            params=(SERVICE, tasks.ENTRY),
            flags=(*_VERSION_FLAGS, RERUN, *_TASK_FLAGS),
            takes_body=True,
            example="chat service.yaml --mode blue_green",
        ),
        Command(
            "rollback",
            "Bring an earlier version back, as a new one.",
            _rollback,
            params=(SERVICE, VERSION),
            flags=_VERSION_FLAGS,
            example="chat 2",
        ),
        Command(
            "status",
            "List services and their replicas. One name adds its versions and a curl line.",
            _status,
            params=(LISTED,),
            flags=(ENDPOINT, *WHOSE),
            view=LiveTable(
                *service_views.SERVICE_COLUMNS,
                empty=service_views.SERVICE_TABLE.empty,
                select=lambda args, fleet: fleet.services(args.all(LISTED)),
                below=lambda front, args, services: [
                    Section(
                        "Replicas",
                        service_views.ALL_REPLICAS_TABLE,
                        service_views.all_replicas(services),
                        lambda fleet: service_views.all_replicas(fleet.services(args.all(LISTED))),
                    )
                ],
            ),
            unsupported="--config",
            example="chat",
        ),
        serve_logs.LOGS,
        serve_down.DOWN,
        *serve_access.COMMANDS,
    ),
)
