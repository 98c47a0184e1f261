"""Making the includable SSH config, and the host key that goes with it."""

from __future__ import annotations

import contextlib
import os
import warnings

from sky_jupyter.client.client import Client
from sky_jupyter.home import write_private_file
from sky_jupyter.ssh_hosts import KEY_ALIAS, SshFolder


def write_ssh_config(client: Client) -> tuple[str, list[str]]:
    """Return the `Include` line, and the names that work only with the suffix."""
    home = client.connection.home
    folder = SshFolder(home)
    home.create()
    folder.path.mkdir(mode=0o700, exist_ok=True)
    # Importing asyncssh can warn of ciphers that we do not use.
    with warnings.catch_warnings(action="ignore"):
        _make_host_key(folder)
    # The broker looks after the file once it exists, so it misses no change after the listing.
    folder.config.touch(mode=0o600)
    taken = folder.write_config({each.name: each.num_nodes for each in client.status(None)})
    return folder.include_line, taken


def _make_host_key(folder: SshFolder) -> None:
    import asyncssh

    if not folder.host_key.exists():
        draft = folder.path / f"host_key-{os.urandom(8).hex()}"
        write_private_file(draft, asyncssh.generate_private_key("ssh-ed25519").export_private_key())
        with contextlib.suppress(FileExistsError):
            os.link(draft, folder.host_key)
        draft.unlink()
    public = asyncssh.read_private_key(folder.host_key).export_public_key()
    write_private_file(folder.known_hosts, f"{KEY_ALIAS} ".encode() + public)
