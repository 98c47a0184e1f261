"""The login of a `Cloud` that has a REST API and one API key."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sky_jupyter.providers.contract import (
    Account,
    Caller,
    ErrorKind,
    Offer,
    ProviderContext,
    ProviderError,
    Scope,
)
from sky_jupyter.providers.vm.cloud import Cloud
from sky_jupyter.providers.vm.logins import Finding, Login, Logins
from sky_jupyter.providers.vm.records import launch_id
from sky_jupyter.providers.vm.rest import Refusal, Rest
from sky_jupyter.spec.text_files import read_as_saved


class ApiKeyCloud(Cloud, abc.ABC):
    """`examine` gives the fact "key_digest"."""

    url: str
    # Prefixes of the variables that `key_of` reads.
    variables: Sequence[str]
    has_catalog = True
    has_tokens = False

    def __init__(self, context: ProviderContext) -> None:
        self.logins = Logins(
            context, self.name, self.examine, variables=self.variables, has_catalog=self.has_catalog
        )
        self._clients: dict[tuple[str, str], Rest] = {}

    @abc.abstractmethod
    def key_of(self, login: Login) -> str: ...

    @abc.abstractmethod
    def connect(self, url: str, key: str) -> Rest: ...

    @abc.abstractmethod
    async def examine(self, login: Login, caller: Caller) -> Finding: ...

    async def check(self, caller: Caller) -> Account:
        return await self.logins.check(caller)

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    def key_digest(self, login: Login) -> str:
        return launch_id(self.key_of(login))

    def client(self, login: Login) -> Rest:
        if (way := (login.endpoint or self.url, self.key_of(login))) not in self._clients:
            self._clients[way] = self.connect(*way)
        return self._clients[way]

    async def api(self, offer: Offer) -> Rest:
        return await self.proved(self.logins.of(offer))

    async def proved(self, login: Login) -> Rest:
        """A key file may have been changed to another account's, which lists none of ours."""
        if (digest := self.key_digest(login)) != login.facts.get("key_digest"):
            found = await self.examine(login, Caller())
            self.logins.require_account(found.account, login.account)
            self.logins.note(key_digest=digest)
        return self.client(login)


class NoKeyInFile(Exception):
    """Says why, in words that follow the file's name. They never quote the file."""


def saved_key(
    title: str, cloud: str, paths: Sequence[Path], parse: Callable[[str], str], how_to_give: str
) -> str:
    """Return the key in the first file that has one, or raise with what is wrong with each."""
    faults = []
    for path in paths:
        try:
            return parse(read_as_saved(path))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        except OSError as error:
            faults.append(f"{path} cannot be read: {error.strerror}.")
        except NoKeyInFile as fault:
            faults.append(f"{path} {fault}.")
    message = " ".join([f"No API key for {title} was found.", *faults])
    fix = f"{how_to_give}, and run `check {cloud}`."
    raise ProviderError(ErrorKind.AUTH, message, fix=fix, scope=Scope.PROVIDER)


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    """A 404 may also be a refused key, or the page of something in front of the API."""
    try:
        yield
    except Refusal as refusal:
        if refusal.status != 404 or refusal.kind is ErrorKind.AUTH or refusal.body is None:
            raise


@contextlib.contextmanager
def readable(api: Rest, doing: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        raise api.garbled(doing) from None
