import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from node_runtime.supervisor.processes import ProcTable, PsutilTable
from node_runtime.supervisor.tree import Tree
from node_runtime.wire import JobStatus
from tests.support.agents import gate, is_alive, wait_until

pytestmark = pytest.mark.anyio
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or a subreaper")

# Orphaned, in a session of its own, deaf to SIGTERM, and holding a port.
STUBBORN = """
import os, signal, socket, time
if os.fork(): os._exit(0)
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
listener = socket.create_server(("127.0.0.1", 0))
print(os.getpid(), listener.getsockname()[1], flush=True)
open("gate-up", "w").close()
time.sleep(600)
"""
START_STUBBORN = f"{sys.executable} -c '{STUBBORN}'; {gate('gate-up')}"


async def start_stubborn(agent, script):
    job_id = await agent.submit(script, cancel_grace_seconds=0.3)
    pid, port = map(int, (await agent.first_line(job_id)).split())
    return job_id, pid, port


async def supervisor_of(agent, job_id):
    return int(await agent.first_line(job_id))


@pytest.mark.parametrize("prefix", ["", pytest.param("env -i ", marks=on_linux)])
async def test_a_job_is_cancelled_only_once_its_detached_grandchild_is_gone(agent, prefix):
    neighbour = await agent.submit(f"{gate()}; echo untouched")
    job_id, pid, port = await start_stubborn(agent, f"{prefix}{START_STUBBORN}; sleep 600")

    assert (await agent.client.cancel(job_id)).status is JobStatus.RUNNING
    assert (await agent.follow(job_id)).status is JobStatus.CANCELLED

    assert not is_alive(pid)
    socket.create_server(("127.0.0.1", port)).close()
    agent.open_gate()
    assert (await agent.follow(neighbour)).log == "untouched\n"


async def test_a_cancelled_job_gets_to_clean_up(agent):
    script = "trap 'sleep 0.2 && echo saved; exit' TERM; echo up; sleep 600 & wait"
    job_id = await agent.submit(script, cancel_grace_seconds=50)
    await agent.first_line(job_id)

    await agent.client.cancel(job_id)

    job = await agent.follow(job_id)
    assert (job.status, job.log) == (JobStatus.CANCELLED, "up\nsaved\n")


async def test_a_failed_job_leaves_no_process(agent):
    job_id, pid, _ = await start_stubborn(agent, f"{START_STUBBORN}; exit 4")

    assert (await agent.follow(job_id)).report.exit_code == 4
    assert not is_alive(pid)


async def test_background_processes_outlive_a_success_and_the_agent_until_quiesce(agent):
    chatter = f"({gate()}; seq 100000; touch gate-drained) &"
    job_id, pid, _ = await start_stubborn(agent, f"{START_STUBBORN}; {chatter}")
    job = await agent.follow(job_id)
    assert job.status is JobStatus.SUCCEEDED
    agent.kill()
    agent.open_gate()
    wait_until((agent.workdir / "gate-drained").exists)
    agent.start()

    assert is_alive(pid)
    assert (await agent.follow(job_id)).log == job.log
    elsewhere = agent.home / job.report.notes[0].partition("~/")[2].removesuffix(".")
    wait_until(lambda: elsewhere.read_text().endswith("\n100000\n"))

    running, waiting = [await agent.submit("sleep 600", cpus=4) for _ in range(2)]
    await agent.follow(running, lambda seen: seen.status is JobStatus.RUNNING)
    await agent.client.quiesce()

    assert [process.pid for process in agent.processes()] == [agent.address.pid]
    assert {job.status for job in await agent.follow_all([running, waiting])} == {"CANCELLED"}
    assert (await agent.run("echo back")).log == "back\n"


async def test_quiesce_ends_background_processes_whose_supervisor_died(agent):
    job = await agent.run("sleep 600 & echo $PPID $!")
    supervisor, background = map(int, job.log.split())
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not is_alive(supervisor))
    agent.kill()
    agent.start()

    await agent.client.quiesce()

    assert not is_alive(background)


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGTERM, "got SIGTERM")]
)
async def test_a_killed_supervisor_fails_its_job_and_leaves_no_process(agent, number, words):
    # Neither keeps the marker, and the first is an orphan.
    script = (
        "(env -i sleep 600 & echo $! > orphan); echo $PPID $$ $(< orphan); exec env -i sleep 600"
    )
    job_id = await agent.submit(script)
    supervisor, *others = map(int, (await agent.first_line(job_id)).split())
    wait_until(lambda: {psutil.Process(pid).name() for pid in others} == {"sleep"})

    os.kill(supervisor, number)

    job = await agent.follow(job_id)
    assert job.status is JobStatus.FAILED_DRIVER
    assert words in job.report.reason
    assert not any(map(is_alive, others))


async def test_a_frozen_supervisor_does_not_keep_its_job_from_being_cancelled(agent):
    job_id = await agent.submit("echo $PPID; sleep 600", cancel_grace_seconds=0)
    os.kill(await supervisor_of(agent, job_id), signal.SIGSTOP)

    await agent.client.cancel(job_id)

    assert (await agent.follow(job_id)).status is JobStatus.CANCELLED
    assert [process.pid for process in agent.processes()] == [agent.address.pid]


async def test_the_agent_collects_its_supervisors(agent):
    await agent.follow_all([await agent.submit("true") for _ in range(3)])

    wait_until(lambda: not psutil.Process(agent.address.pid).children())


@pytest.mark.parametrize("table", [pytest.param(ProcTable, marks=on_linux), PsutilTable])
def test_a_tree_takes_its_marker_and_descendants_but_no_reused_pid(table, tmp_path):
    def start(script, marker):
        environment = {"MARK": marker, "PATH": os.environ["PATH"]}
        return subprocess.Popen(["sh", "-c", script], env=environment, stdout=subprocess.PIPE)

    with (
        start("env -i sleep 600 & echo $!; wait", f"{tmp_path}/1") as marked,
        start("exec sleep 600", f"{tmp_path}/10") as stranger,
    ):
        try:
            child = int(marked.stdout.readline())
            earlier_owner = (stranger.pid, table().look_up(stranger.pid).started - 1)
            tree = Tree(table(), marker=f"MARK={tmp_path}/1\0".encode(), known=[earlier_owner])

            assert tree.end(grace_seconds=30) == []
            assert (is_alive(marked.pid), is_alive(child)) == (False, False)
            assert stranger.poll() is None
        finally:
            marked.kill()
            stranger.kill()
