"""`check`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sky_jupyter.commands.arguments import Arguments
from sky_jupyter.commands.declare import Command, Param, not_blank
from sky_jupyter.commands.frontend import Frontend
from sky_jupyter.commands.views import Column, Table

if TYPE_CHECKING:
    from sky_jupyter.records import ProviderInfo

INFRA = Param(
    "INFRA",
    "Providers to test and enable. With none, only report.",
    convert=not_blank,
    repeats=True,
)


def _check(front: Frontend, args: Arguments) -> list[ProviderInfo]:
    providers = front.client.check(args.all(INFRA))
    named = {name.lower() for name in args.all(INFRA)}
    if any(provider.name in named and provider.status == "failed" for provider in providers):
        front.exit_code = 1
    return providers


CHECK = Command(
    "check",
    "Show which providers can run tasks, or enable some.",
    _check,
    params=(INFRA,),
    view=Table(Column("Name"), Column("Status"), Column("Detail"), empty="No providers."),
    unsupported="-v --verbose -w --workspace --config",
    example="local",
)
