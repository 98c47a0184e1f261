"""The agent's own log, which also takes what it and its supervisors print."""

from __future__ import annotations

import logging
import logging.handlers
import os
from pathlib import Path

_MAX_BYTES = 1 << 20


class _BoundedLog(logging.handlers.RotatingFileHandler):
    def capture_standard_streams(self) -> None:
        for descriptor in (1, 2):
            if self.stream is not None:
                os.dup2(self.stream.fileno(), descriptor)

    def doRollover(self) -> None:
        super().doRollover()
        self.capture_standard_streams()


def start_logging(path: Path) -> None:
    handler = _BoundedLog(path, maxBytes=_MAX_BYTES, backupCount=1, errors="backslashreplace")
    handler.capture_standard_streams()
    # On a full disk, a complaint about the log has nowhere to go.
    logging.raiseExceptions = False
    logging.basicConfig(
        handlers=[handler], level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s"
    )
