"""`bundle`: carry what hosts are set up from to a broker that has no internet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Flag, Group, Kind, Param, not_blank
from sky_jupyter.commands.frontend import Frontend

if TYPE_CHECKING:
    from sky_jupyter.bundle_files import BundleFile

WRITTEN = Param("FILE", "The file to write.", Kind.PATH, convert=not_blank, required=True)
READ = Param("FILE", "What `bundle export` wrote.", Kind.PATH, convert=not_blank, required=True)
ARCH = Flag("--arch", "Only for x86_64, or for arm64. Both by default.", "ARCH", repeats=True)
NO_PYTHON = Flag("--no-python", "Leave out the Python for hosts that have none.")


def _export(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.bundles import export_to

    front.say("Collecting the bundle. The broker downloads what it lacks.")
    path = args.get(WRITTEN)
    files = export_to(front.client.connection, path, args.all(ARCH), not args.has(NO_PYTHON))
    front.say(f"Wrote {path}: {_describe(files)}.")


def _import(front: Frontend, args: Arguments) -> None:
    from sky_jupyter.client.bundles import import_from

    front.say(f"Imported {_describe(import_from(front.client.connection, args.get(READ)))}.")


def _describe(files: Sequence[BundleFile]) -> str:
    # A file that every architecture needs says nothing of which were chosen.
    own = dict.fromkeys(file.architectures[0] for file in files if len(file.architectures) == 1)
    python = "with" if any(file.part == "python" for file in files) else "without"
    megabytes = sum(file.size for file in files) / 1e6
    return f"the runtime for {' and '.join(own)}, {python} Python ({megabytes:.1f} MB)"


BUNDLE = Group(
    "bundle",
    "Carry the node runtime to a broker that has no internet.",
    members=(
        Command(
            "export",
            "Write what hosts are set up from to a file.",
            _export,
            params=(WRITTEN,),
            flags=(ARCH, NO_PYTHON),
            example="bundle.zip --arch x86_64",
        ),
        Command(
            "import",
            "Give the broker an exported file.",
            _import,
            params=(READ,),
            example="bundle.zip",
        ),
    ),
)
