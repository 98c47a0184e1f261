"""Named volumes, with whichever enabled provider has them. The provider keeps the record."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import cast

from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.tags import BROKER_TAG
from sky_jupyter.errors import NotFound, ResourcesUnavailable, Run, Unsupported, UsageError
from sky_jupyter.fleet_records import VolumeInfo, VolumeRequest
from sky_jupyter.providers import Caller, Capability, ErrorKind, ProviderError, VolumeProvider


def volume_tags(broker_id: str, owner: str) -> dict[str, str]:
    """Return the tags that tell this owner's volumes from all others."""
    return {BROKER_TAG: broker_id, "sky-jupyter-owner": owner}


class Volumes:
    def __init__(self, parts: Parts, owner: str, caller: Caller) -> None:
        self._providers = parts.providers
        self._enabled = list(parts.providers.accounts(owner))
        self._tags = volume_tags(parts.broker_id, owner)
        self._caller = caller

    async def apply(self, request: VolumeRequest) -> VolumeInfo:
        with _explained():
            return await self._provider_for(request).apply_volume(request, self._tags, self._caller)

    async def all(self) -> list[VolumeInfo]:
        return [volume for _, volume in await self._everything()]

    async def delete(self, name: str) -> VolumeInfo:
        """Return the volume as it was."""
        for provider, volume in await self._everything():
            if volume.name == name:
                with _explained(ResourcesUnavailable):
                    await provider.delete_volume(name, self._tags, self._caller)
                return volume
        raise NotFound(f"There is no volume {name!r}.", fix=Run("volumes", "ls"))

    async def _everything(self) -> list[tuple[VolumeProvider, VolumeInfo]]:
        with _explained():
            return [
                (provider, volume)
                for provider in self._among(self._enabled)
                for volume in await provider.list_volumes(self._tags, self._caller)
            ]

    def _provider_for(self, request: VolumeRequest) -> VolumeProvider:
        named = (request.infra or "").partition("/")[0]
        able = self._among([each for each in self._providers.names if named in ("", each)])
        if not able:
            raise Unsupported(f"{named or 'This broker'} has no volumes.")
        provider = next((each for each in able if each.name in self._enabled), None)
        if provider is None:
            name = able[0].name
            raise ResourcesUnavailable(f"{name} is not enabled.", fix=Run("check", name))
        allowed = self._caller.config.allowed_clouds
        if allowed is not None and provider.name not in allowed:
            raise ResourcesUnavailable(
                f"allowed_clouds in the config leaves out {provider.name}.", fix="Add it there."
            )
        return provider

    def _among(self, names: list[str]) -> list[VolumeProvider]:
        loaded = map(self._providers.get, names)
        return [cast(VolumeProvider, p) for p in loaded if Capability.VOLUMES in p.capabilities]


@contextlib.contextmanager
def _explained(invalid: type[UsageError | ResourcesUnavailable] = UsageError) -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        kind = invalid if error.kind is ErrorKind.INVALID else ResourcesUnavailable
        raise kind(str(error), fix=error.fix) from error
