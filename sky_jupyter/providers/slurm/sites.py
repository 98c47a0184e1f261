"""The sites that the user has named, in ~/.slurm/config or in `slurm.allowed_clusters`."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import dataclasses
import re
from pathlib import Path

from sky_jupyter.providers.contract import (
    Account,
    Caller,
    ErrorKind,
    ProviderContext,
    ProviderError,
)
from sky_jupyter.providers.slurm.records import Records
from sky_jupyter.providers.slurm.site import Site
from sky_jupyter.providers.ssh.login import Desk
from sky_jupyter.providers.tasks import combined, outcome
from sky_jupyter.spec.text_files import as_saved, read_capped

# The first with `srun --overlap`.
_OLDEST = (20, 11)
_HOST_LINE = re.compile(r"^[ \t]*host[ \t=]+([^#\n]*)", re.IGNORECASE | re.MULTILINE)
_ALIAS = re.compile(r"\w[\w.-]*", re.ASCII)


class Sites:
    def __init__(self, context: ProviderContext) -> None:
        self.records = Records(context.folder)
        self._context = context
        self._sites: dict[str, Site] = {}

    def get(self, name: str) -> Site:
        if name not in self._sites:
            if name not in self.records.desks:
                raise self._unknown(name, list(self.records.desks))
            self._sites[name] = Site(name, self.records.desks[name], self._context)
        return self._sites[name]

    def usable(self, name: str | None, caller: Caller) -> list[Site]:
        allowed = caller.config.get("slurm.allowed_clusters")
        names = [each for each in self.records.desks if allowed is None or each in allowed]
        if not (chosen := [self.get(each) for each in names if name in (None, each)]):
            raise self._unknown(name, names)
        for site in chosen:
            if (desk := site.desk.refreshed(caller.environment)) != site.desk:
                site.use(desk)
                self.records.desks[site.name] = desk
                self.records.save()
        return chosen

    async def check(self, caller: Caller) -> Account:
        desks = await asyncio.to_thread(_named_sites, caller)
        # New connections, since the files may now lead elsewhere.
        sites = [Site(name, desk, self._context) for name, desk in desks.items()]
        try:
            found = await asyncio.gather(*(outcome(self._examine(it, caller)) for it in sites))
        finally:
            for site in sites:
                site.close()
        failures = [each for each in found if isinstance(each, ProviderError)]
        if len(failures) == len(found):
            raise combined(failures)
        if not caller.only_reports:
            self._remember(desks)
        # Each job's record names its own account.
        return Account("slurm", "; ".join(map(str, found)))

    def close(self) -> None:
        while self._sites:
            self._sites.popitem()[1].close()

    async def _examine(self, site: Site, caller: Caller) -> str:
        pinned = await site.introduce(may_pin=not caller.only_reports)
        if caller.only_reports and site.name not in self.records.desks:
            # A look at its partitions would put the runtime in a home that we were not asked into.
            return f"{site.name}: the login works"
        survey = await site.survey()
        if tuple(map(int, re.findall(r"\d+", survey.version)[:2])) < _OLDEST:
            message = f"{site.name} has Slurm {survey.version}, and 20.11 or later is needed."
            raise ProviderError(ErrorKind.INVALID, message)
        names = ", ".join(each.name for each in survey.partitions) or "none"
        line = f"{site.name}: {survey.account}, Slurm {survey.version}, partitions {names}"
        return "; ".join([line, *(f"pinned {key}" for key in pinned)])

    def _remember(self, desks: dict[str, Desk]) -> None:
        in_use = {each.site for each in self.records.bookings.values()}
        for name in self._sites.keys() - in_use:
            self._sites.pop(name).close()
        kept = {name: desk for name, desk in self.records.desks.items() if name in in_use}
        self.records.desks.clear()
        self.records.desks.update(desks | {name: desks.get(name, kept[name]) for name in kept})
        self.records.save()
        for name, site in self._sites.items():
            site.use(self.records.desks[name])

    def _unknown(self, name: str | None, names: list[str]) -> ProviderError:
        return ProviderError(
            ErrorKind.INVALID,
            f"There is no Slurm cluster{f' {name!r}' if name else ''}."
            + (f" The clusters are: {', '.join(names)}." if names else ""),
            fix="Add it to ~/.slurm/config or slurm.allowed_clusters, and run `check slurm`.",
        )


def _aliases(path: Path) -> list[str]:
    data = read_capped(path)
    if data.startswith(codecs.BOM_UTF8) or b"\0" in data:
        raise ProviderError(
            ErrorKind.INVALID,
            f"{path} has a byte order mark or is UTF-16, which OpenSSH cannot read.",
            fix="Save it as UTF-8 with no byte order mark.",
        )
    words = (
        word.strip("\"'") for line in _HOST_LINE.findall(as_saved(data)) for word in line.split()
    )
    return list(filter(_ALIAS.fullmatch, words))


def _named_sites(caller: Caller) -> dict[str, Desk]:
    desk = Desk.of(caller.environment)
    path, own = Path(desk.home, ".slurm", "config"), []
    try:
        with contextlib.suppress(FileNotFoundError):
            own = _aliases(path)
    except OSError as error:
        raise ProviderError(
            ErrorKind.INVALID, f"Could not read {path}: {error.strerror}."
        ) from None
    allowed = caller.config.get("slurm.allowed_clusters")
    if not (names := own if allowed is None else allowed):
        raise ProviderError(
            ErrorKind.AUTH,
            "No Slurm cluster is named.",
            fix=f"Give its login node a Host entry in {path}, as in an SSH config. Or list an "
            "alias of ~/.ssh/config under slurm.allowed_clusters.",
        )
    from_file = dataclasses.replace(desk, ssh_config=str(path))
    return {name: from_file if name in own else desk for name in names}
