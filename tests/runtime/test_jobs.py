import contextlib
import os
import re
import stat
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from node_runtime.errors import AgentRefused
from node_runtime.wire import Interpreter, JobSpec, JobStatus, Setup
from tests.support.agents import gate

pytestmark = pytest.mark.anyio


async def test_the_log_is_exactly_the_bytes_of_setup_then_run(agent):
    setup = Setup("printf 'a\\r'; printf b >&2", {})
    job = await agent.run(r"false; printf '\377\0c' >&2; printf d", setup=setup, name="../my job")

    assert (job.status, job.report.exit_code, job.report.reason) == (JobStatus.SUCCEEDED, 0, None)
    assert job.data == b"a\rb\xff\0cd"
    assert (agent.home / "sky_logs" / "1-.._my_job" / "run.log").read_bytes() == job.data
    assert job.report.started_at <= job.report.ended_at


async def test_a_job_starts_in_the_workdir_with_no_input_and_no_terminal(agent):
    job = await agent.run(
        "pwd; echo ~; cat; [ -t 1 ] || echo no tty; echo $LINENO $#; yes | head -1"
    )

    assert job.log == f"{agent.workdir}\n{agent.home}\nno tty\n1 0\ny\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_a_job_inherits_no_ignored_signal_and_no_descriptor(unstarted):
    unstarted.start(["bash", "-c", 'trap "" HUP INT QUIT USR1 TERM; exec "$@" 7</dev/null', "-"])
    job = await unstarted.run("grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd")

    assert [int(mask, 16) & 0x7FFFFFFF for mask in re.findall(r":\t(\w+)", job.log)] == [0, 0]
    assert job.log.split("\n")[2:] == ["0", "1", "2", "3", ""]


async def test_bashrc_is_read_past_its_interactive_guard_and_cannot_spoil_the_job(agent):
    (agent.home / ".bashrc").write_text(
        'case $- in *i*) ;; *) return;; esac\n[ -z "$PS1" ] && return\n'
        "echo banner; set -eux; cd /; export MINE=bashrc EXTRA=yes\n"
        "greet() { echo hello; }\nexec sh\n"
    )
    job = await agent.run("false; greet; echo $MINE $EXTRA $PWD", envs={"MINE": "a  b\n$(c)"})

    assert job.log == f"hello\na b $(c) yes {agent.workdir}\n"


async def test_each_step_gets_its_variables(gpu_agent):
    show = "env | grep -E '^(SKYPILOT_|SKY_[NI]|CUDA_|_SKY|A=|B=)' | LC_ALL=C sort; echo"
    base = {"PATH": os.environ["PATH"], "A": "base", "B": "base"}
    job = await gpu_agent.run(
        show, setup=Setup(show, {}), gpus=0.5, envs={"A": "task"}, base_environment=base
    )

    in_setup, in_run = (set(part.split()) for part in job.log.split("\n\n")[:2])
    both = {"A=task", "B=base", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=2"}
    both |= {"SKYPILOT_NUM_NODES=1", "SKYPILOT_INTERNAL_JOB_ID=1"}
    place = ["NODE_RANK=0", "NODE_IPS=127.0.0.1", "NUM_GPUS_PER_NODE=1"]
    assert in_setup == both | {f"SKYPILOT_SETUP_{each}" for each in place}
    assert in_run == both | {"SKY_INTERNAL_JOB_ID=1"} | {
        prefix + each for prefix in ("SKY_", "SKYPILOT_") for each in place
    }


async def test_what_cannot_be_honoured_gets_a_note(agent):
    job = await agent.run(
        'echo "[$CUDA_VISIBLE_DEVICES]"', envs={"CUDA_VISIBLE_DEVICES": "7"}, secrets={"PIN": "12"}
    )

    assert job.log == "[]\n"
    assert "CUDA_VISIBLE_DEVICES" in job.report.notes[0]
    assert "Not masked in the log, being under 4 characters: PIN." in job.report.notes


async def test_a_secret_is_masked_private_while_needed_and_then_gone(agent):
    secret = "hf_s3cr3t-value"
    script = f'printf "say ${{T:0:5}}"; {gate()}; echo "${{T:5}}"; printf "${{T:0:2}}"'
    job_id = await agent.submit(script, secrets={"T": secret})
    await agent.follow(job_id, lambda seen: seen.log == "say ")

    def holders():
        files = (path for path in agent.home.rglob("*") if path.is_file() and not path.is_symlink())
        return [path for path in files if secret.encode() in path.read_bytes()]

    assert [stat.S_IMODE(path.stat().st_mode) for path in holders()] == [0o600]
    arguments = ""
    for process in agent.processes():
        # The gate's `sleep` comes and goes.
        with contextlib.suppress(psutil.NoSuchProcess):
            arguments += str(process.cmdline())
    assert "script.sh" in arguments
    assert secret not in arguments
    agent.open_gate()
    assert (await agent.follow(job_id)).log == "say ********\nhf"
    assert holders() == []


@pytest.mark.parametrize(
    ("script", "exit_code", "words"),
    [
        ("exit 3", 3, "`run` exited with code 3."),
        ("kill -SEGV $$", 139, "killed by SIGSEGV."),
        ("sh -c 'kill -9 $$'", 137, "SIGKILL, most likely for running out of memory"),
        ("trap 'kill 0' EXIT; true", 143, "killed by SIGTERM"),
        ("PATH=/nowhere; sudo true", 127, "has no `sudo`"),
        ("echo 'sudo: a password is required'; exit 1", 1, "`sudo` wanted a password"),
        ("echo 'sudo: /etc/sudo.conf is owned by uid 65534'; exit 1", 1, "user namespace"),
        ("echo 'No space left on device'; exit 1", 1, "disk seems to be full"),
    ],
)
async def test_a_failure_is_explained(agent, script, exit_code, words):
    job = await agent.run(f"ulimit -c 0; {script}")

    assert (job.status, job.report.exit_code) == (JobStatus.FAILED, exit_code)
    assert words in job.report.reason


async def test_output_sent_through_tee_is_whole_when_the_job_fails(agent):
    job = await agent.run("exec > >(tee copy); seq 2000; exit 1")

    assert job.log.split() == [str(number) for number in range(1, 2001)]


async def test_a_job_that_empties_its_home_keeps_its_log_and_harms_no_later_job(agent):
    job = await agent.run("echo before; rm -rf ~/sky_logs ~/sky_workdir; echo after")

    assert job.log == "before\nafter\n"
    assert (await agent.run("pwd")).log == f"{agent.workdir}\n"


async def test_setup_runs_only_when_it_must_and_says_why(agent):
    async def launch(script="echo setup", **inputs):
        job = await agent.run("echo run", setup=Setup(script, {"the script": "1", **inputs}))
        return job.status, job.log.split(), job.report.notes[0]

    ran, skipped = (JobStatus.SUCCEEDED, ["setup", "run"]), (JobStatus.SUCCEEDED, ["run"])
    assert await launch() == (*ran, "Running setup: this is the first time on this node.")
    assert await launch() == (
        *skipped,
        "Skipped setup: nothing has changed since it last succeeded.",
    )
    assert await launch(envs="1", mounts="1") == (*ran, "Running setup: envs and mounts changed.")
    failed = await launch("exit 2", envs="1")
    assert failed == (JobStatus.FAILED_SETUP, [], "Running setup: mounts changed.")
    again = await launch(envs="1", mounts="1")
    assert again == (*ran, "Running setup: the last one failed or was cut short.")


async def test_setup_runs_again_once_its_background_processes_are_gone(agent):
    setup = Setup("sleep 600 & echo started", {})
    await agent.run(setup=setup)
    assert (await agent.run(setup=setup)).log == ""

    await agent.client.quiesce()

    job = await agent.run(setup=setup)
    assert job.log == "started\n"
    assert "background processes, which are now gone" in job.report.notes[0]


async def test_an_environment_that_cannot_be_made_fails_the_job_and_is_retried(unstarted, tmp_path):
    python = tmp_path / "python"
    interpreter = Interpreter(str(python), "{}.{}.{}".format(*sys.version_info))
    unstarted.config = replace(unstarted.config, interpreter=interpreter)
    unstarted.start()

    job = await unstarted.run("echo hello")
    assert (job.status, job.log) == (JobStatus.FAILED_DRIVER, "")
    assert str(python) in job.report.reason

    python.symlink_to(Path(sys.executable).resolve())
    assert (await unstarted.run("python -c 'print(1 + 1)'")).log == "2\n"


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"gpus": 3}, 409, "3 GPUs, and the node has 2"),
        ({"gpus": 1.5}, 409, "a whole number"),
        ({"cpus": 2.5}, 409, "2.5 CPUs, and the node has 2"),
        ({"cpus": float("nan")}, 400, "cpus must be a number"),
        ({"id": "../1"}, 400, "id must be"),
        ({"secrets": {"T": "a\0b"}}, 400, "value of T must be text"),
        ({"envs": {"A=B": ""}}, 400, "variable's name"),
        ({"envs": {"BIG": "x" * 200_000}}, 400, "over 128 KB"),
    ],
)
async def test_an_impossible_job_is_refused_and_leaves_nothing(gpu_agent, fields, status, words):
    with pytest.raises(AgentRefused, match=words) as refused:
        await gpu_agent.client.submit(JobSpec(**{"id": 1, "run": "true", **fields}))

    assert refused.value.status == status
    assert (await gpu_agent.run("echo fine")).log == "fine\n"
