"""A cluster to reach into, and the command line that does it."""

import contextlib
import subprocess
import sys
from pathlib import Path

import sky_jupyter as sky
from sky_jupyter.sdk.reach import ssh
from tests.support.homes import dispose_of

SKY = [sys.executable, "-m", "sky_jupyter.commands.cli"]


@contextlib.contextmanager
def cluster_named_box(home, **task):
    """Yield the head's home. `home` must be the one in the environment."""
    try:
        assert sky.launch(sky.Task(run="true", **task), "box").wait(120) == "SUCCEEDED"
        yield Path(ssh("box", 'printf %s "$HOME"').stdout.decode())
    finally:
        dispose_of(home)


def run(*argv, input=b"", **options):
    return subprocess.run(argv, input=input, capture_output=True, timeout=120, **options)
