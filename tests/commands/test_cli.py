"""`jupyter sky` as a real process, against a real broker and local clusters."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

SKY = [sys.executable, "-m", "sky_jupyter.commands.cli"]
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def in_project(sky_home, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def sky(*argv, code=0, input=b"", env=None):
    done = subprocess.run(
        [*SKY, *argv], input=input, capture_output=True, env={**os.environ, **(env or {})}
    )
    done.stderr = done.stderr.decode()
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def listed(*argv, field):
    return [row[field] for row in json.loads(sky(*argv, "--json").stdout)]


def at_terminal(*argv, prompt, answer):
    """Return the exit code, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(PIPES, theirs)
    with subprocess.Popen([*SKY, *argv], start_new_session=True, **streams) as process:
        os.close(theirs)
        shown = b""
        while prompt not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, answer + b"\n")
        with contextlib.suppress(OSError):  # How Linux reports the terminal's end.
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return process.returncode, shown.decode()


def test_stdout_is_exactly_the_log_and_the_exit_code_is_skypilots():
    launched = sky("launch", "-c", "cli", r"printf 'a\r\n\377\000\033[1mb'")
    assert launched.stdout == b"a\r\n\xff\x00\x1b[1mb"
    assert "Job 1 on cli: SUCCEEDED" in launched.stderr

    failed = sky("exec", "cli", "seq 3; exit 7", code=100)
    assert "Error: Job 2" in failed.stderr
    assert sky("logs", "cli", "--tail", "1", code=100).stdout == b"3\n"
    assert sky("logs", "cli", "2", "1", code=100).stdout == b"1\n2\n3\n" + launched.stdout
    assert sky("logs", "cli", "1", "--status").stdout == b"Job 1: SUCCEEDED\n"
    sky("logs", "cli", "9", code=102)
    assert "Did you mean 'cli'?" in sky("exec", "clii", "true", code=102).stderr
    assert "names the cluster" in sky("exec", "python", "train.py", code=102).stderr


def test_ctrl_c_stops_the_watching_and_says_how_to_cancel():
    command = [*SKY, "launch", "-c", "cli", "printf started; sleep 600"]
    with subprocess.Popen(command, **PIPES) as process:
        # With no newline and no exit, this arrives only if nothing buffers it.
        assert process.stdout.read(7) == b"started"
        process.send_signal(signal.SIGINT)
        said = process.stderr.read().decode()
    assert (process.returncode, "Traceback" in said) == (130, False)
    assert "jupyter sky cancel cli 1" in said
    assert sky("logs", "cli", "--status", code=101).stdout == b"Job 1: RUNNING\n"
    assert sky("logs", "cli", "--no-follow").stdout == b"started"

    assert "Job 1 on cli: CANCELLED" in sky("cancel", "cli").stderr
    sky("logs", "cli", code=103)
    assert listed("queue", "-s", "cli", field="id") == []


def test_a_closed_pipe_is_quiet():
    sky("launch", "-c", "cli", "-d", "seq 500000")
    with subprocess.Popen([*SKY, "logs", "cli"], **PIPES) as process:
        assert process.stdout.readline() == b"1\n"
        process.stdout.close()
        said = process.stderr.read().decode()
    assert process.returncode == 141
    assert "Error" not in said


def test_the_default_cluster_goes_through_its_whole_life():
    said = sky("launch", "--env", "A=hunter2", "echo kept > ~/file").stderr
    (name,) = listed("status", field="name")
    assert name.startswith("project-")
    assert name in said
    table = sky("status", "-v").stdout.decode()
    assert "OBSERVED" in table
    assert "jupyter sky launch --env A 'echo kept > ~/file'" in table

    sky("stop")
    assert listed("status", "-r", "proj*", field="status") == ["STOPPED"]
    assert f"Run: jupyter sky start {name}" in sky("exec", "--", "true", code=1).stderr
    sky("start", "-a")
    assert sky("exec", "cat ~/file").stdout == b"kept\n"
    assert f"Cluster {name} is deleted." in sky("down").stderr
    assert sky("status", "-o", "json").stdout == b"[]\n"


def test_down_asks_first_on_a_terminal():
    sky("launch", "-c", "cli")
    code, shown = at_terminal("down", "c*", prompt=b"[y/N]", answer=b"")
    assert (code, "Delete cli," in shown, listed("status", field="name")) == (1, True, ["cli"])
    code, _ = at_terminal("down", "c*", prompt=b"[y/N]", answer=b"y")
    assert (code, listed("status", field="name")) == (0, [])


def test_a_secret_is_stored_from_every_source_and_never_shown(tmp_path):
    (tmp_path / "key").write_text("file\nvalue\n")
    (tmp_path / "t.yaml").write_text(
        "secrets: [CLI_A, CLI_B, CLI_C, CLI_D]\n"
        f'run: printf "%s|" "$CLI_A" "$CLI_B" "$CLI_C" "$CLI_D" > {tmp_path}/got; echo $CLI_A\n'
    )
    sky("secret", "set", "CLI_A", env={"CLI_A": "env-value"})
    sky("secret", "set", "CLI_B", input=b"pipe-value\n")
    sky("secret", "set", "CLI_C", "--from-file", str(tmp_path / "key"))
    code, shown = at_terminal("secret", "set", "CLI_D", prompt=b"(hidden)", answer=b"typed-value")
    assert (code, "typed-value" in shown) == (0, False)
    assert "no value for the secret CLI_E" in sky("secret", "set", "CLI_E", code=2).stderr

    assert b"env-value" not in sky("launch", str(tmp_path / "t.yaml")).stdout
    assert (tmp_path / "got").read_text() == "env-value|pipe-value|file\nvalue|typed-value|"
    assert b"value" not in sky("secret", "ls", "--json").stdout
    sky("secret", "rm", "CLI_A", "CLI_B", "CLI_C")
    assert {"CLI_A", "CLI_D"} & set(listed("secret", "ls", field="name")) == {"CLI_D"}
    sky("secret", "rm", "CLI_D", "CLI_A", code=102)


def test_status_imports_nothing_that_it_does_not_need():
    assert "local" in listed("check", field="name")
    profile = sky("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in profile.splitlines()}
    assert "httpx" in loaded
    assert not {"yaml", "IPython", "sky_jupyter.spec", "sqlalchemy", "tornado", "rich"} & loaded


def test_api_starts_describes_and_stops_the_broker(own_home):
    assert listed("api", "info", field="pid") == []
    started = sky("api", "start").stderr
    (pid,) = listed("api", "info", field="pid")
    assert f"pid {pid}" in started
    assert len(sky("api", "logs", "--tail", "1").stdout.splitlines()) == 1
    assert "is stopped" in sky("api", "stop").stderr
    assert sky("api", "info").stdout == b"No broker is running.\n"
