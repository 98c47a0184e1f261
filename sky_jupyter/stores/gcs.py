"""Google Cloud Storage, with Application Default Credentials."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from sky_jupyter.errors import BucketNotFound, StorageDenied, UsageError
from sky_jupyter.spec.gcloud import chosen_project
from sky_jupyter.spec.locations import Location
from sky_jupyter.spec.text_files import read_capped

from .contract import Access
from .credentials import picked, users_path
from .rclone_bucket import RcloneBucket
from .rclone_profile import Profile, Remote

_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_PROJECTS = ("GOOGLE_CLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
VARIABLES = (
    *(_KEY_FILE, *_PROJECTS, "CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME"),
    *("STORAGE_EMULATOR_HOST", "NO_GCE_CHECK"),
)
_MACHINE_MODEL = Path("/sys/devices/virtual/dmi/id/product_name")
_LOG_IN = f"Run `gcloud auth application-default login`, or set {_KEY_FILE}."
# Makes rclone start by using the refresh token.
_SPENT_TOKEN = {"access_token": "spent", "expiry": "2000-01-01T00:00:00Z"}


class _GoogleBucket(RcloneBucket):
    def create(self) -> bool:
        if "project_number" in self.profile.creating:
            return super().create()
        try:
            self.probe()
        except BucketNotFound:
            raise UsageError(
                f"{self.location.url} does not exist, and no project is set to create it in.",
                fix="Run `gcloud config set project ID`, or set GOOGLE_CLOUD_PROJECT.",
            ) from None
        return False


def open_bucket(location: Location, access: Access) -> RcloneBucket:
    return _GoogleBucket(location, access, _profile(access.environment))


def _profile(environment: Mapping[str, str]) -> Profile:
    # Most buckets refuse a request that sets an object's own access list.
    common = {"type": "gcs", "bucket_policy_only": "true", "no_check_bucket": "true"}
    if emulator := environment.get("STORAGE_EMULATOR_HOST", "").rstrip("/"):
        common["endpoint"] = f"{'' if '://' in emulator else 'http://'}{emulator}/storage/v1/"
    found_by_rclone = Remote(common | {"env_auth": "true"})
    gcloud = users_path(environment.get("CLOUDSDK_CONFIG") or "~/.config/gcloud", environment)
    file = gcloud / "application_default_credentials.json"
    if named := environment.get(_KEY_FILE):
        file = users_path(named, environment)

    login, variables = {}, {}
    sent: Remote | None = None
    # One's everyday login is never shown to an emulator.
    if named or (file.exists() and not emulator):
        login, variables = _read_login(file), {_KEY_FILE: str(file)}
        here, sent = found_by_rclone, _portable(login, common)
        fix = f"Check the login in {file}, and what it may do. {_LOG_IN}"
    elif not emulator and _is_on_google_cloud(environment):
        here, fix = found_by_rclone, "Check what this machine's service account may do."
    else:
        here = sent = Remote(common | {"anonymous": "true"})
        fix = f"No Google credentials were found. {_LOG_IN}"

    creating = {"no_check_bucket": "false"}
    if project := _project(environment, gcloud, login):
        creating["project_number"] = project
    return Profile(here, fix, sent, found_by_rclone, creating, variables)


def _read_login(file: Path) -> dict[str, str]:
    try:
        login = json.loads(read_capped(file))
    except OSError as error:
        message = f"The Google credentials in {file} cannot be read: {error.strerror}."
        raise StorageDenied(message, fix=_LOG_IN) from None
    except (ValueError, RecursionError):
        login = None
    if not isinstance(login, dict) or "type" not in login:
        raise StorageDenied(f"{file} does not hold Google credentials.", fix=_LOG_IN)
    return {name: value for name, value in login.items() if isinstance(value, str)}


def _portable(login: Mapping[str, str], common: dict[str, str]) -> Remote | None:
    """Any other kind of login leans on files or programs of this machine."""
    if login["type"] == "service_account":
        return Remote(common, {"service_account_credentials": json.dumps(login)})
    if login["type"] != "authorized_user" or "refresh_token" not in login:
        return None
    token = json.dumps(_SPENT_TOKEN | {"refresh_token": login["refresh_token"]})
    server = {"token_url": login["token_uri"]} if "token_uri" in login else {}
    return Remote(
        common | picked(login, "client_id") | server,
        picked(login, "client_secret") | {"token": token},
    )


def _project(environment: Mapping[str, str], gcloud: Path, login: Mapping[str, str]) -> str | None:
    if named := [*picked(environment, *_PROJECTS).values(), *picked(login, "project_id").values()]:
        return named[0]
    return chosen_project(gcloud, environment) or login.get("quota_project_id")


def _is_on_google_cloud(environment: Mapping[str, str]) -> bool:
    """Anywhere else, asking for the machine's account is a long wait for nothing."""
    if environment.get("NO_GCE_CHECK", "").lower() != "true":
        with contextlib.suppress(OSError):
            return _MACHINE_MODEL.read_text().startswith("Google")
    return False
