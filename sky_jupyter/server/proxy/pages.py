"""Our own pages, shown in place of an application's."""

from __future__ import annotations

from html import escape

from tornado import web

from sky_jupyter.errors import MAGIC_PREFIX, ClusterNotUp, Run, SkyError

_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:16px/1.5 system-ui;max-width:40em;margin:15vh auto;padding:0 1em}"
)


def send_page(handler: web.RequestHandler, title: str, body_html: str) -> None:
    handler.set_header("Content-Type", "text/html; charset=utf-8")
    handler.set_header("Cache-Control", "no-store")
    handler.set_header("Referrer-Policy", "no-referrer")
    handler.finish(
        f"<!doctype html><title>{escape(title)}</title><style>{_STYLE}</style>"
        f"<h2>{escape(title)}</h2>{body_html}"
    )


def send_error_page(handler: web.RequestHandler, error: SkyError) -> None:
    if isinstance(error.fix, Run):
        fix = f"Run <code>{escape(error.fix.spell(MAGIC_PREFIX))}</code>"
    else:
        fix = escape(error.fix or "")
    # Not 503, which JupyterHub reads as "the user's server is down".
    handler.set_status(502 if isinstance(error, ClusterNotUp) else error.http_status)
    send_page(handler, "This page cannot be shown", f"<p>{escape(error.message)}</p><p>{fix}</p>")
