"""Named volumes: claims that carry their owner's label, and outlive clusters."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sky_jupyter.fleet_records import VolumeInfo, VolumeRequest, VolumeStatus
from sky_jupyter.providers.contract import Caller, Offer, ProviderError, Tags
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.spec.places import Place, nearest

from . import belongings, claims, volume_plans
from .api import Api, Contexts
from .volume_repeats import check_repeat
from .volume_sites import KnownSites, Site

# The pauses in which a new claim's first news is awaited.
_SETTLING_SECONDS = (0.05, 0.1, 0.25, 0.6, 1.0)


class Volumes:
    def __init__(self, contexts: Contexts, folder: Path) -> None:
        self._contexts = contexts
        self._known = KnownSites(folder)
        # Names are unique across namespaces, which no API server can see to.
        self._changing = asyncio.Lock()

    async def apply_volume(self, request: VolumeRequest, tags: Tags, caller: Caller) -> VolumeInfo:
        config = claims.read_config(request.type, request.config, Place())
        label = claims.owner_label(tags)
        async with self._changing:
            site = await self._site_for(request, tags, caller)
            api = await self._contexts.api(site.context)
            await belongings.require_rights(api, site.namespace, [claims.RESOURCE], "A volume")
            custom = claims.user_metadata(caller.config.for_context(site.context), request.labels)
            claim = await belongings.find(api, claims.path(site.namespace, request.name))
            check_repeat(request, config, claim, label, site)
            self._known.add(label, site)
            if claim is None:
                meta = belongings.metadata(request.name, {label: claims.MADE}, custom)
                wanted = claims.manifest(meta, f"{request.size_gb}Gi", config)
                await api.create(claims.path(site.namespace), wanted)
            else:
                is_ours = claim["metadata"].get("labels", {}).get(label) == claims.MADE
                meta = custom if is_ours else {"labels": {label: claims.EXISTING}}
                await api.patch(claims.path(site.namespace, request.name), {"metadata": meta})
        return await _settled(api, site.namespace, request.name, label)

    async def list_volumes(self, tags: Tags, caller: Caller) -> list[VolumeInfo]:
        label = claims.owner_label(tags)
        contexts = await self._contexts.allowed(caller)
        found = await asyncio.gather(*(self._in_context(each, label, caller) for each in contexts))
        return sorted((each for some in found for each in some), key=lambda each: each.name)

    async def delete_volume(self, name: str, tags: Tags, caller: Caller) -> None:
        label = claims.owner_label(tags)
        async with self._changing:
            everything = await self.list_volumes(tags, caller)
            volume = _named(name, everything)
            _check_unused(volume)
            site = _site_of(volume)
            api, path = await self._contexts.api(site.context), claims.path(site.namespace, name)
            if volume.use_existing:
                await api.patch(path, {"metadata": {"labels": {label: None}}})
            else:
                await api.delete(path)
            if [_site_of(each) for each in everything].count(site) == 1:
                self._known.remove(label, site)

    async def attach_volumes(
        self, offer: Offer, count: int, volumes: Mapping[str, Any], tags: Tags, caller: Caller
    ) -> Offer:
        entries = {path: volume_plans.read_entry(path, each) for path, each in volumes.items()}
        site = Site(offer.region or "", offer.details["namespace"])
        api = await self._contexts.api(site.context)
        settings = caller.config.for_context(site.context)
        plans, notes = [], list(offer.notes)
        for path, entry in entries.items():
            if "name" in entry:
                volume = await self._find(entry["name"], site, tags, caller)
                plans.append(volume_plans.plan_named(path, entry, volume, count))
                _check_usable(volume, site)
                notes += _notes(volume)
            else:
                own = volume_plans.plan_own(api, site.namespace, path, entry, count, settings)
                plans.append(await own)
        details = {**offer.details, "volumes": plans}
        return dataclasses.replace(offer, details=details, notes=list(dict.fromkeys(notes)))

    async def _find(self, name: str, likely: Site, tags: Tags, caller: Caller) -> VolumeInfo:
        here = await self._at(likely, claims.owner_label(tags))
        is_here = any(each.name == name for each in here)
        return _named(name, here if is_here else await self.list_volumes(tags, caller))

    async def _site_for(self, request: VolumeRequest, tags: Tags, caller: Caller) -> Site:
        """Where the request says; else where the volume is; else where clusters go first."""
        allowed = await self._contexts.allowed(caller)
        context = (request.infra or "").partition("/")[2] or None
        if context not in (None, *allowed):
            raise invalid(
                f"Context {context!r} is not among those in use: {', '.join(allowed)}.",
                "Add it to kubernetes.allowed_contexts in the config.",
            )
        namespace = request.config.get("namespace")
        for old in await self.list_volumes(tags, caller):
            if old.name == request.name:
                site = _site_of(old)
                if site != (context or site.context, namespace or site.namespace):
                    raise invalid(f"Volume {old.name!r} is already in {site}.", "Use another name.")
                return site
        usual = await self._usual_site(context or allowed[0], caller)
        return Site(usual.context, namespace or usual.namespace)

    async def _usual_site(self, context: str, caller: Caller) -> Site:
        namespace = caller.config.for_context(context).get("kubernetes.namespace")
        return Site(context, namespace or (await self._contexts.api(context)).namespace)

    async def _in_context(self, context: str, label: str, caller: Caller) -> list[VolumeInfo]:
        known = [site for site in self._known.of(label) if site.context == context]
        found = [volume for site in known for volume in await self._at(site, label)]
        try:
            usual = await self._usual_site(context, caller)
            return found + ([] if usual in known else await self._at(usual, label))
        except ProviderError:
            # Nothing was applied there, so its failure hides nothing.
            return found

    async def _at(self, site: Site, label: str) -> list[VolumeInfo]:
        api = await self._contexts.api(site.context)
        found = await api.list(claims.path(site.namespace), labelSelector=label)
        pods = await claims.live_pods(api, site.namespace) if found else []
        return await asyncio.gather(*(claims.describe(api, each, pods, label) for each in found))


async def _settled(api: Api, namespace: str, name: str, label: str) -> VolumeInfo:
    pods = await claims.live_pods(api, namespace)
    for pause in _SETTLING_SECONDS:
        await asyncio.sleep(pause)
        claim = await api.get(claims.path(namespace, name))
        volume = await claims.describe(api, claim, pods, label)
        if volume.reason != claims.UNSEEN:
            break
    return volume


def _site_of(volume: VolumeInfo) -> Site:
    return Site(volume.infra.partition("/")[2], volume.namespace or "")


def _named(name: str, volumes: list[VolumeInfo]) -> VolumeInfo:
    for volume in volumes:
        if volume.name == name:
            return volume
    near = nearest(name, [volume.name for volume in volumes])
    fix = f"Did you mean {near!r}?" if near else "Make it with `volumes apply`."
    raise invalid(f"There is no volume {name!r}.", fix)


def _check_usable(volume: VolumeInfo, site: Site) -> None:
    may_be_fine = volume.reason in (claims.UNSEEN, claims.UNEXPLAINED)
    if volume.status is VolumeStatus.NOT_READY and not may_be_fine:
        raise invalid(
            f"Volume {volume.name!r} is not ready: {volume.reason}",
            "Launch again when `volumes ls` shows it READY.",
        )
    if (home := _site_of(volume)) != site:
        fix = f"Launch with --infra k8s/{home.context}."
        if home.context == site.context:
            fix = f"Launch with --config kubernetes.namespace={home.namespace}."
        raise invalid(f"Volume {volume.name!r} is in {home}, not in {site}.", fix)


def _notes(volume: VolumeInfo) -> Iterator[str]:
    if volume.used_by and volume.access_mode == "ReadWriteOnce":
        yield (
            f"Volume {volume.name!r} is ReadWriteOnce and {', '.join(volume.used_by)} has it "
            "mounted. A pod on another machine cannot start until that is down."
        )


def _check_unused(volume: VolumeInfo) -> None:
    # Letting go of a claim harms none of the pods that others run on it.
    users = [each for each in volume.used_by if not (volume.use_existing and "/" in each)]
    if users:
        raise invalid(
            f"Volume {volume.name!r} is in use by {', '.join(users)}.", "Take that down first."
        )
