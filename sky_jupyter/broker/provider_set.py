"""The providers that this broker has, and which of them each owner has enabled."""

from __future__ import annotations

import asyncio
import difflib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlalchemy import delete

from sky_jupyter.broker import canvass
from sky_jupyter.errors import Unsupported, UsageError
from sky_jupyter.providers import Caller, Capability, Offer, Provider, ProviderError, Tags
from sky_jupyter.records import ProviderInfo
from sky_jupyter.spec.infra import ALIASES, CLOUDS
from sky_jupyter.state import probes
from sky_jupyter.state.database import Database
from sky_jupyter.state.models import EnabledProvider


class ProviderSet:
    def __init__(
        self, database: Database, names: Sequence[str], load: Callable[[str], Provider]
    ) -> None:
        self.names = tuple(names)
        self._database = database
        self._load = load
        self._loaded: dict[str, Provider] = {}
        # Told the tags of each node that a provider has seen change.
        self.on_change: Callable[[Tags], None] = lambda _: None
        # On a shared broker, the home's owner, whose enabled providers are everybody's.
        self.keeper: str | None = None

    def share(self, keeper: str) -> None:
        """`local` goes, though a cluster that is already there can still be taken down."""
        self.keeper = keeper
        self.names = tuple(name for name in self.names if name != "local")

    def refuse_if_off(self, name: str | None) -> None:
        if self.keeper and name == "local":
            raise Unsupported(
                "local is off on a shared broker, which runs nobody's code on its own host.",
                fix="Choose another with --infra. `check` lists those that are enabled.",
                key="resources.cloud",
            )

    def get(self, name: str) -> Provider:
        self._database.require_hold()
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def require(self, spelling: str) -> str:
        """Return the name of the provider that a user means."""
        if (name := ALIASES.get(spelling.lower(), spelling.lower())) not in self.names:
            self.refuse_if_off(name)
            raise self._unknown(name)
        return name

    def is_embedded(self, name: str) -> bool:
        return self.can(name, Capability.EMBEDDED)

    def can(self, name: str, capability: Capability) -> bool:
        return capability in self.get(name).capabilities

    def can_stop(self, offer: Offer) -> bool:
        return offer.can_stop and self.can(offer.provider, Capability.STOP)

    def accounts(self, owner: str) -> dict[str, str]:
        """Return the account that `check` found for each provider that it enabled."""
        rows = self._database.probe(probes.ACCOUNTS, self.keeper or owner)
        return {row.name: row.account for row in rows if row.name in self.names}

    def enable(self, owner: str, name: str, account: str) -> None:
        owner = self.keeper or owner
        with self._database.write() as session:
            session.merge(
                EnabledProvider(owner=owner, name=name, account=account, checked_at=time.time())
            )

    def disable(self, name: str) -> None:
        """For every owner, since there is nothing left to launch on."""
        with self._database.write() as session:
            session.execute(delete(EnabledProvider).where(EnabledProvider.name == name))

    async def check(
        self, owner: str, names: Sequence[str], caller: Caller, allowed: Sequence[str] | None
    ) -> list[ProviderInfo]:
        """Test and enable the named providers. With no names, report and change nothing."""
        names = list(map(self.require, names))
        checks = (
            self._check_one(owner, name, caller, allowed, enable=bool(names))
            for name in names or self.names
        )
        return await asyncio.gather(*checks)

    def as_recorded(self, owner: str) -> list[ProviderInfo]:
        """A report that asks no provider, and tells nothing of the broker's accounts."""
        enabled = self.accounts(owner)
        return [
            ProviderInfo(name, "enabled", "An admin has enabled it for everybody.")
            if name in enabled
            else ProviderInfo(name, "disabled", "An admin can enable it.")
            for name in self.names
        ]

    async def close(self) -> None:
        for provider in self._loaded.values():
            await provider.close()

    async def _check_one(
        self, owner: str, name: str, caller: Caller, allowed: Sequence[str] | None, *, enable: bool
    ) -> ProviderInfo:
        if allowed is not None and name not in allowed:
            return ProviderInfo(name, "disabled", "allowed_clouds in the config leaves it out.")
        try:
            if not (enable or name in self.accounts(owner) or self.is_embedded(name)):
                command = "local up" if self.can(name, Capability.POOLS) else f"check {name}"
                return ProviderInfo(name, "disabled", f"`{command}` enables it.")
            # One that is named is what the user is waiting for.
            seconds = canvass.PATIENCE_SECONDS if enable else canvass.REPORT_SECONDS
            asking = self.get(name).check(replace(caller, only_reports=not enable))
            account = await canvass.within(seconds, name, asking)
        except ProviderError as error:
            return ProviderInfo(name, "failed", f"{error} {error.fix or ''}".strip())
        if enable:
            self.enable(owner, name, account.id)
        return ProviderInfo(name, "enabled", account.summary)

    def _unknown(self, name: str) -> UsageError:
        if name in CLOUDS:
            message = f"This broker has no provider {name!r}: sky-jupyter cannot run on that cloud."
            return UsageError(message, fix=f"It has: {', '.join(self.names)}.")
        nearest = difflib.get_close_matches(name, self.names, 1)
        fix = f"Did you mean {nearest[0]!r}?" if nearest else f"It has: {', '.join(self.names)}."
        return UsageError(f"This broker has no provider {name!r}.", fix=fix)
