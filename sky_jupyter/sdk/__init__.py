"""The SDK's functions. `sky_jupyter.aio` has an awaitable twin of each."""

from __future__ import annotations

import sys


def _register_rich_forms() -> None:
    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        from sky_jupyter.notebook import formatters

        formatters.register(shell)


_register_rich_forms()
