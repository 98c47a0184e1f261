"""The commonest error of all, in one line."""

from __future__ import annotations

from sky_jupyter.providers.contract import ErrorKind, ProviderError, Scope


def invalid(message: str, fix: str | None = None, scope: Scope | None = None) -> ProviderError:
    return ProviderError(ErrorKind.INVALID, message, fix=fix, scope=scope)
