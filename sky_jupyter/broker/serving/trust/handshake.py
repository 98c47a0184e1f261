"""Asking OpenSSL itself about a certificate, by a handshake in memory."""

from __future__ import annotations

import contextlib
import ssl

import httpx

from node_runtime.serve.messages import Certificate
from node_runtime.tls import load_chain

# X509_V_FLAG_NO_CHECK_TIME, which `ssl` has no name for. Dates are judged by the caller's clock.
_IGNORE_DATES = 0x200000


def try_handshake(served: Certificate, authority: str) -> None:
    """Raise SSLError unless a client that trusts only `authority` could connect."""
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.load_verify_locations(cadata=authority)
    client.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _IGNORE_DATES
    _shake_hands(served, client)


def is_publicly_trusted(served: Certificate) -> bool:
    """This machine's own store does not count, since a colleague's may lack what it has."""
    client = httpx.create_ssl_context(trust_env=False)
    # Python 3.13 made this the default, and the answer should not depend on the broker's version.
    client.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        _shake_hands(served, client)
    except ssl.SSLError:
        return False
    return True


def _shake_hands(served: Certificate, client: ssl.SSLContext) -> None:
    client.check_hostname = False
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_chain(server, f"{served.chain}\n{served.key}".encode())
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    asking = client.wrap_bio(back, there)
    answering = server.wrap_bio(there, back, server_side=True)
    for side in (asking, answering) * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    asking.do_handshake()
