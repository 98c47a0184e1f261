"""Lets a page that opens while a cell waits find its widgets.

A new page asks for the kernel's info and then for the state of every widget, and both questions
would queue behind the cell. ipykernel 7 reads requests on a thread of their own, so they can be
answered there. Neither runs the user's code, and every other request keeps its turn.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from IPython.core.getipython import get_ipython

_WIDGET_CONTROL = "jupyter.widget.control"
_ATTEMPTS = 5

_is_answering = False


def can_answer_while_busy() -> bool:
    kernel = getattr(get_ipython(), "kernel", None)
    thread = getattr(kernel, "shell_channel_thread", None)
    return hasattr(thread, "io_loop") and hasattr(kernel, "shell_channel_thread_main")


@contextlib.contextmanager
def answering_new_pages() -> Iterator[None]:
    global _is_answering
    if _is_answering or not can_answer_while_busy():
        yield
        return
    kernel = get_ipython().kernel  # type: ignore[union-attr]
    on_its_thread, stream = kernel.shell_channel_thread.io_loop.add_callback, kernel.shell_stream
    try:
        _is_answering = True
        on_its_thread(stream.on_recv, _Answerer(kernel).receive, copy=False)
        yield
    finally:
        _is_answering = False
        on_its_thread(stream.on_recv, kernel.shell_channel_thread_main, copy=False)


class _Answerer:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._cell = kernel.get_parent("shell")

    async def receive(self, frames: list[Any]) -> None:
        # Whatever goes wrong here, the request is still the kernel's to answer.
        with contextlib.suppress(Exception):
            if await self._answer(frames):
                return
        await self._kernel.shell_channel_thread_main(frames)

    async def _answer(self, frames: list[Any]) -> bool:
        kernel, session = self._kernel, self._kernel.session
        sender, parts = session.feed_identities(frames, copy=False)
        # This checks the signature. With its content, the kernel would then see a replay.
        request = session.deserialize(parts, content=False, copy=False)
        kind = request["header"]["msg_type"]
        if kind not in ("kernel_info_request", "comm_open", "comm_msg"):
            return False
        request["content"] = session.unpack(request["content"])
        if kind != "kernel_info_request" and not self._is_about_all_widgets(request["content"]):
            return False
        if kind == "kernel_info_request":
            await kernel.kernel_info_request(kernel.shell_stream, sender, request)
        elif kind == "comm_open":
            kernel.comm_manager.comm_open(kernel.shell_stream, sender, request)
        else:
            _send_widget_states(request)
        # A page takes a request as done at its "idle", and the kernel's state from the last word.
        kernel._publish_status("idle", "shell", request)
        kernel._publish_status("busy", "shell", self._cell)
        return True

    def _is_about_all_widgets(self, content: dict[str, Any]) -> bool:
        comm = self._kernel.comm_manager.comms.get(content["comm_id"])
        target = content.get("target_name") or getattr(comm, "target_name", None)
        return target == _WIDGET_CONTROL and "ipywidgets" in sys.modules


def _send_widget_states(request: dict[str, Any]) -> None:
    send = sys.modules["ipywidgets"].Widget._handle_control_comm_msg
    for _ in range(_ATTEMPTS - 1):
        # Raised if another thread makes a widget while they are being listed.
        with contextlib.suppress(RuntimeError):
            send(request)
            return
    send(request)
