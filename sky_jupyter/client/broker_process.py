"""Stopping this machine's broker and reading its log. Both work when it does not answer."""

from __future__ import annotations

import contextlib
import os
import signal
import time

from sky_jupyter import discovery
from sky_jupyter.errors import BrokerUnavailable
from sky_jupyter.home import Home

_GRACE_SECONDS = 5
_REPLACEMENT_SECONDS = 15


def stop(home: Home) -> bool:
    """Return whether a broker was running. Its clusters and jobs go on."""
    address = discovery.find_broker(home)
    if address is None:
        return False
    with contextlib.suppress(OSError):
        home.stop_mark.write_text(str(address.pid))
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(address.pid, number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            if not discovery.is_locked(home) or _has_successor(home, address):
                return True
            time.sleep(0.02)
    raise BrokerUnavailable(f"The broker (process {address.pid}) does not end.")


def is_being_replaced(home: Home) -> bool:
    """Whoever stopped the broker gets a moment to start one of their own version."""
    try:
        is_recent = time.time() - home.stop_mark.stat().st_mtime < _REPLACEMENT_SECONDS
    except OSError:
        return False
    return is_recent and discovery.find_broker(home) is None


def _has_successor(home: Home, address: discovery.BrokerAddress) -> bool:
    """Another client may start the next broker at once."""
    return discovery.read_address(home)[0] not in (None, address)


def read_log(home: Home, tail: int | None) -> str:
    try:
        lines = home.broker_log.read_text(errors="replace").splitlines(keepends=True)
    except FileNotFoundError:
        return ""
    return "".join(lines if tail is None else lines[max(len(lines) - tail, 0) :])
