"""Tokens for a recorded login. All of this blocks.

The SDK's default chain is not used: it would read the broker's own variables, and try each in turn.
"""

from __future__ import annotations

import contextlib
import json
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from node_runtime.lifecycle.endings import Refused
from node_runtime.lifecycle.endings.azure import identity_token
from sky_jupyter.providers.contract import ErrorKind, ProviderError, Scope
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.providers.vm.sdk import Sdk
from sky_jupyter.spec.text_files import read_as_saved, read_capped

from .errors import CHECK_AGAIN

SECRET = "AZURE_CLIENT_SECRET"
_CERTIFICATE, _FEDERATED = "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"
_PUBLIC = "https://management.azure.com"
_AUTHORITIES = {
    _PUBLIC: "https://login.microsoftonline.com",
    "https://management.usgovcloudapi.net": "https://login.microsoftonline.us",
    "https://management.chinacloudapi.cn": "https://login.chinacloudapi.cn",
}
_RENEW_SECONDS, _CLI_SECONDS = 300, 30
# The token, and when it expires.
_Fetch = Callable[[], tuple[str, float]]


def endpoint(login: Login) -> str:
    return login.endpoint or _PUBLIC


def authority(login: Login) -> str:
    """An endpoint that is none of Microsoft's gives out its own tokens."""
    return _AUTHORITIES.get(endpoint(login), endpoint(login))


def metadata(login: Login) -> str:
    root = "http://169.254.169.254" if endpoint(login) in _AUTHORITIES else endpoint(login)
    return f"{root}/metadata"


def kind(login: Login) -> str:
    if login.settings["auth"] == "managed_identity":
        return "a managed identity"
    return "a service principal" if _proof(login) else "`az login`"


def has_secret(login: Login) -> bool:
    return login.settings["auth"] != "managed_identity" and _proof(login) == SECRET


def chosen_subscription(login: Login) -> str | None:
    if named := login.settings["subscription_id"] or login.variables.get("AZURE_SUBSCRIPTION_ID"):
        return str(named).lower()
    if kind(login) == "`az login`":
        folder = login.path(login.variables.get("AZURE_CONFIG_DIR") or "~/.azure")
        with contextlib.suppress(
            OSError, ValueError, LookupError, TypeError, StopIteration, RecursionError
        ):
            known = json.loads(read_capped(folder / "azureProfile.json"))["subscriptions"]
            return str(next(each["id"] for each in known if each["isDefault"])).lower()
    return None


class Tokens:
    def __init__(self, sdk: Sdk, login: Login, subscription: str | None, transport: Any) -> None:
        self._sdk, self._login, self._subscription = sdk, login, subscription
        self._transport, self._lock = transport, threading.Lock()
        self._token, self._expiry = "", 0.0

    def get(self) -> str:
        with self._lock:
            if time.time() > self._expiry - _RENEW_SECONDS:
                self._token, self._expiry = self._source()()
            return self._token

    def forget(self) -> None:
        self._expiry = 0

    def _source(self) -> _Fetch:
        if self._login.settings["auth"] == "managed_identity":
            return self._of_machine
        return self._of_principal if _proof(self._login) else self._of_cli

    def _of_machine(self) -> tuple[str, float]:
        login, client = self._login, self._login.variables.get("AZURE_CLIENT_ID")
        try:
            answer = identity_token(metadata(login), endpoint(login), client)
            return answer["access_token"], float(answer["expires_on"])
        except (Refused, KeyError, ValueError) as error:
            fix = "Give the broker's machine an identity, or remove azure.auth."
            raise _logged_out(
                f"The broker's managed identity gave no token. {error}", fix
            ) from None

    def _of_principal(self) -> tuple[str, float]:
        errors = self._sdk.load("azure.core.exceptions")
        try:
            token = self._principal().get_token(f"{endpoint(self._login)}/.default")
        except (OSError, ValueError, TypeError, errors.ClientAuthenticationError) as error:
            if "AADSTS" not in str(error) and isinstance(error, errors.ClientAuthenticationError):
                # No word of Entra's own: it was not reached.
                raise errors.ServiceRequestError(str(error)) from None
            said = " ".join(str(error).split())
            if secret := self._login.variables.get(SECRET):
                said = said.replace(secret, "***")
            fix = f"Correct {_proof(self._login)} and its like, and run {CHECK_AGAIN}."
            raise _logged_out(f"The service principal cannot log in: {said[:300]}", fix) from None
        return token.token, token.expires_on

    def _principal(self) -> Any:
        identity, login = self._sdk.load("azure.identity"), self._login
        variables, proof = login.variables, str(_proof(login))
        if lacking := [n for n in ("AZURE_TENANT_ID", "AZURE_CLIENT_ID") if not variables.get(n)]:
            raise _logged_out(f"{proof} is set without {' or '.join(lacking)}.", "Set it too.")
        who = variables["AZURE_TENANT_ID"], variables["AZURE_CLIENT_ID"]
        options = {
            # The SDK takes only https. For an endpoint on loopback, the transport undoes this.
            "authority": urlsplit(authority(login))._replace(scheme="https").geturl(),
            "disable_instance_discovery": True,
            "transport": self._transport,
            "retry_total": 0,
        }
        if proof == SECRET:
            return identity.ClientSecretCredential(*who, variables[SECRET], **options)
        path = login.path(variables[proof])
        if proof == _CERTIFICATE:
            password = variables.get("AZURE_CLIENT_CERTIFICATE_PASSWORD")
            return identity.CertificateCredential(*who, str(path), password=password, **options)
        assertion = read_as_saved(path).strip()
        return identity.ClientAssertionCredential(*who, lambda: assertion, **options)

    def _of_cli(self) -> tuple[str, float]:
        """The SDK's own class for this would run the broker's `az`, on the broker's profile."""
        variables, fix = self._login.variables, f"Run `az login`, and then {CHECK_AGAIN}."
        if not (program := shutil.which("az", path=variables.get("PATH", ""))):
            message = f"No Azure login was found: `az` is not on PATH, and {SECRET} is not set."
            raise _logged_out(message, f"Install the Azure CLI. {fix}")
        argv = [program, "account", "get-access-token", "--output", "json"]
        argv += ["--resource", f"{endpoint(self._login)}/"]
        argv += [f"--subscription={self._subscription}"] if self._subscription else []
        try:
            done = subprocess.run(
                argv,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_CLI_SECONDS,
            )
            if done.returncode:
                said = " ".join(done.stderr.decode(errors="replace").split())[:300]
                raise _logged_out(f"`az` gave no token: {said}", fix)
            answer = json.loads(done.stdout)
            # Before version 2.54 there is only the local time.
            end = (
                answer.get("expires_on") or datetime.fromisoformat(answer["expiresOn"]).timestamp()
            )
            return answer["accessToken"], float(end)
        except subprocess.TimeoutExpired:
            message = f"`az` gave no token in {_CLI_SECONDS} seconds."
            raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message) from None
        except (OSError, ValueError, KeyError, AttributeError) as error:
            raise _logged_out(f"`az` gave no token ({type(error).__name__}).", fix) from None


def _proof(login: Login) -> str | None:
    return next((n for n in (SECRET, _CERTIFICATE, _FEDERATED) if login.variables.get(n)), None)


def _logged_out(message: str, fix: str) -> ProviderError:
    return ProviderError(ErrorKind.AUTH, message, fix=fix, scope=Scope.PROVIDER)
