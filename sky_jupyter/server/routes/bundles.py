"""The routes for runtime bundles: the locked files go out and come in, a piece at a time."""

from __future__ import annotations

import asyncio
import functools

from node_runtime.environment.locked import LockedFile
from sky_jupyter.bundle_files import PIECE_BYTES
from sky_jupyter.errors import LimitExceeded, NotFound, ResourcesUnavailable
from sky_jupyter.nodes.downloads import DownloadFailed, Downloads
from sky_jupyter.nodes.locks import describe_files, find_file
from sky_jupyter.server.base import Routes
from sky_jupyter.server.handler import BrokerHandler

_downloads_in = functools.cache(Downloads)


class BundleFiles(BrokerHandler):
    def get(self) -> None:
        self.answer(describe_files())


class _OfOneFile(BrokerHandler):
    @property
    def downloads(self) -> Downloads:
        return _downloads_in(self.broker.parts.home.bundles)

    def locked(self, sha256: str) -> LockedFile:
        if file := find_file(sha256):
            return file
        raise NotFound(f"The broker's lock has no file with the hash {sha256}.")


class BundleFileFetch(_OfOneFile):
    async def post(self, sha256: str) -> None:
        try:
            await self.downloads.fetch(self.locked(sha256))
        except DownloadFailed as error:
            raise ResourcesUnavailable(
                str(error), fix="Export on a machine that reaches pip's index and conda-forge."
            ) from None
        self.answer({})


class OneBundleFile(_OfOneFile):
    async def get(self, sha256: str) -> None:
        file, offset = self.locked(sha256), self.number("offset") or 0
        piece = await asyncio.to_thread(self.downloads.read, file, offset, PIECE_BYTES)
        self.finish(piece, set_content_type="application/octet-stream")

    async def put(self, sha256: str) -> None:
        file, offset = self.locked(sha256), self.number("offset") or 0
        if len(self.request.body) > PIECE_BYTES:
            raise LimitExceeded(f"A piece of a file is at most {PIECE_BYTES} bytes.")
        stored = await self.downloads.receive(file, offset, self.request.body)
        self.answer({"stored": stored})


ROUTES: Routes = [
    ("/bundles/files", BundleFiles),
    ("/bundles/files/([0-9a-f]{64})", OneBundleFile),
    ("/bundles/files/([0-9a-f]{64})/fetch", BundleFileFetch),
]
