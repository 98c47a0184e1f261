"""`storage`: buckets, and what they hold."""

from __future__ import annotations

import fnmatch
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.text import data_size, one_line, timestamp
from sky_jupyter.commands.verbs.deleting import chosen_patterns, question_about_data
from sky_jupyter.commands.verbs.reach import report_copy
from sky_jupyter.commands.verbs.shared import YES
from sky_jupyter.commands.verbs.tasks import CONFIG, read_config
from sky_jupyter.commands.views import Column, Table, moment
from sky_jupyter.errors import Run, UsageError

if TYPE_CHECKING:
    from sky_jupyter.storage_records import StorageInfo

PLACE = Param("BUCKET", "List its objects instead: a URL, or NAME[/KEY].", convert=not_blank)
RECURSIVE = Flag("-r --recursive", "With a BUCKET, the objects in every folder.")
NAME = Param("NAME", "The bucket's name.", convert=not_blank, required=True)
SOURCE = Param("SOURCE", "A folder whose contents to upload.", Kind.PATH, not_blank)
STORE = Flag("--store", "Such as s3 or gcs. By default a folder in the broker's home.", "STORE")
CHOSEN = Param("NAME", "Names or globs.", convert=not_blank, repeats=True)
ALL = Flag("-a --all", "Every bucket in the list.")


def _list(front: Frontend, args: Arguments) -> list[StorageInfo] | None:
    from sky_jupyter.client.storage import list_objects, list_storage

    connection, recursive = front.client.connection, args.has(RECURSIVE)
    if place := args.get(PLACE):
        objects = list_objects(connection, place, recursive=recursive, config=read_config(args))
        OBJECT_TABLE.present(front, args, objects)
        return None
    if recursive:
        raise UsageError("--recursive needs a BUCKET to look in.", fix=Run("storage", "ls"))
    return list_storage(connection)


def _create(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.storage_creation import create_storage
    from sky_jupyter.spec import Storage

    storage = Storage(args.get(NAME), args.get(SOURCE), store=args.get(STORE))
    with front.transferring() as progress:
        info, copies = create_storage(
            front.client.connection, storage, config=read_config(args), progress=progress
        )
    for copied in copies:
        report_copy(front, copied)
    front.say(one_line(f"Storage {info.name} is at {info.url}."))


def _delete(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.storage import delete_storage, list_storage

    patterns = chosen_patterns(args, CHOSEN, ALL, listed_by="ls")
    if not (chosen := _matching(list_storage(front.client.connection), patterns)):
        front.say("No storage matches.")
        return
    if not args.has(YES):
        ours = [each.url for each in chosen if each.is_ours]
        others = [each.url for each in chosen if not each.is_ours]
        front.confirm(question_about_data(ours, others, release="forget"))
    for each in chosen:
        if delete_storage(front.client.connection, each.name).is_ours:
            front.say(one_line(f"Deleted {each.url}."))
        else:
            front.say(one_line(f"Forgot {each.url}. It was made elsewhere, so it is kept."))


def _matching(listed: list[StorageInfo], patterns: list[str]) -> list[StorageInfo]:
    from sky_jupyter.client.storage import find_storage

    chosen = []
    for pattern in patterns:
        if set(pattern) & set("*?["):
            chosen += [each for each in listed if fnmatch.fnmatchcase(each.name, pattern)]
        else:
            chosen.append(find_storage(listed, pattern))
    return [each for each in listed if each in chosen]


OBJECT_TABLE = Table(
    Column("Name", lambda found: found.name + "/" * found.is_folder),
    Column("Size", lambda found: None if found.is_folder else data_size(found.size_bytes)),
    Column("Modified", lambda found: timestamp(found.modified_at)),
    empty="No objects.",
)
_TABLE = Table(
    Column("Name"),
    Column("Status"),
    Column("URL"),
    Column("Made", lambda storage: "here" if storage.is_ours else "elsewhere"),
    moment("Last used", "last_used_at"),
    Column("Used by", lambda storage: ", ".join(storage.clusters)),
    Column("Store", verbose=True),
    Column("Persistent", lambda storage: "yes" if storage.persistent else "no", verbose=True),
    Column("Command", lambda storage: storage.last_command, verbose=True),
    Column("Notebook", verbose=True),
    Column("Reason", sparse=True),
    empty="No storage.",
)

STORAGE = Group(
    "storage",
    "Keep data in buckets, which depend on no machine.",
    members=(
        Command(
            "ls",
            "List buckets, or the objects in one.",
            _list,
            params=(PLACE,),
            flags=(RECURSIVE, CONFIG),
            view=_TABLE,
        ),
        Command(
            "create",
            "Make a bucket, unless it is there, and upload a folder to it.",
            _create,
            params=(NAME, SOURCE),
            flags=(STORE, CONFIG),
            example="my-data ./data",
        ),
        Command(
            "delete",
            "Delete buckets and their data. One made elsewhere is only forgotten.",
            _delete,
            params=(CHOSEN,),
            flags=(ALL, YES),
            unsupported="--async",
            example="my-data",
        ),
    ),
)
