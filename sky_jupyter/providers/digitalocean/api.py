"""DigitalOcean's tokens, pages, tags and refusals."""

from __future__ import annotations

import contextlib
import functools
import re
import urllib.parse
from collections.abc import Iterable
from typing import Any

import yaml

from sky_jupyter.providers.contract import ErrorKind, Scope
from sky_jupyter.providers.vm.api_keys import NoKeyInFile, saved_key
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.providers.vm.records import OUR_TAGS
from sky_jupyter.providers.vm.rest import Json, Meaning, Rest
from sky_jupyter.spec.other_yaml import load_yaml

_TOKEN_VARIABLES = ("DIGITALOCEAN_ACCESS_TOKEN", "DIGITALOCEAN_TOKEN")
VARIABLES = (*_TOKEN_VARIABLES, "DIGITALOCEAN_CONTEXT", "XDG_CONFIG_HOME")


def read_token(login: Login) -> str:
    if token := next(filter(None, map(login.variables.get, _TOKEN_VARIABLES)), None):
        return token.strip()
    usual = login.variables.get("XDG_CONFIG_HOME") or "~/.config"
    folders = usual, "~/Library/Application Support"
    paths = [login.path(f"{folder}/doctl/config.yaml") for folder in folders]
    parse = functools.partial(_token_in, context=login.variables.get("DIGITALOCEAN_CONTEXT"))
    how = f"Set {_TOKEN_VARIABLES[0]} or run `doctl auth init`"
    return saved_key("DigitalOcean", "do", paths, parse, how)


def _token_in(text: str, context: str | None) -> str:
    try:
        doctl = load_yaml(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise NoKeyInFile(f"is not valid YAML{place}") from None
    which = "the context in DIGITALOCEAN_CONTEXT" if context else "its current context"
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        context = context or doctl.get("context")
        is_default = context in (None, "", "default")
        if token := doctl["access-token"] if is_default else doctl["auth-contexts"][context]:
            return str(token)
    raise NoKeyInFile(f"has no token for {which}")


async def list_all(
    api: Rest, path: str, key: str, having: Iterable[str] = ("id",), **query: str
) -> list[Json]:
    doing, asked = f"list {key.replace('_', ' ')}", {"per_page": 200, **query}
    return await api.pages(path, doing, key, having=having, query=asked, following=_next_page)


def write_tag(key: str, value: str) -> str:
    """A tag has few characters to choose from, and takes the case of the first one like it."""
    escaped = re.sub(rb"[^a-z0-9-]", lambda found: b"_%02x" % found[0][0], value.encode())
    return f"{key}:{escaped.decode()}"


def our_tags(droplet: Json) -> dict[str, str]:
    pairs = (each.partition(":") for each in droplet["tags"] or () if each.startswith(OUR_TAGS))
    return {key: urllib.parse.unquote(value.replace("_", "%")) for key, _, value in pairs}


def meaning(status: int, text: str) -> Meaning | None:
    """Nearly everything is a 422, which only its words tell apart."""
    if status not in (403, 422):
        return None
    if "limit" in text:
        return ErrorKind.QUOTA, Scope.PROVIDER, "Raise it under Settings in the control panel."
    if "size is currently restricted" in text:
        return ErrorKind.QUOTA, Scope.TYPE, "Ask DigitalOcean's support for a higher account tier."
    if "pending event" in text:
        return ErrorKind.UNKNOWN_OUTCOME, None, None
    if "image" in text:
        return ErrorKind.INVALID, Scope.TYPE_IN_REGION, "Check image_id."
    if re.search(r"unavailable|not available|capacity|invalid (size|region)", text):
        return ErrorKind.CAPACITY, Scope.OFFER, None
    return None


def _next_page(page: Any) -> dict[str, str] | None:
    """Only its number is taken from the link, so that the token goes to no other host."""
    link = ((page.get("links") or {}).get("pages") or {}).get("next")
    query = urllib.parse.parse_qs(urllib.parse.urlsplit(link or "").query)
    return {"page": query["page"][0]} if link else None
