"""Tab completion on a `%sky` or `%%sky` line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from IPython.core.completer import SimpleCompletion, SimpleMatcherResult
from IPython.core.getipython import get_ipython

from sky_jupyter.commands.completion import complete
from sky_jupyter.commands.declare import Kind
from sky_jupyter.commands.words import Line
from sky_jupyter.errors import UsageError

_LINE = re.compile(r"\s*%%?sky(?P<before>.*\s)(?P<fragment>\S*)")
_LISTINGS = {
    Kind.SERVICE: ("/services", "name"),
    Kind.MANAGED_JOB: ("/managed", "id"),
    Kind.MANAGED_NAME: ("/managed", "name"),
    Kind.POOL: ("/worker-pools", "name"),
}


def match(text_until_cursor: str) -> SimpleMatcherResult:
    line = _LINE.fullmatch(text_until_cursor)
    # After $ or {, IPython's own completion of variables is the useful one.
    if not line or not line["before"][0].isspace() or set("${") & set(line["fragment"]):
        return {"completions": []}
    try:
        words = [word.typed for word in Line.from_text(line["before"], {}).words]
    except UsageError:
        return {"completions": []}
    candidates = complete(words, line["fragment"], _names)
    return {
        "completions": [SimpleCompletion(candidate, type="param") for candidate in candidates],
        "matched_fragment": line["fragment"],
        "suppress": True,
    }


def _names(kind: Kind) -> Sequence[str]:
    from sky_jupyter.client import default_client

    if kind is Kind.PYTHON_NAMES:
        shell: Any = get_ipython()
        return [name for name in shell.user_ns if name not in shell.user_ns_hidden]
    return default_client().words(*_LISTINGS.get(kind, ("/clusters", "name")))
