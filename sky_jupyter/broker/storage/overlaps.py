"""Uploads with files where a bucket is mounted. On a relayed one, they would replace objects."""

from __future__ import annotations

import asyncio
import posixpath
from collections.abc import Iterable
from stat import S_ISDIR

from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.storage import mounts
from sky_jupyter.broker.storage.wishes import is_within, wishes
from sky_jupyter.errors import UsageError
from sky_jupyter.spec.storage import StorageMode
from sky_jupyter.state.models import Cluster


async def refuse_under_own_mounts(parts: Parts, request: Request) -> None:
    mounted = (it for it in wishes(request) if it.storage.mode is not StorageMode.COPY)
    await _refuse(parts, request, [each.destination for each in mounted])


async def refuse_under_earlier_mounts(parts: Parts, request: Request, cluster: Cluster) -> None:
    if not request.trees:
        return
    with parts.database.read() as session:
        known = mounts.present_or_coming(session, cluster)
    await _refuse(parts, request, {each.destination for each in known if not each.is_copy})


async def _refuse(parts: Parts, request: Request, places: Iterable[str]) -> None:
    for place in places:
        for top, tree_id in request.trees.items():
            if is_within(place, top) and (
                path := await asyncio.to_thread(_first_file, parts, tree_id, top, place)
            ):
                raise UsageError(
                    f"The files for {top} include {path!r}, and {place} is a mounted bucket.",
                    fix="List that in .skyignore, or mount the bucket at another destination.",
                )


def _first_file(parts: Parts, tree_id: str, top: str, place: str) -> str | None:
    inner = posixpath.normpath(place).removeprefix(posixpath.normpath(top)).strip("/")
    entries = parts.files.tree(tree_id).entries.items()
    files = (path for path, entry in entries if not S_ISDIR(entry.mode))
    return next((path for path in files if f"{path}/".startswith(f"{inner}/")), None)
