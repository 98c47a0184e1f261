"""The local files of services and managed jobs, kept in `serve.bucket` or `jobs.bucket`.

The broker's copy of a staged tree is then only a cache, filled again when a node needs it.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable
from urllib.parse import quote

from sqlalchemy import select

from sky_jupyter.broker.job_spec import Request
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.storage import access, filling
from sky_jupyter.broker.storage.shelf import Shelf
from sky_jupyter.errors import SkyError
from sky_jupyter.state.models import Secret
from sky_jupyter.state.staging_models import StagedTree
from sky_jupyter.state.vault import discard_secret
from sky_jupyter.stores.contract import Watcher

log = logging.getLogger(__name__)


async def stage(parts: Parts, request: Request, setting: str) -> None:
    """Put the request's uploads in the bucket that `setting` names, if it names one."""
    if not (url := request.config.get(setting)):
        return
    for tree_id in dict.fromkeys(request.trees.values()):
        async with parts.lock("staging", request.owner, url):
            try:
                await _stage(parts, request, url, tree_id)
            except SkyError as error:
                raise type(error)(f"{setting}: {error.message}", fix=error.fix) from error


async def restore(parts: Parts, owner: str, tree_ids: Iterable[str]) -> bool:
    """Fetch what is staged, and the broker has let go or lost. Return whether any is staged."""
    query = select(StagedTree).where(StagedTree.owner == owner, StagedTree.is_whole)
    with parts.database.read() as session:
        staged = session.scalars(query.where(StagedTree.tree_id.in_(tree_ids))).all()
    for row in staged:
        async with parts.lock("staging", owner, row.url):
            if await asyncio.to_thread(parts.files.missing, row.tree_id) != []:
                await _move(parts, row, Shelf.take)
    return bool(staged)


async def sweep(parts: Parts, needed: Collection[str], min_age_seconds: float) -> set[str]:
    """Delete the staged trees that nothing needs. Return the ones that a bucket holds whole."""
    with parts.database.read() as session:
        shelves = session.execute(select(StagedTree.owner, StagedTree.url).distinct()).all()
    cutoff = parts.now() - min_age_seconds
    for owner, url in shelves:
        try:
            async with parts.lock("staging", owner, url):
                await _sweep_shelf(parts, owner, url, needed, cutoff)
        except SkyError as error:
            log.warning("Files staged in %s are not deleted yet: %s", url, error.message)
    with parts.database.read() as session:
        return set(session.scalars(select(StagedTree.tree_id).where(StagedTree.is_whole)))


async def _stage(parts: Parts, request: Request, url: str, tree_id: str) -> None:
    owner, location = request.owner, access.location_of(url)
    environment, config = request.submission.environment, request.config
    bucket = await access.opened(location, access.access_for(parts, owner, environment, config))
    await asyncio.to_thread(bucket.probe)
    with parts.database.write() as session:
        if row := session.get(StagedTree, (tree_id, owner, url)):
            discard_secret(session, row.access_id)
        else:
            row = StagedTree(tree_id=tree_id, owner=owner, url=url, is_whole=False)
        sealed = access.to_sealed(location.store, environment, config)
        row.access_id, row.used_at = parts.vault.put(session, owner, sealed).id, parts.now()
        session.add(row)
    await _move(parts, row, Shelf.put)
    with parts.database.write() as session:
        row = session.get_one(StagedTree, (tree_id, owner, url))
        row.is_whole, row.used_at = True, parts.now()


async def _sweep_shelf(
    parts: Parts, owner: str, url: str, needed: Collection[str], cutoff: float
) -> None:
    query = select(StagedTree).where(StagedTree.owner == owner, StagedTree.url == url)
    with parts.database.write() as session:
        rows = session.scalars(query.order_by(StagedTree.used_at)).all()
        kept = {row.tree_id for row in rows if row.tree_id in needed or row.used_at > cutoff}
        if len(kept) == len(rows):
            return
        for row in rows:
            row.is_whole = row.is_whole and row.tree_id in kept
    # The newest credentials are the likeliest to work still.
    await asyncio.to_thread((await _open(parts, rows[-1])).keep_only, kept)
    with parts.database.write() as session:
        for row in session.scalars(query).all():
            if row.tree_id not in kept:
                discard_secret(session, row.access_id)
                session.delete(row)


async def _move(parts: Parts, row: StagedTree, how: Callable[[Shelf, str, Watcher], None]) -> None:
    shelf = await _open(parts, row)
    await access.stoppably(lambda stop: how(shelf, row.tree_id, Watcher(stop=stop)))


async def _open(parts: Parts, row: StagedTree) -> Shelf:
    with parts.database.read() as session:
        current = session.get_one(StagedTree, (row.tree_id, row.owner, row.url))
        sealed = parts.vault.reveal(session.get_one(Secret, current.access_id))
    location = access.location_of(row.url)
    bucket = await access.opened(location, access.from_sealed(parts, row.owner, sealed))
    # A folder for each broker and owner, so that none deletes what another needs.
    own = f"sky-jupyter-staging/{parts.broker_id}-{quote(row.owner, safe='')}"
    (scratch := filling.scratch_folder(parts)).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Shelf(bucket, f"{location.key}/{own}".lstrip("/"), parts.files, scratch)
