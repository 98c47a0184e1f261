"""`volumes`: disks that outlive clusters."""

from __future__ import annotations

import fnmatch
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import one_line
from sky_jupyter.commands.verbs.deleting import chosen_patterns, question_about_data
from sky_jupyter.commands.verbs.shared import YES
from sky_jupyter.commands.verbs.tasks import CONFIG, read_config
from sky_jupyter.commands.views import Column, Table, moment
from sky_jupyter.errors import NotFound, Run, UsageError

if TYPE_CHECKING:
    from sky_jupyter.fleet_records import VolumeInfo, VolumeRequest

FILE = Param(
    "FILE", "The volume's YAML file. A cell's body may stand for it.", Kind.PATH, not_blank
)
# By the key of the file that each replaces.
FIELDS = {
    "name": Flag("-n --name", "The volume's name.", "NAME"),
    "infra": Flag("--infra", "k8s, or k8s/CONTEXT.", "INFRA"),
    "type": Flag("--type", "k8s-pvc, which is the default.", "TYPE"),
    "size": Flag("--size", "In GB, or with a unit, such as 100Gi or 1TB.", "SIZE"),
}
USE_EXISTING = Flag("--use-existing", "Take the claim of that name, which was made elsewhere.")
CHOSEN = Param("VOLUME", "Names or globs.", convert=not_blank, repeats=True)
ALL = Flag("-a --all", "Every volume.")


def _apply(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.volumes import apply_volume

    request, config = _read_request(args), read_config(args)
    if not (args.has(YES) or request.use_existing):
        front.confirm(f"Make volume {request.name} of {request.size_gb} GB, unless it is there?")
    volume = apply_volume(front.client, request, config)
    state = f"Volume {volume.name} is {volume.status}: {volume.size_gb} GB on {volume.infra}."
    front.say(one_line(f"{state} {volume.reason or ''}".strip()))


def _read_request(args: Arguments) -> VolumeRequest:
    from sky_jupyter.client.volumes import read_volume
    from sky_jupyter.spec.volumes import read_volume_text

    flags = {key: args.get(flag) for key, flag in FIELDS.items()}
    flags["use_existing"] = args.has(USE_EXISTING) or None
    if not args.body:
        return read_volume(args.get(FILE), flags)
    if args.has(FILE):
        raise UsageError(
            f"The line gives the file {args.get(FILE)}, and the cell has a body too.",
            fix="Keep one of the two. To name a volume, write -n NAME.",
        )
    return read_volume_text(args.body.text, "the cell", flags, args.body.first_line)


def _list(front: Frontend, args: Arguments) -> list[VolumeInfo]:
    from sky_jupyter.client.volumes import list_volumes

    return list_volumes(front.client, read_config(args))


def _delete(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.volumes import delete_volume

    patterns = chosen_patterns(args, CHOSEN, ALL, listed_by="ls")
    if not (chosen := _matching(_list(front, args), patterns)):
        front.say("No volume matches.")
        return
    if not args.has(YES):
        made = [each.name for each in chosen if not each.use_existing]
        taken = [each.name for each in chosen if each.use_existing]
        front.confirm(question_about_data(made, taken, release="let go of"))
    for volume in chosen:
        if delete_volume(front.client, volume.name, read_config(args)).use_existing:
            front.say(f"Let go of volume {volume.name}. Its claim and data are kept.")
        else:
            front.say(f"Deleted volume {volume.name}.")


def _matching(volumes: list[VolumeInfo], patterns: list[str]) -> list[VolumeInfo]:
    names = [volume.name for volume in volumes]
    for pattern in patterns:
        if pattern not in names and not set(pattern) & set("*?["):
            raise NotFound(f"There is no volume {pattern!r}.", fix=Run("volumes", "ls"))
    return [v for v in volumes if any(fnmatch.fnmatchcase(v.name, each) for each in patterns)]


_TABLE = Table(
    Column("Name"),
    Column("Status"),
    Column("Size", lambda volume: f"{volume.size_gb} GB"),
    Column("Infra"),
    Column("Mode", lambda volume: volume.access_mode),
    Column("Used by", lambda volume: ", ".join(volume.used_by)),
    Column("Namespace", verbose=True),
    Column("Class", lambda volume: volume.storage_class, verbose=True),
    Column("Made", lambda volume: "elsewhere" if volume.use_existing else "here", verbose=True),
    moment("Created", "created_at", verbose=True),
    Column("Reason", sparse=True),
    empty="No volumes.",
)

VOLUMES = Group(
    "volumes",
    "Keep data on Kubernetes disks that outlive clusters.",
    members=(
        Command(
            "apply",
            "Make a volume, unless it is there as asked for.",
            _apply,
            params=(FILE,),
            flags=(*FIELDS.values(), USE_EXISTING, YES, CONFIG),
            takes_body=True,
            unsupported="--async",
            example="-n data --size 100",
        ),
        Command("ls", "List volumes.", _list, flags=(CONFIG,), view=_TABLE),
        Command(
            "delete",
            "Delete volumes and their data. One made elsewhere is only let go of.",
            _delete,
            params=(CHOSEN,),
            flags=(ALL, YES, CONFIG),
            unsupported="--async --purge",
            example="data",
        ),
    ),
)
