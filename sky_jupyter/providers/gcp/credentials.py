"""Application Default Credentials, found by the caller's variables. Everything here blocks.

Google's own search would read the broker's variables, and then try the metadata service.
"""

from __future__ import annotations

import contextlib
import datetime
import json
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from node_runtime.lifecycle.metadata import ask
from sky_jupyter.providers.contract import ErrorKind, ProviderError, Scope
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.providers.vm.sdk import Sdk
from sky_jupyter.spec.gcloud import chosen_project
from sky_jupyter.spec.text_files import read_capped

from .errors import LOG_IN

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_PROJECTS = ("GOOGLE_CLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
VARIABLES = (_KEY_FILE, *_PROJECTS, "CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME")
_METADATA = "http://metadata.google.internal"


def service_url(login: Login, service: str) -> str:
    return login.endpoint or f"https://{service}.googleapis.com"


def metadata_url(login: Login) -> str:
    """An API on loopback is an emulator's, whose instances have no link-local service."""
    url = urlsplit(login.endpoint or "")
    is_emulated = url.scheme == "http" or url.hostname in ("127.0.0.1", "localhost", "::1")
    return f"{login.endpoint if is_emulated else _METADATA}/computeMetadata/v1"


def identify(login: Login) -> tuple[str, str]:
    """Return the project, and who logs in."""
    named = [login.settings["project"], *map(login.variables.get, _PROJECTS)]
    if _is_instance(login):
        who = "this instance's service account"
        return next(filter(None, named), None) or _metadata(login, "project/project-id"), who
    info = _read(login)
    gclouds = chosen_project(_gcloud(login), login.variables)
    named += [info.get("project_id"), gclouds, info.get("quota_project_id")]
    if not (project := next(filter(None, named), None)):
        fix = "Set gcp.project in the config, or run `gcloud config set project ID`."
        raise _denied("No Google Cloud project is chosen.", fix)
    return str(project), info.get("client_email") or f"the login in {_file(login)}"


def new_token(sdk: Sdk, login: Login, request: Any) -> tuple[str, datetime.datetime]:
    """It reads the file each time, so a new login is picked up."""
    if _is_instance(login):
        answer = json.loads(_metadata(login, "instance/service-accounts/default/token"))
        now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
        return answer["access_token"], now + datetime.timedelta(seconds=answer["expires_in"])
    errors = sdk.load("google.auth.exceptions")
    try:
        credentials = _load(sdk, login, _read(login))
    except (ValueError, TypeError, KeyError, errors.GoogleAuthError):
        raise _denied(f"The Google credentials in {_file(login)} are incomplete.") from None
    try:
        credentials.refresh(request)
    except errors.RefreshError as error:
        if error.retryable:
            raise
        cause = " ".join(str(error.args[0]).split())[:200].rstrip(".")
        raise _denied(f"Google refused the login in {_file(login)}: {cause}.") from None
    return credentials.token, credentials.expiry


def _load(sdk: Sdk, login: Login, info: dict[str, Any]) -> Any:
    tokens = f"{service_url(login, 'oauth2')}/token"
    if info["type"] == "service_account":
        kind = sdk.load("google.oauth2.service_account").Credentials
        return kind.from_service_account_info(info | {"token_uri": tokens}, scopes=SCOPES)
    if info["type"] == "authorized_user":
        kind = sdk.load("google.oauth2.credentials").Credentials
        return kind.from_authorized_user_info(info).with_token_uri(tokens)
    if login.endpoint:
        message = f"A login of the type {info['type']} asks other servers than gcp.endpoint."
        raise _denied(message, "Remove gcp.endpoint, or use a user's login or a key.")
    return sdk.load("google.auth").load_credentials_from_dict(info, scopes=SCOPES)[0]


def _is_instance(login: Login) -> bool:
    return bool(login.settings["auth"] == "instance")


def _metadata(login: Login, path: str) -> str:
    with contextlib.suppress(OSError):
        status, text = ask(f"{metadata_url(login)}/{path}", {"Metadata-Flavor": "Google"})
        if status == 200:
            return text
    fix = "If the broker does not run on GCP, remove gcp.auth and run `check gcp`."
    raise _denied("This machine has no service account to be had.", fix)


def _gcloud(login: Login) -> Path:
    return login.path(login.variables.get("CLOUDSDK_CONFIG") or "~/.config/gcloud")


def _file(login: Login) -> Path:
    named = login.variables.get(_KEY_FILE, "")
    if named.lstrip().startswith("{"):
        raise _denied(f"{_KEY_FILE} holds a file's content, where its path should be.")
    return login.path(named) if named else _gcloud(login) / "application_default_credentials.json"


def _read(login: Login) -> dict[str, Any]:
    file = _file(login)
    try:
        info = json.loads(read_capped(file))
    except OSError as error:
        raise _denied(f"There are no Google credentials in {file}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        info = None
    if not (isinstance(info, dict) and isinstance(info.get("type"), str)):
        raise _denied(f"{file} does not hold Google credentials.")
    return info


def _denied(message: str, fix: str = LOG_IN) -> ProviderError:
    return ProviderError(ErrorKind.AUTH, message, fix=fix, scope=Scope.PROVIDER)
