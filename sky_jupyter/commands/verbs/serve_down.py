"""`serve down`, for whole services or for one replica."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Kind, Param, not_blank, whole_number
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.verbs.deleting import PURGE, chosen_patterns, take_down
from sky_jupyter.commands.verbs.others import USER
from sky_jupyter.commands.verbs.shared import ASYNC, YES, waiting
from sky_jupyter.errors import Run, ServiceFailed, UsageError

if TYPE_CHECKING:
    from sky_jupyter.client.service import ServiceHandle


CHOSEN = Param("SERVICE", "Names or globs.", Kind.SERVICE, not_blank, repeats=True)
ALL = Flag("-a --all", "Every service.")
REPLICA = Flag(
    "--replica-id",
    "Remove only this replica. Another takes its place if one is needed.",
    "ID",
    convert=whole_number(1),
)


def _down(front: Frontend, args: Arguments) -> None:
    args.refuse_together(ALL, REPLICA)
    args.refuse_together(USER, REPLICA)
    names = chosen_patterns(args, CHOSEN, ALL, listed_by="status")
    if args.has(REPLICA):
        _remove_replica(front, args)
    else:
        loss = "with every replica and the URL"
        take_down(front, args, front.client.serve, names, noun="service", loss=loss)


def _remove_replica(front: Frontend, args: Arguments) -> None:
    if len(args.all(CHOSEN)) > 1:
        raise UsageError("--replica-id is for one service.", fix="Name one.")
    service, number = front.client.serve.find(args.get(CHOSEN)), args.get(REPLICA)
    if not args.has(YES):
        front.confirm(f"Delete replica {number} of {service.name}?")
    front.client.serve.terminate_replica(service.name, number, purge=args.has(PURGE))
    front.say(f"Draining and deleting replica {number} of {service.name}.")
    if args.has(ASYNC):
        return
    with waiting(front):
        _wait_for_removal(service, number)
    front.say(f"Replica {number} of {service.name} is deleted.")


def _wait_for_removal(service: ServiceHandle, number: int) -> None:
    from sky_jupyter.service_records import ServiceInfo

    with contextlib.closing(service.follow()) as updates:
        for info in (each for each in updates if isinstance(each, ServiceInfo)):
            replica = next((each for each in info.replicas if each.id == number), None)
            if replica and replica.status == "FAILED_CLEANUP":
                raise ServiceFailed(
                    f"Replica {number} may still run and cost money. {replica.reason or ''}",
                    fix=Run("serve", "down", "--purge", info.name, "--replica-id", str(number)),
                )
            if replica is None or (replica.ended_at and replica.status.startswith("FAILED")):
                return


DOWN = Command(
    "down",
    "Delete services, with their replicas and gateways. Their logs are kept.",
    _down,
    params=(CHOSEN,),
    flags=(ALL, PURGE, REPLICA, USER, YES, ASYNC),
    unsupported="--config",
    example="chat",
)
