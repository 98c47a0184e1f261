"""Join standard input and output to a port, for an sshd that forwards none."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading

# The first byte of output, once the port has answered.
CONNECTED = b"+"
_READ_BYTES = 1 << 18


def relay(port: int) -> None:
    peer = socket.socket()
    try:
        peer.connect(("127.0.0.1", port))
    except OSError as error:
        sys.exit(error.strerror)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=_send_input, args=(peer,), daemon=True).start()
    data = CONNECTED
    with contextlib.suppress(OSError):
        while data:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
            data = peer.recv(_READ_BYTES)


def _send_input(peer: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, _READ_BYTES):
            peer.sendall(data)
        peer.shutdown(socket.SHUT_RDWR)
