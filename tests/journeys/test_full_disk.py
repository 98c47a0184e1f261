"""A home on a small file system of its own, in a private mount namespace."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.journey

PRELUDE = """
import contextlib, os, pathlib, pytest
import sky_jupyter as sky

filler = pathlib.Path(os.environ["SKY_JUPYTER_HOME"]).with_name("filler")

def fill():
    with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))

try:
{story}
finally:
    filler.unlink(missing_ok=True)
    sky.down("*").wait(60)
    sky.api_stop()
"""


@pytest.fixture
def on_a_small_disk(tmp_path):
    def run(story):
        code = PRELUDE.format(story=textwrap.indent(textwrap.dedent(story), "    "))
        mount = 'mount -t tmpfs -o size=24m none "$0" && exec "$@"'
        done = subprocess.run(
            ["unshare", "-Urm", "sh", "-c", mount, tmp_path, sys.executable, "-c", code],
            env={**os.environ, "SKY_JUPYTER_HOME": str(tmp_path / "home")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    return run


def test_a_launch_is_refused_whole_and_down_still_works(on_a_small_disk):
    on_a_small_disk("""
        sky.launch(sky.Task(run="head -c 3000000 /dev/zero > big"), "first").wait(60)
        fill()
        with pytest.raises(sky.DiskFull, match="is full"):
            sky.launch(sky.Task(run="true"), "second")
        assert [cluster.name for cluster in sky.status()] == ["first"]

        sky.down("first").wait(60)
        assert sky.launch(sky.Task(run="true"), "second").wait(60) == "SUCCEEDED"
    """)


def test_a_job_that_fills_the_disk_with_its_log_ends_with_that_reason(on_a_small_disk):
    on_a_small_disk("""
        job = sky.launch(sky.Task(run="yes"), "train")
        assert job.wait(60) == "FAILED_DRIVER"
        assert "full" in job.info.reason
        assert "cut short" in job.info.notes[-1]
        sky.down("train").wait(60)
    """)


def test_an_upload_that_does_not_fit_leaves_no_cluster(on_a_small_disk, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("work")
    (workdir / "data").write_bytes(os.urandom(30 << 20))
    on_a_small_disk(f"""
        with pytest.raises(sky.DiskFull):
            sky.launch(sky.Task(run="true", workdir={str(workdir)!r}), "train")
        assert sky.status() == []
        assert sky.launch(sky.Task(run="true"), "train").wait(60) == "SUCCEEDED"
    """)


def test_a_broker_that_cannot_start_says_why(on_a_small_disk):
    on_a_small_disk("""
        fill()
        with pytest.raises(sky.DiskFull):
            sky.status()
    """)
