"""In a user's Jupyter server: an application on Jupyter's own origin, sandboxed or trusted."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from html import escape
from pathlib import Path
from urllib.parse import unquote_plus

from jupyter_server.base.handlers import JupyterHandler

from node_runtime.streams import ByteStream
from sky_jupyter.errors import NotAuthorized
from sky_jupyter.forward_records import PAGES_PATH
from sky_jupyter.server.base import is_authorized
from sky_jupyter.server.broker_client import ask_about_forward
from sky_jupyter.server.proxy import headers as edit
from sky_jupyter.server.proxy.headers import Headers
from sky_jupyter.server.proxy.relay import Relay
from sky_jupyter.server.proxy.rewriting import rewrite_css, rewrite_html
from sky_jupyter.server.proxy.tunnel import PORT_HEADER, UPGRADE_HEADERS, UpgradedStream

_SHIM = "/.sky-jupyter/shim.js"
_PREFIX = re.compile(rf".*?/{PAGES_PATH}/\w+/([0-9a-f]+)(?:\.([\w-]+))?")
_POLICY = "content-security-policy"
_SANDBOX = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"
# The user's credentials, for Jupyter or for a login proxy in front of it.
_CREDENTIALS = (
    *("cookie", "authorization", "forwarded", "x-forwarded-*", "x-original-*", "x-auth-*"),
    *("cf-access-*", "x-amzn-oidc-*", "x-goog-*", "x-ms-token-*", "x-ms-client-principal*"),
)
# Each would act on the whole of Jupyter's origin, or on a proxy in front of it.
_ORIGIN_WIDE = (
    *("set-cookie*", "clear-site-data", "service-worker-allowed", "strict-transport-security"),
    *("alt-svc", "nel", "report-to", "www-authenticate", "set-login", "x-accel-*", "x-sendfile"),
    *("access-control-*", "referrer-policy", "sec-session-*", "secure-session-*"),
)


class PrefixedRelay(Relay):
    cookie_prefix = ""

    def initialize(self) -> None:
        match = _PREFIX.match(self.request.path)
        assert match is not None
        self.prefix, self.forward_id, self.key = match[0], match[1], match[2]
        self.target = self._without_token((self.request.uri or "")[len(self.prefix) :])

    def own_headers(self) -> Headers:
        raise NotImplementedError

    def set_default_headers(self) -> None:
        for name, value in self.own_headers():
            self.set_header(name, value)

    async def admit(self) -> tuple[ByteStream, int] | None:
        if "Service-Worker" in self.request.headers:
            raise NotAuthorized("A forwarded page may not install a service worker here.")
        if not self.target.startswith("/"):
            self.redirect(f"{self.prefix}/{self.target}", status=307)
        elif self.target == _SHIM:
            self.set_header("Content-Type", "text/javascript")
            self.finish(Path(__file__).with_name("shim.js").read_bytes())
        else:
            response = await ask_about_forward(
                self.settings, f"{self.forward_id}/connect", {"key": self.key}, UPGRADE_HEADERS
            )
            return UpgradedStream(response), int(response.headers[PORT_HEADER])
        return None

    def request_headers(self, headers: Headers) -> Headers:
        sent = [each for each in edit.without(headers, *_CREDENTIALS) if self._is_clean(each[1])]
        if self._shown_type:
            # A page has to be read to be rewritten.
            sent = [*edit.without(sent, "accept-encoding"), ("Accept-Encoding", "identity")]
        return sent

    def response_headers(self, headers: Headers) -> Headers:
        resized = ["content-length"] if self._is_rewritten(headers) else []
        kept = edit.without(headers, *_ORIGIN_WIDE, *resized)
        # A second policy only adds to the first, so the application keeps its own.
        return [*kept, *self.own_headers(), ("X-Accel-Buffering", "no")]

    def response_body(self, headers: Headers, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        if not self._is_rewritten(headers):
            return body
        if self._shown_type == "text/css":
            return rewrite_css(body, self.prefix)
        prefix = escape(self.prefix)
        script_tag = (
            f'<script src="{prefix}{_SHIM}" data-prefix="{prefix}" '
            f'data-cookie-prefix="{self.cookie_prefix}"></script>'
        )
        return rewrite_html(body, prefix, script_tag)

    @property
    def _shown_type(self) -> str | None:
        """What a browser asks for in order to show it. What a program fetches is left as it is."""
        wanted = self.request.headers.get("Accept", "").partition(",")[0]
        return wanted if wanted in ("text/html", "text/css") else None

    def _is_rewritten(self, headers: Headers) -> bool:
        return (
            self._shown_type is not None
            and "".join(edit.values(headers, "content-type")).lower().startswith(self._shown_type)
            and edit.values(headers, "content-encoding") in ([], ["identity"])
            and not edit.values(headers, "content-range")
            and "attachment" not in "".join(edit.values(headers, "content-disposition"))
        )

    def _without_token(self, target: str) -> str:
        path, _, query = target.partition("?")
        fields = query.split("&")
        kept = [field for field in fields if self._is_clean(unquote_plus(field))]
        return target if kept == fields else f"{path}?{'&'.join(kept)}".removesuffix("?")

    def _is_clean(self, text: str) -> bool:
        token = getattr(self.settings["identity_provider"], "token", "")
        # Matched as a whole word, so that a short token does not take innocent text with it.
        return not token or not re.search(rf"(^|[=.]){re.escape(token)}($|[,&])", text)


class SandboxedRelay(PrefixedRelay):
    """The key in the path lets the request in, since a sandboxed page sends no login cookie."""

    def own_headers(self) -> Headers:
        return [
            ("Content-Security-Policy", _SANDBOX),
            ("Referrer-Policy", "no-referrer"),
            # A sandboxed page is a stranger even to its own URL.
            ("Access-Control-Allow-Origin", "null"),
            ("Access-Control-Allow-Credentials", "true"),
        ]

    async def admit(self) -> tuple[ByteStream, int] | None:
        method = self.request.headers.get("Access-Control-Request-Method")
        if self.request.method != "OPTIONS" or not method:
            return await super().admit()
        asked = self.request.headers.get("Access-Control-Request-Headers", "")
        self.set_header("Access-Control-Allow-Methods", method)
        self.set_header("Access-Control-Allow-Headers", asked)
        self.set_header("Access-Control-Max-Age", 600)
        self.set_status(204)
        self.finish()
        return None

    def request_headers(self, headers: Headers) -> Headers:
        return edit.without(super().request_headers(headers), "x-xsrftoken", "sec-fetch-*")

    def response_headers(self, headers: Headers) -> Headers:
        # The first such directive counts. In a sandbox, the shim starts workers from blobs.
        headers = [
            (name, f"worker-src blob:; {value}" if name.lower() == _POLICY else value)
            for name, value in edit.without(headers, "cross-origin-*")
        ]
        kept = super().response_headers(headers)
        return [*kept, ("Access-Control-Expose-Headers", ", ".join({name for name, _ in kept}))]


class TrustedRelay(PrefixedRelay, JupyterHandler):  # type: ignore[misc]
    """No sandbox, so the page can do all that the user can. It takes Jupyter's login."""

    def own_headers(self) -> Headers:
        return [
            ("Content-Security-Policy", "frame-ancestors 'self'"),
            ("Referrer-Policy", "same-origin"),
        ]

    async def admit(self) -> tuple[ByteStream, int] | None:
        await JupyterHandler.prepare(self, _redirect_to_login=False)
        if not await is_authorized(self, "execute") or edit.is_from_another_page(self.request):
            raise NotAuthorized(
                "A trusted forward needs the Jupyter login.",
                fix="Log in to Jupyter, then open the forward's link.",
            )
        self.cookie_prefix = f"sky-{self.forward_id}-"
        return await super().admit()

    def request_headers(self, headers: Headers) -> Headers:
        own = [
            cookie.removeprefix(self.cookie_prefix)
            for cookie in edit.cookies(headers)
            if cookie.startswith(self.cookie_prefix)
        ]
        sent = super().request_headers(headers)
        return [*sent, ("Cookie", "; ".join(own))] if own else sent

    def response_headers(self, headers: Headers) -> Headers:
        return super().response_headers(headers) + [
            ("Set-Cookie", self.cookie_prefix + edit.host_only(cookie, self.prefix))
            for cookie in edit.values(headers, "set-cookie")
        ]
