"""A bucket's URL, taken apart."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass

from sky_jupyter.errors import UsageError

from .storage import STORE_OF_SCHEME, StoreType

_SCHEMES = {store: scheme for scheme, store in STORE_OF_SCHEME.items()}
_AZURE = re.compile(r"https://([^/.]+)\.blob\.core\.windows\.net/(.*)", re.DOTALL)
_HF_KINDS = ("buckets", "datasets", "models", "spaces")


@dataclass(frozen=True)
class Location:
    store: StoreType
    # On Hugging Face it has several parts, such as "datasets/OWNER/NAME".
    bucket: str
    # Has no slash at either end.
    key: str = ""
    region: str | None = None
    # Azure's storage account.
    account: str | None = None

    @property
    def url(self) -> str:
        if self.store is StoreType.AZURE:
            head = f"https://{self.account}.blob.core.windows.net/{self.bucket}"
        elif self.store is StoreType.IBM:
            head = f"cos://{self.region}/{self.bucket}"
        else:
            head = f"{_SCHEMES[self.store]}://{self.bucket}"
            head += f"@{self.region}" if self.region else ""
        return f"{head}/{self.key}" if self.key else head

    def at(self, key: str) -> Location:
        return dataclasses.replace(self, key=key)


def parse_location(text: str) -> Location | None:
    """Return None for what is not a bucket's URL."""
    region = account = None
    if azure := _AZURE.fullmatch(text):
        store, account, rest = StoreType.AZURE, azure[1], azure[2]
    else:
        scheme, separator, rest = text.partition("://")
        if not separator or scheme not in STORE_OF_SCHEME:
            return None
        store = STORE_OF_SCHEME[scheme]
    parts = rest.strip("/").split("/")
    if store is StoreType.IBM:
        region = parts.pop(0)
    width = (3 if parts[0] in _HF_KINDS else 2) if store is StoreType.HF else 1
    if len(parts) < width or not all(parts[:width]):
        raise UsageError(f"{text!r} names no bucket.", fix=f"Write it as {_shape(store)}.")
    if any(part in ("", ".", "..") for part in parts):
        raise UsageError(f"{text!r} has '.', '..' or '//' in it.", fix="Write it without them.")
    bucket = "/".join(parts[:width])
    if store is StoreType.OCI and "@" in bucket:
        bucket, region = bucket.split("@", 1)
        if bucket in ("", ".", ".."):
            raise UsageError(f"{text!r} names no bucket.", fix="Write it as oci://BUCKET@REGION.")
    return Location(store, bucket, "/".join(parts[width:]), region or None, account)


def _shape(store: StoreType) -> str:
    if store is StoreType.HF:
        return "hf://OWNER/MODEL, hf://datasets/OWNER/NAME or hf://buckets/OWNER/NAME"
    region = "REGION" if store is StoreType.IBM else None
    return Location(store, "BUCKET", region=region, account="ACCOUNT").url
