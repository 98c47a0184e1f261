"""How a display ends early: by an interrupt, or by a fault in its own thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sky_jupyter.errors import MAGIC_PREFIX, SkyError
from sky_jupyter.notebook.busy_kernel import answering_new_pages

if TYPE_CHECKING:
    from .widget_view import WidgetView


def interruption(message: str, above: Sequence[str] = ()) -> KeyboardInterrupt:
    interrupt = KeyboardInterrupt(message)
    # IPython shows these lines in place of a traceback.
    vars(interrupt)["_render_traceback_"] = lambda: [*above, *message.split("\n")]
    return interrupt


def in_foreground(view: WidgetView, stream: Callable[[], None], if_interrupted: str) -> None:
    try:
        with answering_new_pages():
            return stream()
    except BaseException as error:
        view.close("Stopped watching here.")
        if not isinstance(error, KeyboardInterrupt):
            raise
    # Out here it has no chain of causes, which IPython would print in place of the message.
    raise interruption(if_interrupted)


def cause_of(error: BaseException) -> str:
    return error.describe(MAGIC_PREFIX) if isinstance(error, SkyError) else repr(error)
