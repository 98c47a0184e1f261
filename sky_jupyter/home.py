"""Where things are kept: `~/.sky-jupyter`, or `SKY_JUPYTER_HOME`."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from pathlib import Path

HOME_VARIABLE = "SKY_JUPYTER_HOME"
DATABASE_VARIABLE = "SKY_JUPYTER_DATABASE_URL"


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> Home:
        named = os.environ.get(HOME_VARIABLE) or "~/.sky-jupyter"
        return cls(Path(os.path.abspath(os.path.expanduser(named))))

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.broker.mkdir(mode=0o700, exist_ok=True)

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def login_file(self) -> Path:
        """Where `api login` keeps another broker's address and token."""
        return self.path / "login.json"

    @property
    def broker(self) -> Path:
        """The broker's private folder."""
        return self.path / "broker"

    @property
    def address_file(self) -> Path:
        return self.broker / "address.json"

    @property
    def lock_file(self) -> Path:
        return self.broker / "lock"

    @property
    def stop_mark(self) -> Path:
        """Touched when someone stops the broker on purpose."""
        return self.broker / "stopped"

    @property
    def broker_log(self) -> Path:
        return self.broker / "broker.log"

    @property
    def database(self) -> Path:
        return self.broker / "state.db"

    @property
    def database_mark(self) -> Path:
        """There once the state is in PostgreSQL."""
        return self.broker / "state.elsewhere"

    @property
    def has_state(self) -> bool:
        return self.database.exists() or self.database_mark.exists()

    @property
    def key_file(self) -> Path:
        return self.broker / "secrets.key"

    @property
    def job_logs(self) -> Path:
        return self.path / "logs"

    @property
    def bundles(self) -> Path:
        return self.path / "bundles"

    @property
    def service_access(self) -> Path:
        """The client's copies of services' tokens and authorities."""
        return self.path / "access"

    @property
    def awaited_results(self) -> Path:
        """A file for each job whose outputs have yet to reach this machine."""
        return self.path / "results" / "awaited"

    @property
    def awaits_results(self) -> bool:
        return self.awaited_results.is_dir() and any(self.awaited_results.iterdir())

    @property
    def catalogs(self) -> Path:
        return self.path / "catalogs"

    def provider_folder(self, name: str) -> Path:
        return self.path / "providers" / name


def write_private_file(path: Path, data: bytes) -> None:
    """Replace `path` with a file that only its owner can read, whole or not at all."""
    # By thread, since two may write one file at once.
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def user_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # Containers often run as a uid that has no name.
        return f"uid-{os.getuid()}"
