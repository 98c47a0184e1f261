"""Prepares the node's own Python environment: as the agent starts, and before each job."""

from __future__ import annotations

import asyncio
import concurrent.futures
import logging
import threading

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.prepare import prepare_node
from node_runtime.steps.reasons import failure_reason
from node_runtime.wire import AgentConfig

logger = logging.getLogger(__name__)


class Readiness:
    """Starts at once, on a thread, and needs no event loop until it is awaited."""

    def __init__(self, config: AgentConfig) -> None:
        self._config = config
        self._attempt = self._begin()

    async def wait(self) -> str | None:
        """Return None once jobs can run, or else why they cannot."""
        # Cheap when nothing has changed. It mends what a job deleted, and retries a failure.
        if self._attempt.done():
            self._attempt = self._begin()
        return await asyncio.wrap_future(self._attempt)

    def _begin(self) -> concurrent.futures.Future[str | None]:
        attempt: concurrent.futures.Future[str | None] = concurrent.futures.Future()
        # A waiter that gives up must not cancel it for the others.
        attempt.set_running_or_notify_cancel()
        threading.Thread(target=lambda: attempt.set_result(self._prepare()), daemon=True).start()
        return attempt

    def _prepare(self) -> str | None:
        try:
            prepare_node(self._config)
        except EnvironmentUnavailable as error:
            return str(error)
        except Exception as error:
            logger.exception("Preparing the node failed")
            errno = getattr(error, "errno", None)
            return failure_reason("prepare the node's Python environment", errno, str(error))
        return None
