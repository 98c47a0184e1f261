"""The SSH config's ProxyCommand: an SSH server for one node, on standard input and output."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import signal
import socket
import sys
import threading

import asyncssh

from node_runtime.reach.messages import STDOUT
from sky_jupyter.client import default_client
from sky_jupyter.client.shell import INPUT_BYTES, Shell
from sky_jupyter.client.ssh_bridge import Bridge
from sky_jupyter.commands.terminal_shell import read_input, write_output
from sky_jupyter.errors import Run, SkyError
from sky_jupyter.home import HOME_VARIABLE
from sky_jupyter.ssh_hosts import SshFolder

# ssh prefers ChaCha20, which is several times slower in asyncssh.
_CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]


def main(home: str, cluster: str, rank: str) -> None:
    os.environ[HOME_VARIABLE] = home
    # ssh sends these as it leaves. Our input ends too, and the shells must still be hung up.
    for name in {"SIGHUP", "SIGINT"} & set(dir(signal)):
        signal.signal(getattr(signal, name), lambda *_: None)
    ours, theirs = socket.socketpair()
    for pump in (_pump_in, _pump_out):
        threading.Thread(target=pump, args=(theirs,), daemon=True).start()
    try:
        asyncio.run(_serve(ours, cluster, int(rank)))
    except SkyError as error:
        sys.exit(f"Error: {error}")


async def _serve(link: socket.socket, cluster: str, rank: int) -> None:
    connection = default_client().connection
    host_key = SshFolder(connection.home).host_key
    if not host_key.exists():
        raise SkyError(f"{host_key} is missing.", fix=Run("ssh-config"))
    bridge = Bridge(functools.partial(Shell, connection, cluster, rank))
    with contextlib.suppress(asyncssh.Error, ConnectionError):
        server = await asyncssh.run_server(
            link,
            server_factory=lambda: bridge,
            server_host_keys=[host_key],
            config=None,
            encoding=None,
            line_editor=False,
            agent_forwarding=False,
            gss_host=None,
            encryption_algs=_CIPHERS,
            compression_algs=["none"],
        )
        await server.wait_closed()
    await bridge.finished()


def _pump_in(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := read_input():
            link.sendall(data)
        link.shutdown(socket.SHUT_RDWR)


def _pump_out(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := link.recv(INPUT_BYTES):
            write_output(STDOUT, data)
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    main(*sys.argv[1:])
