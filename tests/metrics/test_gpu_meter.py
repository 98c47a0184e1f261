"""nvidia-smi at its worst."""

import subprocess
import sys

import pytest

from node_runtime import metrics_gpus
from node_runtime.metrics_gpus import GpuMeter
from node_runtime.metrics_messages import GpuSample
from tests.support.gpus import install_fake_nvidia_smi, set_gpu_load
from tests.support.waiting import is_running

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def program_that(folder, script):
    path = folder / "nvidia-smi"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


async def answer_of(meter, program):
    for _ in range(30):
        if (reading := await meter.read(program))[1] != "nvidia-smi has not answered yet.":
            break
    return reading


async def test_a_figure_that_the_driver_lacks_is_not_zero(tmp_path):
    folder = install_fake_nvidia_smi(tmp_path, ["T4"])
    set_gpu_load(folder, 0, "[N/A]", "[Not Supported]")
    reading = await answer_of(GpuMeter([0]), str(folder / "nvidia-smi"))
    assert reading == ([GpuSample(0, "T4", None, None, 15360 << 20)], None)


async def test_a_lost_gpu_is_named_and_the_others_are_still_read(tmp_path):
    program = program_that(tmp_path, "echo '0, Tesla T4, 5, 1, 2'; echo 'GPU is lost.'; exit 15")
    assert await answer_of(GpuMeter([0, 1]), program) == (
        [GpuSample(0, "T4", 5, 1 << 20, 2 << 20)],
        "nvidia-smi does not list GPU 1. GPU is lost.",
    )


async def test_a_stuck_nvidia_smi_is_not_waited_for_nor_run_twice_and_is_ended(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(metrics_gpus, "TIMEOUT_SECONDS", 2.5)
    program = program_that(tmp_path, f"echo $$ >> '{tmp_path}/pids'; exec sleep 600")
    meter = GpuMeter([0])

    assert await meter.read(program) == ([], "nvidia-smi has not answered yet.")
    assert await answer_of(meter, program) == ([], "nvidia-smi did not answer in 2.5 seconds.")
    [pid] = (tmp_path / "pids").read_text().split()
    assert not is_running(int(pid))


def test_an_agent_that_nobody_watches_loads_no_meter():
    code = "import sys, node_runtime.agent.api; print('node_runtime.metrics' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
