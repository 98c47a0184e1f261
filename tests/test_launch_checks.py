"""Faults that users of brokers have met when launching, each checked in a real kernel."""

import json
import re
import socket
import sys

import psutil
import pytest

import sky_jupyter as sky
from sky_jupyter import discovery
from sky_jupyter.home import Home
from tests.support.homes import processes_of
from tests.support.kernels import Kernel
from tests.support.proxy import StallingProxy
from tests.support.waiting import eventually, is_running, until_file


@pytest.fixture
def notebook(tmp_path):
    path = tmp_path / "project/study.ipynb"
    path.parent.mkdir()
    path.write_text("{}")
    return path


@pytest.fixture
def kernel(sky_home, notebook):
    with Kernel(notebook.parent, env={"JPY_SESSION_NAME": str(notebook)}) as kernel:
        kernel.run("%load_ext sky_jupyter")
        yield kernel


def succeeds(cell):
    assert cell.error is None, cell.text
    return cell.text


def test_setup_runs_again_only_after_a_change_and_the_cell_says_why(kernel, notebook, tmp_path):
    cell = f"%%sky launch\nworkdir: .\nsetup: echo WORD >> {tmp_path}/lines\nrun: echo ran"
    succeeds(kernel.run(cell))
    notebook.write_text('{"saved": "again"}')

    assert "Skipped setup" in succeeds(kernel.run(cell))
    assert (tmp_path / "lines").read_text() == "WORD\n"

    assert "the setup script changed" in succeeds(kernel.run(cell.replace("WORD", "edited")))
    assert (tmp_path / "lines").read_text() == "WORD\nedited\n"
    assert re.fullmatch("study-[0-9a-f]{6}", sky.status()[0].name)


@pytest.mark.skipif(sys.platform != "linux", reason="proportional memory is Linux's")
def test_ten_jobs_finish_within_512_mb_kernel_included(own_home, notebook, tmp_path):
    """Stands in for a memory limit, which would need a cgroup, by adding up what is used."""
    with Kernel(notebook.parent) as kernel:
        kernel.run("%load_ext sky_jupyter")
        for n in range(10):
            script = f"echo job {n}; {until_file(tmp_path / 'go')}"
            succeeds(kernel.run(f"%%sky launch -d -c c{n}\n{script}"))
        jobs = [sky.job(f"c{n}") for n in range(10)]
        eventually(lambda: all(job.logs() for job in jobs))

        used = 0
        for process in [psutil.Process(kernel.pid), *processes_of(own_home)]:
            if is_running(process.pid):
                used += _memory(process)
        (tmp_path / "go").touch()

        assert [job.wait(60) for job in jobs] == ["SUCCEEDED"] * 10
    assert 100 < used / 2**20 < 512


def _memory(process):
    try:
        return process.memory_full_info().pss
    except psutil.NoSuchProcess:
        return 0


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("# mine\nalowed_clouds: [local]\n", "line 2.*allowed_clouds"),
        ("uploads:\n  max_gb: 1\n  allowed_clouds: [local]\n", "line 3.*top level"),
    ],
)
def test_a_wrong_key_in_the_config_is_an_error_with_its_line(kernel, sky_home, config, words):
    (sky_home / "config.yaml").write_text(config)
    error = kernel.run("%%sky launch\ntrue").error
    assert re.search(f"config.yaml, {words}", error["evalue"], re.DOTALL)
    assert sky.status() == []


STUBBORN = """
import os, signal, socket, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        server = socket.create_server(("127.0.0.1", 0))
        print(os.getpid(), server.getsockname()[1])
        time.sleep(600)
    os._exit(0)
"""


def test_cancel_ends_a_detached_grandchild_first_and_spares_the_neighbour(kernel, notebook):
    (notebook.parent / "stubborn.py").write_text(STUBBORN)
    line = "%%sky launch -d -c train --workdir . --config jobs.cancel_grace_seconds=0.5"
    succeeds(kernel.run(f"{line}\npython stubborn.py; sleep 600"))
    succeeds(kernel.run("%%sky exec -d train\necho $$; sleep 600"))
    job, neighbour = sky.job("train", 1), sky.job("train", 2)
    pid, port = map(int, eventually(lambda: job.logs().endswith("\n") and job.logs()).split())
    neighbour_pid = int(eventually(neighbour.logs))

    cancelling = kernel.start("%sky cancel train 1")
    assert job.wait(60) == "CANCELLED"

    assert not is_running(pid)
    socket.create_server(("127.0.0.1", port)).close()
    assert (neighbour.status, is_running(neighbour_pid)) == ("RUNNING", True)
    succeeds(cancelling.result())


def test_a_stalled_stream_reconnects_and_shows_every_line_once(sky_home, notebook):
    (sky_home / "config.yaml").write_text("client: {stall_timeout_seconds: 1.5}\n")
    address = discovery.ensure_broker(Home(sky_home))
    with StallingProxy(int(address.url.rpartition(":")[2]), budget=20_000) as proxy:
        remote = {"SKY_JUPYTER_URL": proxy.url, "SKY_JUPYTER_TOKEN": address.token}
        with Kernel(notebook.parent, env=remote) as kernel:
            kernel.run("%load_ext sky_jupyter")
            cell = kernel.start("%%sky launch -c train\nseq 10000")
            cell.wait_for("econnecting")
            text = succeeds(cell.result())

    assert proxy.stalls >= 2
    assert [line for line in text.splitlines() if line.isdigit()] == [
        str(number) for number in range(1, 10_001)
    ]


def test_blocking_and_awaited_launches_work_in_a_running_loop_and_overlap(kernel, tmp_path):
    # Each job ends only once the next has begun, so they cannot run one after another.
    scripts = [f"touch {tmp_path}/{n}; {until_file(tmp_path / str((n + 1) % 3))}" for n in range(3)]
    code = f"""
import asyncio, sky_jupyter as sky
assert asyncio.get_running_loop()
first = sky.launch(sky.Task(run="true"), cluster_name="first").wait()
jobs = [sky.launch(sky.Task(run=s), f"c{{n}}") for n, s in enumerate({json.dumps(scripts)})]
print(first, *await asyncio.gather(*jobs))
"""
    assert succeeds(kernel.run(code)).split() == ["SUCCEEDED"] * 4


@pytest.mark.parametrize("killed", [False, True])
def test_after_a_kernel_restart_the_cell_attaches_and_replays(kernel, notebook, tmp_path, killed):
    cell = f"""%%sky launch
workdir: .
run: |
  echo start >> {tmp_path}/starts; echo early
  {until_file(tmp_path / "gone")}; echo missed
  {until_file(tmp_path / "back")}; echo late
"""
    kernel.start(cell).wait_for("early")
    if killed:
        kernel.kill()
    kernel.restart()
    (tmp_path / "gone").touch()
    notebook.write_text('{"saved": "again"}')

    kernel.run("%load_ext sky_jupyter")
    again = kernel.start(cell)
    again.wait_for("missed")
    (tmp_path / "back").touch()

    text = succeeds(again.result())
    assert "Attached to job 1" in text
    assert "early\nmissed\nlate" in text
    assert (tmp_path / "starts").read_text() == "start\n"


def test_a_job_that_ended_unwatched_is_replayed_once(kernel, tmp_path):
    cell = f"%%sky launch -c train\necho early; {until_file(tmp_path / 'go')}"
    kernel.start(cell).wait_for("early")
    kernel.restart()
    (tmp_path / "go").touch()
    sky.job("train").wait(60)
    kernel.run("%load_ext sky_jupyter")

    assert "Replaying job 1" in succeeds(kernel.run(cell))
    assert "Replaying" not in succeeds(kernel.run(cell))
    assert len(sky.queue("train")) == 2


def test_an_edited_cell_names_its_predecessor_and_replace_cancels_it(kernel):
    def run(flags, body, cell_id="one"):
        return succeeds(kernel.run(f"%%sky launch -d -c train {flags}\n{body}", cell_id=cell_id))

    run("", "sleep 600")
    assert "%sky cancel train 1" in run("", "sleep 601")
    assert "earlier run" not in run("", "true", cell_id="another")
    run("--replace", "true # edited")

    assert sky.job("train", 4).wait(60) == "SUCCEEDED"
    assert [sky.job("train", n).status for n in (1, 2)] == ["CANCELLED", "CANCELLED"]
    assert sky.job("train", 2).info.ended_at <= sky.job("train", 4).info.started_at


def test_rerun_starts_a_second_copy(kernel):
    for flags in ("", "", "--rerun"):
        succeeds(kernel.run(f"%%sky launch -d -c train {flags}\nsleep 600"))
    assert len(sky.queue("train")) == 2


def test_a_loop_in_one_cell_submits_each_job_and_a_second_run_attaches_to_each(kernel):
    cell = """
for rate in (1, 1, 2):
    %sky launch -d -c train --replace --env RATE=$rate "sleep 600"
"""
    for _ in range(2):
        succeeds(kernel.run(cell, cell_id="sweep"))
        assert [job.id for job in sky.queue("train", skip_finished=True)] == [3, 2, 1]


def test_a_mistyped_variable_is_not_stored_as_a_secret(kernel):
    for line in (
        "secret set TOKEN=$nope",
        'secret set TOKEN "{nope}"',
        "exec --secret T=$nope c x",
    ):
        assert "does not exist" in kernel.run(f"%sky {line}").error["evalue"]
    assert sky.list_secrets() == []
