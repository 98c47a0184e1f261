"""The secrets that users store by name. Their values go to jobs, and never back to a client."""

from __future__ import annotations

from sqlalchemy import select

from sky_jupyter.broker.parts import Parts
from sky_jupyter.errors import LimitExceeded, NotFound, Run, UsageError
from sky_jupyter.records import SecretInfo
from sky_jupyter.spec import check_env_name
from sky_jupyter.state.models import Secret
from sky_jupyter.state.vault import named_secret

# Linux refuses to start a process with a variable of 128 KiB.
MAX_SECRET_BYTES = 64 << 10


class SecretStore:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def set(self, owner: str, name: str, value: str) -> SecretInfo:
        check_env_name(name)
        if "\0" in value:
            raise UsageError(
                f"The value for {name} holds a NUL byte, which no variable can.",
                fix="Encode it, for example with base64.",
            )
        if len(value.encode(errors="replace")) > MAX_SECRET_BYTES:
            raise LimitExceeded(
                f"The value for {name} is over {MAX_SECRET_BYTES >> 10} KB.",
                fix="Send a larger file with file_mounts.",
            )
        with self._parts.database.write() as session:
            return SecretInfo(name, self._parts.vault.put(session, owner, value, name).updated_at)

    def names(self, owner: str) -> list[SecretInfo]:
        query = select(Secret).where(Secret.owner == owner, Secret.name.is_not(None))
        with self._parts.database.read() as session:
            found = session.scalars(query.order_by(Secret.name))
            return [SecretInfo(str(secret.name), secret.updated_at) for secret in found]

    def delete(self, owner: str, name: str) -> None:
        with self._parts.database.write() as session:
            secret = named_secret(session, owner, name)
            if secret is None:
                raise NotFound(f"There is no secret {name!r}.", fix=Run("secret", "ls"))
            session.delete(secret)
