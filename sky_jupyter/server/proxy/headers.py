"""Reading and editing headers on their way between a browser and an application."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

from tornado.httputil import HTTPServerRequest

Headers = list[tuple[str, str]]

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_HOP_BY_HOP = ("connection", "keep-alive", "proxy-*", "te", "trailer", "transfer-encoding")


def without(headers: Headers, *names: str) -> Headers:
    """Names are in lower case, and may end with `*`."""
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in names and not name.lower().startswith(prefixes)
    ]


def values(headers: Headers, name: str) -> list[str]:
    return [value for each, value in headers if each.lower() == name]


def end_to_end(headers: Headers) -> Headers:
    chunked = ["content-length"] if values(headers, "transfer-encoding") else []
    return without(headers, *_HOP_BY_HOP, *chunked, "upgrade")


def for_application(request: HTTPServerRequest, headers: Headers, port: int) -> Headers:
    """Make the request look as if the browser were on the node, which host checks expect."""
    sent = without(end_to_end(headers), "host", "origin", "referer", "expect")
    sent.insert(0, ("Host", f"localhost:{port}"))
    if "Origin" in request.headers:
        sent.append(("Origin", f"http://localhost:{port}"))
    if "Transfer-Encoding" in request.headers:
        sent.append(("Transfer-Encoding", "chunked"))
    if request.headers.get("Upgrade", "").lower() == "websocket":
        return [*sent, ("Connection", "Upgrade"), ("Upgrade", "websocket")]
    return [*sent, ("Connection", "close")]


def relocated(location: str, port: int, prefix: str) -> str:
    """Keep a redirect to the application's own address inside the forward."""
    try:
        url = urlsplit(location)
        is_own = url.hostname in (*LOOPBACK_NAMES, "0.0.0.0") and (url.port or 80) == port
    except ValueError:
        return location
    if is_own or (not url.netloc and location.startswith("/")):
        path = "/" + url.path.lstrip("/")
        if not path.startswith(f"{prefix}/"):
            path = prefix + path
        return url._replace(scheme="", netloc="", path=path).geturl()
    return location


def cookies(headers: Headers) -> Iterator[str]:
    """Yield each NAME=VALUE as it was sent."""
    for header in values(headers, "cookie"):
        yield from filter(None, map(str.strip, header.split(";")))


def host_only(set_cookie: str, path_prefix: str = "") -> str:
    """Confine a cookie to the host that sets it, and to below `path_prefix`."""
    pair, *attributes = map(str.strip, set_cookie.split(";"))
    kept = []
    for attribute in attributes:
        name, _, value = map(str.strip, attribute.partition("="))
        if name.lower() == "path" and value.startswith("/"):
            kept.append(f"Path={path_prefix}{value}")
        elif name.lower() not in ("domain", "path"):
            kept.append(attribute)
    return "; ".join([pair, *kept])


def is_from_another_page(request: HTTPServerRequest) -> bool:
    """Whether a page of another origin is using the browser's cookies, other than by a link."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_link = request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
        return site not in ("same-origin", "none") and not is_link
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()
