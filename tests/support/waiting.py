"""Waiting on a condition instead of sleeping."""

import time

import psutil


def eventually(look, timeout=60):
    """Return the first true result of `look`."""
    deadline = time.monotonic() + timeout
    while not (found := look()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return found


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until_file(path):
    """A line of shell that waits for the test to create `path`."""
    return f"while [ ! -e '{path}' ]; do sleep 0.02; done"
