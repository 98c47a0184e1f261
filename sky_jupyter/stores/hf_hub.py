"""Logging in to the Hugging Face Hub, and telling its refusals apart."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from sky_jupyter.errors import (
    BucketNotFound,
    BucketTaken,
    NotFound,
    SkyError,
    StorageDenied,
    StorageUnavailable,
    UsageError,
)
from sky_jupyter.spec.text_files import read_as_saved

from .credentials import users_path

_STALL_SECONDS = 30
LOG_IN = "Run `hf auth login`, or set HF_TOKEN."


class Hub:
    def __init__(self, environment: Mapping[str, str]) -> None:
        try:
            self.library: Any = importlib.import_module("huggingface_hub")
        except ImportError:
            raise UsageError(
                "hf:// needs the huggingface_hub package, which is missing.",
                fix='Run `pip install "sky-jupyter[hf]"`, also where the broker runs.',
            ) from None
        self.token = _token(environment)
        endpoint = environment.get("HF_ENDPOINT", "").rstrip("/") or None
        # False, or the library would fall back on the token of whoever runs the broker.
        self.api = self.library.HfApi(endpoint, token=self.token or False)

    def client(self) -> httpx.Client:
        """For downloads. It leaves the token behind when it is sent on to another host."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        headers["Accept-Encoding"] = "identity"
        return httpx.Client(headers=headers, follow_redirects=True, timeout=_STALL_SECONDS)

    @contextlib.contextmanager
    def asking_about(self, url: str) -> Iterator[None]:
        try:
            yield
        except SkyError:
            raise
        except self.library.errors.HFValidationError as error:
            raise UsageError(f"{url} is not a name that Hugging Face allows: {error}") from None
        except Exception as error:
            # Its HTTP client differs between versions, and its uploader raises built-in types.
            if (response := getattr(error, "response", None)) is not None:
                raise self.refusal(url, response.status_code, response.headers) from None
            cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
            raise StorageUnavailable(f"{url} could not be reached: {cause}.") from None

    def gated(self, url: str) -> StorageDenied:
        fix = f"Accept its terms on its page. {'' if self.token else LOG_IN}".strip()
        return StorageDenied(f"{url} is gated, and you have not been let in.", fix=fix)

    def refusal(self, url: str, status: int, headers: Mapping[str, str]) -> SkyError:
        code = headers.get("X-Error-Code")
        if code == "EntryNotFound":
            return NotFound(f"{url} does not exist.")
        if code == "RevisionNotFound":
            return BucketNotFound(f"{url} has no such revision.", fix="Correct what follows '@'.")
        if code == "GatedRepo":
            return self.gated(url)
        if status == 409:
            return BucketTaken(f"The name of {url} is taken.", fix="Choose another.")
        if status == 404:
            return BucketNotFound(f"{url} does not exist, or is someone else's and private.")
        if status == 401 and not self.token:
            message = f"{url} is private or does not exist. Without a token, nobody can tell which."
            return StorageDenied(message, fix=LOG_IN)
        if status in (401, 403):
            fix = "Use a token that is valid, and may read or write it as needed."
            return StorageDenied(f"Hugging Face refused the token for {url}.", fix=fix)
        said = headers.get("X-Error-Message", "").rstrip(".")
        return StorageUnavailable(f"Hugging Face answered {status} for {url}. {said}".strip())


def _token(environment: Mapping[str, str]) -> str | None:
    token = environment.get("HF_TOKEN", "").strip() or _saved_token(environment)
    if not (token.isascii() and token.isprintable()):
        raise StorageDenied("The Hugging Face token has characters that none has.", fix=LOG_IN)
    return token or None


def _saved_token(environment: Mapping[str, str]) -> str:
    folder = environment.get("HF_HOME")
    folder = folder or f"{environment.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    path = users_path(environment.get("HF_TOKEN_PATH") or f"{folder}/token", environment)
    try:
        return read_as_saved(path).strip()
    except OSError:
        return ""
