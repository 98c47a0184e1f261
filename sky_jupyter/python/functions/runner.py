"""Turning a function and its arguments into calls that a crew will run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from node_kernel.values import CannotFreeze, Frozen, freeze
from node_kernel.variables import LIMIT_BYTES
from sky_jupyter.client import default_client
from sky_jupyter.python.capture import capture_function
from sky_jupyter.python.environment import plan_environment
from sky_jupyter.python.functions.calls import Lane, RemoteCall
from sky_jupyter.python.functions.crews import PricedCrew, crew_for
from sky_jupyter.python.functions.options import Options
from sky_jupyter.python.functions.site import Work
from sky_jupyter.python.refusals import refusal

Arguments = tuple[tuple[Any, ...], Mapping[str, Any]]


class Runner:
    """The calls of one function or one map."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.name: str = getattr(function, "__name__", None) or type(function).__name__
        self._function, self._options = function, options
        self._lane = Lane(1)
        self._crew: PricedCrew | None = None
        self._starting = threading.Lock()

    def submit(
        self, arguments: Arguments, on_output: Callable[[Any], None] | None = None
    ) -> RemoteCall[Any]:
        args, kwargs = arguments
        try:
            frozen = freeze(arguments, limit_bytes=LIMIT_BYTES)
        except CannotFreeze as error:
            named = {f"argument {at + 1}": each for at, each in enumerate(args)}
            named |= {f"the argument {name!r}": each for name, each in kwargs.items()}
            for what, each in named.items():
                _freeze(each, f"{what} of {self.name}")
            raise refusal(f"the arguments of {self.name}", error) from None
        if on_output is None:
            # The caller goes on, and may refill its arrays before they are sent.
            frozen = Frozen(frozen.pickled, [bytearray(each) for each in frozen.buffers])
        return self._start([frozen], [*args, *kwargs.values()], on_output, may_follow=True)[0]

    def map(self, items: Mapping[int, Any]) -> list[RemoteCall[Any]]:
        """`items` are by their positions."""
        frozen = [_freeze(((item,), {}), f"item {at}") for at, item in items.items()]
        return self._start(frozen, list(items.values()), None, may_follow=False) if items else []

    def cancel_all(self) -> None:
        if self._crew:
            self.cancel(self._crew.unfinished(self._lane))

    def cancel(self, calls: Sequence[RemoteCall[Any]]) -> None:
        # From the back, or a worker that came free would start one that is about to go.
        for call in reversed(calls):
            call.cancel()
        if self._crew:
            self._crew.adjust()

    def close(self) -> None:
        self.cancel_all()
        if self._crew:
            self._crew.close_if_idle()

    def remarks(self) -> list[str]:
        machines = self._crew.machines if self._crew and self._lane.waiting else []
        starting = [each.name for each in machines if not each.is_up]
        return self._lane.notes + ([f"Starting {', '.join(starting)}"] if starting else [])

    def _start(
        self,
        arguments: list[Frozen],
        samples: list[Any],
        on_output: Callable[[Any], None] | None,
        *,
        may_follow: bool,
    ) -> list[RemoteCall[Any]]:
        options, lane = self._options, self._lane
        capture = capture_function(self._function, samples=samples)
        environment = plan_environment(capture.modules, options.task)
        calls: list[RemoteCall[Any]] = [
            RemoteCall(self.name, Work(capture, environment, each), on_output) for each in arguments
        ]
        with self._starting:
            self._crew = crew = crew_for(default_client(), options, self.name)
            crew.prepare(environment)
            lane.limit = options.max_parallel or crew.site.usual_parallel
            queued = len(lane.waiting) + len(lane.running) + len(calls)
            crew.announce(lane, lane.limit if may_follow else min(lane.limit, queued), environment)
            crew.add(lane, calls)
        return calls


def _freeze(value: Any, what: str) -> Frozen:
    try:
        return freeze(value, limit_bytes=LIMIT_BYTES)
    except CannotFreeze as error:
        raise refusal(what, error) from None
