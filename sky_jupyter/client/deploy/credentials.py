"""Which files and variables make up each provider's login, and where they go on the host."""

from __future__ import annotations

import base64
import configparser
import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sky_jupyter.errors import Unsupported, UsageError
from sky_jupyter.spec import Config, oci_login
from sky_jupyter.spec.gcloud import active_settings
from sky_jupyter.spec.other_yaml import load_yaml
from sky_jupyter.spec.text_files import as_saved, read_capped

_MOST_BYTES = 1 << 20


@dataclass
class Parcel:
    """One provider's credentials."""

    environment: Mapping[str, str] = field(repr=False)
    config: Config = field(repr=False)
    # By their paths in the broker's HOME.
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    # Paths here and names of variables, for the user to see.
    sources: list[str] = field(default_factory=list)

    def path(self, written: str) -> Path:
        home = self.environment.get("HOME") or os.path.expanduser("~")
        return Path(oci_login.expand_home(written, home))

    def read(self, written: str, part: str = "") -> bytes:
        path = self.path(written)
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise UsageError(f"{path} is too large to be a credential.")
        self.sources.append(f"{part} of {path}" if part else str(path))
        return content

    def add_file(self, usual: str, elsewhere: str | None = None) -> None:
        if self.path(written := elsewhere or f"~/{usual}").is_file():
            self.files[usual] = self.read(written)

    def add_variables(self, *names: str) -> None:
        for name in filter(self.environment.get, names):
            self.variables[name] = self.environment[name]
            self.sources.append(f"${name}")

    def add_setting_file(self, name: str) -> None:
        folder = self.environment.get("XDG_CONFIG_HOME")
        self.add_file(f".config/{name}", folder and f"{folder}/{name}")


def pack(provider: str, environment: Mapping[str, str], config: Config) -> Parcel:
    """Raises if there are none, or none that would work on another machine."""
    if provider not in _PACKERS:
        raise Unsupported(
            f"Credentials for {provider[:80]!r} cannot be sent, only for: {', '.join(_PACKERS)}.",
            fix="For SSH hosts and Slurm, the broker logs in with its own host's keys.",
        )
    parcel = Parcel(environment, config)
    try:
        _PACKERS[provider](parcel)
    except OSError as error:
        message = f"{error.filename}, of the {provider} login, cannot be read: {error.strerror}."
        raise UsageError(message) from None
    except (configparser.Error, yaml.YAMLError, ValueError, LookupError, TypeError):
        # The cause may quote a key.
        raise UsageError(
            f"The {provider} login on this machine is damaged or incomplete.",
            fix=f"`check {provider}` says how.",
        ) from None
    if not parcel.sources:
        raise UsageError(
            f"This machine has no {provider} credentials that would work on another.",
            fix=f"Log in with a key. If the host has an identity of its own: --enable {provider}",
        )
    return parcel


def _aws(parcel: Parcel) -> None:
    parcel.add_file(".aws/config", parcel.environment.get("AWS_CONFIG_FILE"))
    parcel.add_file(".aws/credentials", parcel.environment.get("AWS_SHARED_CREDENTIALS_FILE"))
    keys = ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    choices = ("PROFILE", "DEFAULT_PROFILE", "REGION", "DEFAULT_REGION", "EC2_METADATA_DISABLED")
    if parcel.files or parcel.environment.get("AWS_ACCESS_KEY_ID"):
        parcel.add_variables(*(f"AWS_{name}" for name in keys + choices))


def _azure(parcel: Parcel) -> None:
    names = ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_SUBSCRIPTION_ID")
    if parcel.environment.get("AZURE_CLIENT_SECRET"):
        parcel.add_variables(*names, "AZURE_CLIENT_SECRET")
    elif path := parcel.environment.get("AZURE_CLIENT_CERTIFICATE_PATH"):
        parcel.files[".azure/principal"] = parcel.read(path)
        parcel.variables["AZURE_CLIENT_CERTIFICATE_PATH"] = "~/.azure/principal"
        parcel.add_variables(*names, "AZURE_CLIENT_CERTIFICATE_PASSWORD")


def _gcp(parcel: Parcel) -> None:
    gcloud = parcel.environment.get("CLOUDSDK_CONFIG") or "~/.config/gcloud"
    key = "application_default_credentials.json"
    named = parcel.environment.get("GOOGLE_APPLICATION_CREDENTIALS")
    parcel.add_file(f".config/gcloud/{key}", named or f"{gcloud}/{key}")
    if parcel.files:
        parcel.add_variables("GOOGLE_CLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
        # It names the project.
        source = str(active_settings(parcel.path(gcloud), parcel.environment))
        parcel.add_file(".config/gcloud/configurations/config_default", source)


def _oci(parcel: Parcel) -> None:
    login = oci_login.Login.of(parcel.environment, parcel.config)
    if not os.path.isfile(login.config_file):
        return
    profiles, own = configparser.RawConfigParser(), configparser.RawConfigParser()
    profiles.read_string(as_saved(parcel.read(login.config_file, f"profile {login.profile}")))
    profile = dict(profiles[login.profile])
    for key in {"key_file", "security_token_file"} & profile.keys():
        source = Path(login.config_file).parent / parcel.path(profile[key])
        parcel.files[f".oci/{key}"] = parcel.read(str(source))
        profile[key] = f"~/.oci/{key}"
    own[login.profile] = profile
    own.write(text := io.StringIO())
    parcel.files[".oci/config"] = text.getvalue().encode()
    parcel.add_variables("OCI_CLI_PROFILE")


def _kubernetes(parcel: Parcel) -> None:
    """Only the allowed contexts, with the files that they name written into them."""
    listed = (parcel.environment.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    found: dict[str, dict[str, Any]] = {"context": {}, "cluster": {}, "user": {}}
    current = None
    for path in filter(Path.is_file, map(parcel.path, listed)):
        document = dict(load_yaml(read_capped(path)) or {})
        current = current or document.get("current-context")
        for kind, entries in found.items():
            for entry in document.get(f"{kind}s") or ():
                entries.setdefault(entry["name"], (_filled(dict(entry).get(kind)), path))
    allowed = parcel.config.get("kubernetes.allowed_contexts") or [current]
    names = [name for name in found["context"] if allowed == "all" or name in allowed]
    sent: dict[str, dict[str, Any]] = {kind: {} for kind in found}
    for name in names:
        context, path = found["context"][name]
        sent["context"][name] = context
        parcel.sources.append(f"context {name} of {path}")
        for kind in {"cluster", "user"} & context.keys():
            sent[kind][context[kind]] = _inlined(parcel, *found[kind][context[kind]])
    document = {f"{k}s": [{"name": n, k: it} for n, it in v.items()] for k, v in sent.items()}
    top = {"apiVersion": "v1", "kind": "Config", "current-context": current}
    parcel.files[".kube/config"] = yaml.safe_dump(top | document).encode()


def _filled(settings: Any) -> dict[str, Any]:
    """kubectl writes `user: ""` and the like for what is not set."""
    return {key: value for key, value in dict(settings or {}).items() if value not in ("", None)}


def _inlined(parcel: Parcel, entry: dict[str, Any], source: Path) -> dict[str, Any]:
    entry = dict(entry)
    for key in {"certificate-authority", "client-certificate", "client-key"} & entry.keys():
        content = parcel.read(str(source.parent / entry.pop(key)))
        entry.setdefault(f"{key}-data", base64.b64encode(content).decode())
    if "tokenFile" in entry:
        entry["token"] = parcel.read(str(source.parent / entry.pop("tokenFile"))).decode().strip()
    return entry


def _lambda(parcel: Parcel) -> None:
    parcel.add_variables("LAMBDA_API_KEY")
    parcel.add_file(".lambda_cloud/lambda_keys")


def _digitalocean(parcel: Parcel) -> None:
    parcel.add_variables("DIGITALOCEAN_ACCESS_TOKEN", "DIGITALOCEAN_TOKEN", "DIGITALOCEAN_CONTEXT")
    parcel.add_file(".config/doctl/config.yaml", "~/Library/Application Support/doctl/config.yaml")
    parcel.add_setting_file("doctl/config.yaml")


def _runpod(parcel: Parcel) -> None:
    parcel.add_variables("RUNPOD_API_KEY")
    parcel.add_file(".runpod/config.toml")


def _vast(parcel: Parcel) -> None:
    parcel.add_variables("VAST_API_KEY")
    parcel.add_setting_file("vastai/vast_api_key")
    parcel.add_file(".vast_api_key")


_PACKERS: dict[str, Callable[[Parcel], None]] = {
    "aws": _aws,
    "azure": _azure,
    "do": _digitalocean,
    "gcp": _gcp,
    "kubernetes": _kubernetes,
    "lambda": _lambda,
    "oci": _oci,
    "runpod": _runpod,
    "vast": _vast,
}
