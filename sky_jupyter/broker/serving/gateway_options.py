"""Refuses a gateway's flags where they cannot work, or would change a service that exists."""

from __future__ import annotations

import ipaddress

from sky_jupyter.broker.serving.gateway_address import EVERYWHERE, listen_host
from sky_jupyter.errors import Run, UsageError
from sky_jupyter.providers import Offer
from sky_jupyter.service_records import GatewayOptions
from sky_jupyter.state.service_models import Service

_FLAGS = {
    "infra": "--gateway",
    "host": "--listen",
    "port": "--listen",
    "domain": "--domain",
    "no_tls": "--no-tls",
    "no_token": "--no-token",
}


def check(options: GatewayOptions) -> None:
    if options.port is not None and not 1 <= options.port <= 65535:
        raise UsageError(f"--listen names port {options.port}.", fix="Use one from 1 to 65535.")
    try:
        if options.host not in (None, "localhost"):
            ipaddress.ip_address(str(options.host))
    except ValueError:
        raise UsageError(
            f"--listen names {str(options.host)[:80]!r}, which is not an IP address.",
            fix=f"Use one that the gateway's machine has, or {EVERYWHERE} for all of them.",
        ) from None


def check_behind_firewall(options: GatewayOptions, offer: Offer, *, is_acme: bool) -> None:
    """Refuse what could only fail once the gateway's instance is paid for."""
    if is_acme:
        raise UsageError(
            f"--domain cannot get a certificate for a gateway on {offer.provider}: the "
            "authority's challenge would not be let in.",
            fix="Bring your own in service.tls, or leave --domain out.",
        )
    if options.host not in (None, EVERYWHERE):
        raise UsageError(
            f"--listen names {options.host}, but a gateway on {offer.provider} is a new instance, "
            "and listens on the address that it is given.",
            fix="Name only a port, with --listen :PORT.",
        )


def require_same(service: Service, gateway: Offer, given: GatewayOptions) -> None:
    in_effect = {
        "infra": (gateway.provider, f"{gateway.provider}/{gateway.region}"),
        "host": (service.host,),
        "port": (service.port,),
    }
    for key, value in vars(given).items():
        if value and value not in (service.options.get(key), *in_effect.get(key, ())):
            raise UsageError(
                f"{_FLAGS[key]} differs from what service {service.name!r} was started with, and "
                "is fixed for its life, as its URL is. Write it as it was, or take the service "
                "down and start it anew.",
                fix=Run("serve", "down", service.name),
            )


def require_none_dropped(service: Service, given: GatewayOptions, *, is_here: bool) -> None:
    """A `serve up` cell says all that its service is, so a flag that it lacks means the default."""
    is_default = {
        "infra": is_here,
        "host": service.host == listen_host(given, is_here=is_here),
        "port": True,
    }
    for key, value in vars(given).items():
        if service.options.get(key) and not value and not is_default.get(key):
            raise UsageError(
                f"Service {service.name!r} was started with {_FLAGS[key]}, which this cell lacks. "
                "That is fixed for its life, so nothing has changed. Put it back, or take the "
                "service down and start it anew.",
                fix=Run("serve", "down", service.name),
            )
