"""The broker's copies of locked files, fetched through the user's own package indexes."""

from __future__ import annotations

import asyncio
import collections
import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from node_runtime.environment import locked
from node_runtime.environment.locked import LockedFile
from node_runtime.environment.spare_pip import bundled_wheel
from sky_jupyter.errors import NotFound, UsageError

_AT_ONCE = 4
_PIP_TIMEOUT_SECONDS = 300
_STALL_SECONDS = 30


class DownloadFailed(Exception):
    def __init__(self, file: LockedFile, cause: str) -> None:
        super().__init__(f"{file.name} could not be downloaded: {cause.rstrip('.')}.")


class Downloads:
    def __init__(self, cache: Path) -> None:
        self._folder = cache / "downloads"
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._locks: dict[LockedFile, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    def path(self, file: LockedFile) -> Path:
        # By hash: conda packages for two platforms may share a name.
        return self._folder / file.sha256 / file.name

    async def fetch_all(self, files: Sequence[LockedFile]) -> list[Path]:
        try:
            async with asyncio.TaskGroup() as group:
                fetches = [group.create_task(self.fetch(file)) for file in files]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [fetch.result() for fetch in fetches]

    async def fetch(self, file: LockedFile) -> Path:
        """Return a verified copy. Raises `DownloadFailed`, or `OSError` from the cache's disk."""
        path = self.path(file)
        async with self._locks[file], self._slots:
            if await asyncio.to_thread(file.matches, path):
                return path
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, file.name)
                await (_from_index if file.is_wheel else _from_conda_forge)(file, draft)
                if not await asyncio.to_thread(file.matches, draft):
                    raise DownloadFailed(file, "what arrived does not match its locked hash")
                draft.replace(path)
        return path

    def read(self, file: LockedFile, offset: int, size: int) -> bytes:
        try:
            with self.path(file).open("rb") as stored:
                stored.seek(min(offset, file.size))
                return stored.read(size)
        except FileNotFoundError:
            raise NotFound(f"{file.name} is not in the broker's cache.") from None

    async def receive(self, file: LockedFile, offset: int, piece: bytes) -> bool:
        """Take a piece, in order or again. Return whether the file is now whole and verified."""
        async with self._locks[file]:
            return await asyncio.to_thread(self._store, file, offset, piece)

    def _store(self, file: LockedFile, offset: int, piece: bytes) -> bool:
        path = self.path(file)
        if file.matches(path):
            return True
        draft = path.with_name("arriving")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if offset > draft.stat().st_size or offset + len(piece) > file.size:
            raise UsageError(f"A piece of {file.name} at {offset} leaves a gap or passes its end.")
        with draft.open("r+b") as output:
            output.seek(offset)
            output.write(piece)
        if offset + len(piece) < file.size:
            return False
        if not file.matches(draft):
            draft.unlink()
            raise UsageError(f"{file.name} is damaged: it does not match its locked hash.")
        draft.replace(path)
        return True


def default_channel_alias() -> str:
    """Return the address under which conda finds channels, where no mirror is set."""
    import rattler

    return rattler.Channel("conda-forge").base_url.rstrip("/").rpartition("/")[0]


def _pip(file: LockedFile) -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    if wheel := bundled_wheel():
        return [sys.executable, str(wheel / "pip")]
    raise DownloadFailed(file, f"{sys.executable} has no pip")


async def _from_index(file: LockedFile, draft: Path) -> None:
    pip = await asyncio.create_subprocess_exec(
        *_pip(file),
        *locked.pip_download_arguments(file, draft.parent),
        env={**os.environ, "PIP_REQUIRE_VIRTUALENV": "false"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, errors = await asyncio.wait_for(pip.communicate(), _PIP_TIMEOUT_SECONDS)
    except TimeoutError:
        raise DownloadFailed(file, f"pip took over {_PIP_TIMEOUT_SECONDS} seconds") from None
    finally:
        if pip.returncode is None:
            pip.kill()
            await pip.wait()
    if pip.returncode:
        raise DownloadFailed(file, locked.pip_complaint(errors.decode(errors="replace")))


async def _from_conda_forge(file: LockedFile, draft: Path) -> None:
    import httpx

    alias = locked.conda_mirror(os.environ, Path.home()) or default_channel_alias()
    channel = locked.without_credentials(f"{alias}/conda-forge")
    try:
        async with (
            httpx.AsyncClient(timeout=_STALL_SECONDS, follow_redirects=True) as client,
            client.stream("GET", f"{alias}/conda-forge/{file.platform}/{file.name}") as response,
        ):
            if not response.is_success:
                raise DownloadFailed(file, f"{channel} answered {response.status_code}")
            with draft.open("wb") as output:
                async for piece in response.aiter_bytes():
                    output.write(piece)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = locked.without_credentials(str(error)) or type(error).__name__
        raise DownloadFailed(file, f"{channel} cannot be reached ({cause})") from None
