"""Where a service's gateway listens, by which names it is reached, and by whom."""

from __future__ import annotations

import errno
import ipaddress
import socket

from node_runtime.host.identity import identify
from sky_jupyter.broker.loopback import LOOPBACK
from sky_jupyter.broker.serving.reach import is_loopback
from sky_jupyter.errors import UsageError
from sky_jupyter.providers import Endpoint, Node, Offer
from sky_jupyter.service_records import GatewayOptions

EVERYWHERE = "0.0.0.0"


def listen_host(options: GatewayOptions, *, is_here: bool) -> str:
    if options.host is None:
        return LOOPBACK if is_here and not options.domain else EVERYWHERE
    host = LOOPBACK if options.host == "localhost" else options.host
    if is_here:
        _require_own_address(host)
    return host


def addresses(host: str, offer: Offer, node: Node, *, is_here: bool) -> list[str]:
    """The names by which clients may come, the best first."""
    if is_loopback(host):
        return [host, "localhost"]
    if not ipaddress.ip_address(host).is_unspecified:
        return [host]
    if is_here:
        own = [each.partition("/")[0] for each in identify().interfaces]
        return list(dict.fromkeys([*own, LOOPBACK, "localhost", socket.gethostname()]))
    known = [each.hostname for each in offer.machines if each.name == node.details.get("host")]
    return list(dict.fromkeys([*known, node.internal_ip]))


def audience(options: GatewayOptions, host: str, *, is_here: bool) -> str:
    machine = "the broker's machine" if is_here else "the gateway's machine"
    where = f"on {machine}" if is_loopback(host) else f"whose network reaches {machine}"
    if options.no_token:
        who = f"Anyone {where} can use it: it asks for no token."
    else:
        who = f"{'Only someone' if is_loopback(host) else 'Anyone'} {where} can connect, "
        who += "and needs the token or a shared link."
    return f"{who} Its traffic is not encrypted." if options.no_tls else who


def loopback_audience(options: GatewayOptions, found: Endpoint) -> str:
    needs = "It asks for no token." if options.no_token else "It needs the token or a shared link."
    words = ["Its URL is a port-forward: it works only on the broker's machine, while that runs."]
    if found.address and found.is_private:
        name = "" if options.no_tls else ", with the certificate name localhost"
        words.append(f"Anyone inside its cluster can connect at {found.address}{name}.")
    elif found.address:
        words.append(f"The proxy at {found.address} is not its URL: it cannot carry TLS or a path.")
    elif found.note:
        words.append(found.note)
    return " ".join([*words, needs, *["Its traffic is not encrypted."] * options.no_tls])


def _require_own_address(host: str) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            trial.bind((host, 0))
    except OSError as error:
        if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
            raise
        raise UsageError(
            f"--listen names {host}, which is not an address of the broker's machine.",
            fix=f"Use one that it has, or {EVERYWHERE} for all of them.",
        ) from None
