"""Autostop, autodown and hooks on real local nodes. Minutes are shortened to seconds."""

import subprocess
import sys
import time

import pytest

import sky_jupyter as sky
from tests.support.homes import agents_of, processes_of
from tests.support.waiting import eventually, is_running, until_file

TWO_SECONDS = 2 / 60


def state_of(name):
    return next(((each.status, each.reason) for each in sky.status() if each.name == name), None)


def cli(*words):
    argv = [sys.executable, "-m", "jupyter_core", "sky", *words]
    return subprocess.run(argv, capture_output=True, text=True, check=True)


def test_a_long_setup_keeps_it_up_and_a_background_process_does_not(sky_home):
    task = sky.Task(setup="sleep 6", run="sleep 600 & echo $!")
    job = sky.launch(task, "train", idle_minutes_to_autostop=TWO_SECONDS)
    assert job.wait(60) == "SUCCEEDED"

    # Asking for the status all the while, as a sidebar would, is no activity.
    eventually(lambda: state_of("train")[0] == "STOPPED")
    assert "Autostop stopped it" in state_of("train")[1]
    assert not is_running(int(job.logs()))
    with pytest.raises(sky.ClusterNotUp, match="Autostop stopped it"):
        sky.exec(sky.Task(run="true"), "train")


@pytest.mark.parametrize("num_nodes", [1, 2])
def test_with_the_broker_off_it_stops_and_the_results_are_not_lost(own_home, tmp_path, num_nodes):
    task = sky.Task(
        run=f"echo early; {until_file(tmp_path / 'go')}; echo late", num_nodes=num_nodes
    )
    job = sky.launch(task, "train")
    eventually(job.logs)
    sky.autostop("train", TWO_SECONDS)
    sky.api_stop()

    (tmp_path / "go").touch()
    eventually(lambda: not processes_of(own_home))

    assert job.wait(60) == "SUCCEEDED"
    assert job.logs().count("late\n") == num_nodes
    eventually(lambda: state_of("train")[0] == "STOPPED")
    assert "Autostop stopped it" in state_of("train")[1]
    assert agents_of(own_home) == []


def test_autodown_keeps_uncollected_results_until_the_broker_is_back(own_home, tmp_path):
    job = sky.launch(sky.Task(run=f"echo $HOME; {until_file(tmp_path / 'go')}; echo late"), "train")
    node = tmp_path / eventually(job.logs).strip()
    sky.autostop("train", TWO_SECONDS, down=True)
    sky.api_stop()

    (tmp_path / "go").touch()
    eventually(lambda: not processes_of(own_home))
    assert node.exists()

    eventually(lambda: state_of("train") is None)
    assert (job.status, job.logs(tail=1), node.exists()) == ("SUCCEEDED", "late\n", False)


def test_autodown_deletes_by_itself_once_everything_is_collected(own_home, tmp_path):
    job = sky.launch(sky.Task(run="echo $HOME", num_nodes=2), "train")
    job.wait(60)
    nodes = [tmp_path / line.split()[-1] for line in job.logs().splitlines()]
    sky.autostop("train", 3 * TWO_SECONDS, down=True)
    sky.api_stop()

    eventually(lambda: not any(node.exists() for node in nodes))
    eventually(lambda: state_of("train") is None)


def test_the_countdown_shows_only_while_idle_and_can_be_cancelled(sky_home, tmp_path):
    task = sky.Task(run=until_file(tmp_path / "go"), resources={"autostop": "1h"})
    job = sky.launch(task, "train", down=True)
    eventually(lambda: job.status == "RUNNING" and sky.status()[0].autostop_at is None)
    assert sky.status()[0].autostop == sky.AutostopInfo(60, down=True)

    (tmp_path / "go").touch()
    job.wait(60)
    expected = pytest.approx(job.info.ended_at + 3600, abs=10)
    eventually(lambda: sky.status()[0].autostop_at == expected)
    assert "60m (down), in " in cli("status").stdout

    assert "has no autostop" in cli("autostop", "train", "--cancel").stderr
    assert (sky.status()[0].autostop, sky.status()[0].autostop_at) == (None, None)


def test_wait_for_none_ends_a_running_job(sky_home):
    job = sky.launch(sky.Task(run="echo; sleep 600"), "train")
    eventually(job.logs)
    sky.autostop("train", 0, wait_for="none")
    assert job.wait(60) == "CANCELLED"


def test_a_job_that_comes_while_it_stops_runs_after_a_restart(sky_home, tmp_path):
    hook = {"run": f"touch {tmp_path}/stopping; {until_file(tmp_path / 'go')}"}
    sky.launch(sky.Task(run="echo kept > file", hooks=[hook]), "train").wait(60)
    sky.autostop("train", TWO_SECONDS)
    eventually((tmp_path / "stopping").exists)

    job = sky.exec(sky.Task(run="cat file"), "train")
    time.sleep(0.5)
    (tmp_path / "go").touch()

    assert (job.wait(60), job.logs()) == ("SUCCEEDED", "kept\n")


def test_hooks_run_for_their_event_with_the_tasks_variables(sky_home, tmp_path):
    hooks = [
        {"run": "sleep 600", "events": ["stop"], "timeout": 1},
        {"run": f'echo "stop $WORD" >> {tmp_path}/ran; echo "$TOKEN"; exit 3', "events": ["stop"]},
        {"run": f"echo down >> {tmp_path}/ran; echo bye", "events": ["down"]},
    ]
    task = sky.Task(run="true", envs={"WORD": "w"}, secrets={"TOKEN": "hush-1234"}, hooks=hooks)
    sky.launch(task, "train").wait(60)

    sky.stop("train").wait(60)
    log = cli("logs", "train", "--hook").stdout
    assert "hook 1 was ended after its timeout of 1 s" in log
    assert "hook 2 exited with code 3" in log
    assert "hush-1234" not in log

    sky.start("train").wait(60)
    sky.down("train").wait(60)
    assert (tmp_path / "ran").read_text() == "stop w\ndown\n"
    assert sky.hook_logs("train").startswith("bye\n")


@pytest.mark.parametrize(
    "options",
    [{"idle_minutes_to_autostop": -1}, {"wait_for": "jobs"}, {"down": True, "wait_for": "x"}],
)
def test_an_autostop_that_makes_no_sense_is_refused(sky_home, options):
    with pytest.raises(sky.UsageError):
        sky.launch(sky.Task(run="true"), "train", **options)
    assert sky.status() == []
