"""A newcomer's likely mistakes get a word of help, and a correct task gets none."""

import os
from types import SimpleNamespace

import pytest

from sky_jupyter import JobFailed, NotFound, Task
from sky_jupyter.commands.cli import main
from sky_jupyter.commands.slips import minding_slips, warn_of_slips
from sky_jupyter.commands.terminal import Terminal

SUBMITTED_AT = 1000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKY_JUPYTER_HOME", str(tmp_path / "home"))
    for name in ("train.py", "requirements.txt"):
        (tmp_path / name).touch()
        os.utime(name, (0, SUBMITTED_AT - 1))


@pytest.fixture
def front():
    def job(cluster):
        if cluster != "train":
            raise NotFound("There is no such cluster.")
        return SimpleNamespace(info=SimpleNamespace(submitted_at=SUBMITTED_AT))

    terminal = Terminal()
    terminal.others_client = SimpleNamespace(job=job)
    return terminal


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"run": "python train.py --lr 1"}, "uses train.py, but has no workdir"),
        ({"setup": "pip install -r requirements.txt"}, "uses requirements.txt"),
        ({"run": "# Hello\nimport numpy as np\nprint(1)"}, "looks like Python"),
        ({"run": "from torch import nn"}, "looks like Python"),
        ({"run": "train.py --lr 1", "workdir": "."}, "write: python train.py"),
    ],
)
def test_a_launch_is_warned(front, capsys, fields, warning):
    warn_of_slips(front, Task(**fields))
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"run": "python train.py", "workdir": "."},
        {"run": "python train.py", "file_mounts": {"~/sky_workdir/train.py": "train.py"}},
        {"run": "python other.py"},
        {"run": "python /opt/train.py"},
        {"run": "cd repo && python train.py"},
        {"run": "python - <<END\nimport os\nEND"},
        {"run": "import -window root shot.png"},
        {"run": "./train.py", "workdir": "."},
    ],
)
def test_a_sound_launch_is_not(front, capsys, fields):
    warn_of_slips(front, Task(**fields))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("cluster", "edited_at", "is_warned"),
    [("train", SUBMITTED_AT + 1, True), ("train", SUBMITTED_AT - 1, False), ("new", 2000, False)],
)
def test_exec_warns_of_an_edit_that_it_will_not_send(front, capsys, cluster, edited_at, is_warned):
    os.utime("train.py", (0, edited_at))
    with minding_slips(front, Task(run="python train.py"), cluster):
        assert ("train.py has changed here" in capsys.readouterr().err) == is_warned
    assert capsys.readouterr().err == ""


def test_a_failed_exec_says_what_it_did_not_send(front, capsys):
    with pytest.raises(JobFailed), minding_slips(front, Task(run="python train.py"), "train"):
        raise JobFailed("It failed.")
    assert "did not send train.py" in capsys.readouterr().err


def test_autostop_asks_for_the_flag_before_its_minutes(capsys):
    assert main(["autostop", "train", "10"]) == 2
    assert "-i 10" in capsys.readouterr().err
