"""The SDK's functions as coroutines, for callers whose event loop must never wait."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from sky_jupyter import sdk
from sky_jupyter.client.awaiting import in_thread

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _awaitable(function: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    @functools.wraps(function)
    async def twin(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await in_thread(lambda _abandoned: function(*args, **kwargs))

    return twin


launch = _awaitable(sdk.launch)
exec = _awaitable(sdk.exec)
status = _awaitable(sdk.status)
queue = _awaitable(sdk.queue)
job = _awaitable(sdk.job)
logs = _awaitable(sdk.logs)
cancel = _awaitable(sdk.cancel)
stop = _awaitable(sdk.stop)
start = _awaitable(sdk.start)
down = _awaitable(sdk.down)
check = _awaitable(sdk.check)
set_secret = _awaitable(sdk.set_secret)
list_secrets = _awaitable(sdk.list_secrets)
delete_secret = _awaitable(sdk.delete_secret)
api_start = _awaitable(sdk.api_start)
api_stop = _awaitable(sdk.api_stop)
api_info = _awaitable(sdk.api_info)
api_logs = _awaitable(sdk.api_logs)
