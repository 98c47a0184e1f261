"""Secrets at rest: AES-GCM, under a key in a private file beside the database."""

from __future__ import annotations

import hmac
import json
import os
import time
import uuid
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from sky_jupyter.errors import SkyError
from sky_jupyter.home import write_private_file
from sky_jupyter.state.models import Secret

_NONCE_BYTES = 12


class Vault:
    def __init__(self, key_file: Path) -> None:
        if not key_file.exists():
            write_private_file(key_file, os.urandom(32))
        self._key_file = key_file
        key = key_file.read_bytes()
        self._cipher = AESGCM(hmac.digest(key, b"seal", "sha256"))
        self._digest_key = hmac.digest(key, b"digest", "sha256")

    def put(self, session: Session, owner: str, value: Any, name: str | None = None) -> Secret:
        secret = None if name is None else named_secret(session, owner, name)
        secret = secret or Secret(id=uuid.uuid4().hex, owner=owner, name=name)
        nonce = os.urandom(_NONCE_BYTES)
        plain = json.dumps(value).encode()
        secret.sealed = nonce + self._cipher.encrypt(nonce, plain, secret.id.encode())
        secret.updated_at = time.time()
        session.add(secret)
        return secret

    def reveal(self, secret: Secret) -> Any:
        nonce, sealed = secret.sealed[:_NONCE_BYTES], secret.sealed[_NONCE_BYTES:]
        try:
            return json.loads(self._cipher.decrypt(nonce, sealed, secret.id.encode()))
        except InvalidTag:
            raise SkyError(
                f"The stored secret {secret.name or secret.id} was not made with the key in "
                f"{self._key_file}.",
                fix="Restore that file, or set the secret again.",
            ) from None

    def digest(self, value: Any) -> str:
        """A hash that can be stored although `value` holds secrets: it cannot be guessed at."""
        text = json.dumps(value, sort_keys=True).encode()
        return hmac.digest(self._digest_key, text, "sha256").hex()[:32]


def named_secret(session: Session, owner: str, name: str) -> Secret | None:
    return session.scalar(select(Secret).where(Secret.owner == owner, Secret.name == name))


def discard_secret(session: Session, secret_id: str) -> None:
    session.connection().execute(delete(Secret).where(Secret.id == secret_id))
