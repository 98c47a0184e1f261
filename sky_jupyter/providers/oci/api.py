"""Calls through the SDK, in threads, with its retries, circuit breakers and paging left out.

Requests and answers are the wire's JSON. The SDK's models would read an empty string as an empty
list, and an error object as a list of blank records.
"""

from __future__ import annotations

import asyncio
import functools
import threading
import time
from collections.abc import Awaitable, Iterable
from typing import Any

from sky_jupyter.providers.contract import ErrorKind, ProviderError
from sky_jupyter.providers.vm.sdk import Sdk, no_answer
from sky_jupyter.spec.oci_login import Login

from . import signers
from .errors import Refusal, in_words
from .profiles import CHECK_AGAIN, Profile, read_profile

Record = dict[str, Any]
# To connect, and between bytes of an answer.
TIMEOUT_SECONDS = (10.0, 60.0)


class Api:
    def __init__(self, login: Login, tenancy: str | None = None) -> None:
        """With a `tenancy`, it refuses to act in any other, whatever the files come to say."""
        self.login = login
        self._tenancy = tenancy
        self._sdk = Sdk("OCI", "oci")
        self._lock = threading.Lock()
        self._profile: Profile | None = None
        self._identity: signers.Identity | None = None
        self._clients: dict[tuple[str, str], Any] = {}

    def region(self, name: str) -> Region:
        return Region(self, name)

    async def identity(self) -> signers.Identity:
        return await self._sdk.run(self._current)

    async def call(self, region: str, operation: str, *args: Any, **options: Any) -> Any:
        return await self._sdk.run(self._call, region, operation, args, options)

    def close(self) -> None:
        self._sdk.close()
        for client in list(self._clients.values()):
            client.base_client.session.close()

    def _current(self) -> signers.Identity:
        """Read the files every time, since `oci session refresh` rewrites them under us."""
        with self._lock:
            profile = None if self.login.is_instance else read_profile(self.login)
            if self._identity is None or profile != self._profile:
                self._identity = (
                    signers.profile_identity(self.login, profile)
                    if profile
                    else signers.instance_identity(self.login)
                )
                self._profile, self._clients = profile, {}
            require_tenancy(self.login, self._identity.tenancy, self._tenancy)
            return self._identity

    def _client(self, identity: signers.Identity, region: str, operation: str) -> Any:
        sdk = signers.import_sdk()
        with self._lock:
            kinds = (sdk.core.ComputeClient, sdk.core.VirtualNetworkClient)
            core = next((kind for kind in kinds if hasattr(kind, operation)), None)
            kind, service = (core, "iaas") if core else (sdk.identity.IdentityClient, "identity")
            if (key := (kind.__name__, region)) not in self._clients:
                template = self.login.endpoint
                self._clients[key] = kind(
                    identity.client_config | {"region": region},
                    signer=identity.signer,
                    service_endpoint=template and template.format(service=service, region=region),
                    timeout=TIMEOUT_SECONDS,
                    skip_deserialization=True,
                    retry_strategy=sdk.retry.NoneRetryStrategy(),
                    circuit_breaker_strategy=sdk.circuit_breaker.NoCircuitBreakerStrategy(),
                )
            return self._clients[key]

    def _call(self, region: str, operation: str, args: Any, options: Any) -> Any:
        identity, sdk = self._current(), signers.import_sdk()
        try:
            return getattr(self._client(identity, region, operation), operation)(*args, **options)
        except sdk.exceptions.ServiceError as error:
            code, text = str(error.code or ""), str(error.message or "No reason was given")
            refusal = Refusal(operation, region, error.status, code, text)
            refusal.fix = identity.fix if refusal.kind is ErrorKind.AUTH else refusal.fix
            raise refusal from None
        except Exception as error:
            # The SDK lets through what requests, urllib3 and its own decoding raise.
            raise no_answer("OCI", "oci", f"{in_words(operation)} in {region}", error) from None


class Region:
    """Each method takes the name of one of the SDK's, and its arguments."""

    def __init__(self, api: Api, name: str) -> None:
        self.name = name
        self.send = functools.partial(api.call, name)

    async def one(self, operation: str, *args: Any, **options: Any) -> Record:
        data = (await self.send(operation, *args, **options)).data
        if not (isinstance(data, dict) and {"id", "lifecycleState"} <= data.keys()):
            raise self._garbled(operation, data)
        return data

    async def all(
        self, operation: str, *args: Any, having: Iterable[str] = (), **options: Any
    ) -> list[Record]:
        """Return every page, or raise. Each record has the keys in `having`."""
        found: list[Record] = []
        pages: set[str] = set()
        while True:
            answer = await self.send(operation, *args, **options)
            if not _is_page(answer.data, set(having or ("id", "lifecycleState"))):
                raise self._garbled(operation, answer.data)
            found += answer.data
            if not answer.next_page:
                return found
            if answer.next_page in pages:
                raise self._garbled(operation, {"message": "its pages go round in a circle"})
            pages.add(answer.next_page)
            options["page"] = answer.next_page

    async def until(
        self, operation: str, record: Record, leaves: Iterable[str], seconds: float = 120
    ) -> Record:
        """Ask with `operation` until the record is in none of the states that it `leaves`."""
        deadline, pause = time.monotonic() + seconds, 0.05
        while (state := record["lifecycleState"]) in leaves:
            if time.monotonic() > deadline:
                name = record.get("displayName") or record["id"]
                raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, f"{name} is still {state} on OCI.")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 3)
            try:
                record = await self.one(operation, record["id"])
            except Refusal as refusal:
                # What is new may not be visible yet.
                if refusal.status != 404 or state != "PROVISIONING":
                    raise
        return record

    def _garbled(self, operation: str, data: Any) -> ProviderError:
        what = "something that cannot be read" if data not in ("", None) else "an empty answer"
        if isinstance(data, dict) and "message" in data:
            what = f"an error ({str(data['message'])[:200]})"
        message = f"OCI gave {what} when asked to {in_words(operation)} in {self.name}."
        return ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)


def require_tenancy(login: Login, actual: str, expected: str | None) -> None:
    if expected and actual != expected:
        raise ProviderError(
            ErrorKind.AUTH,
            f"OCI's {login} is in the tenancy {actual}, not {expected} as before.",
            fix=f"Switch back, or run {CHECK_AGAIN} to launch in the new one.",
        )


async def together(*work: Awaitable[Any]) -> list[Any]:
    """Like `gather`, but a failure leaves nothing running."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


def _is_page(data: Any, keys: set[str]) -> bool:
    return isinstance(data, list) and all(
        isinstance(each, dict) and keys <= each.keys() for each in data
    )
