"""Puts the runtime on a host."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from sky_jupyter.providers import ErrorKind, ProviderError, RemoteProcess


class Installer:
    def __init__(self, cache: Path) -> None:
        self._cache = cache

    async def __call__(
        self, run: Callable[[Sequence[str]], Awaitable[RemoteProcess]], host: str
    ) -> list[str]:
        raise ProviderError(ErrorKind.INVALID, f"There is no runtime bundle for {host}.")
