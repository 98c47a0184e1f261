from pathlib import Path

import pytest

import sky_jupyter as sky
from sky_jupyter.client import Client
from sky_jupyter.client.results.declaring import declare
from sky_jupyter.errors import SkyError
from sky_jupyter.home import Home
from sky_jupyter.spec import Config


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    return tmp_path.resolve()


@pytest.mark.parametrize(
    ("named", "path", "target"),
    [
        ("./runs//a/", "~/sky_workdir/runs/a", "runs/a"),
        ([Path("/data/out put")], "/data/out put", "out put"),
        (["~/ckpt:saved/ckpt"], "~/ckpt", "saved/ckpt"),
        ({"a:b": Path("c")}, "~/sky_workdir/a:b", "c"),
    ],
)
def test_an_output_has_a_place_on_the_node_and_one_here(here, named, path, target):
    (output,) = declare(named, Home(here / "home"))
    assert (output.path, output.target) == (path, str(here / target))


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("", "is not a path"),
        ("a\0b", "is not a path"),
        (".", "the whole workdir"),
        ("/", "the whole disk"),
        ("~/", "the whole home"),
        ("../out", "has '..'"),
        ("s3://bucket/out", "is a URL"),
        ("*.pt", "a pattern"),
        ("~/.sky-jupyter/jobs", "runtime's own"),
        ("out:", "nothing after"),
        ("out:.", "holds the notebook"),
        ("out:home/logs", "own home"),
        ("file/out", "is a file"),
        (["out", "./out"], "named twice"),
        (["out", "out/plots"], "both land"),
        (["/a/out", "/b/out"], "both land"),
        ([f"out{n}" for n in range(33)], "at most 32"),
        (True, "not a bool"),
    ],
)
def test_an_output_that_cannot_work_is_refused_with_its_cause(here, named, cause):
    with pytest.raises(SkyError, match=cause):
        declare(named, Home(here / "home"))


def test_the_sdk_asks_to_send_credentials_only_when_told_to(monkeypatch):
    sent = []
    monkeypatch.setattr(Client, "_send_job", lambda _, given, approval: sent.append(given.config))
    sky.launch(sky.Task(run="true"), "train")
    sky.launch(sky.Task(run="true"), "train", send_credentials=True)

    configs = map(Config.from_json, sent)
    asked = [(it.get("storage.send_credentials"), it.get("oci.remote_identity")) for it in configs]
    assert asked == [(False, "NO_UPLOAD"), (True, "LOCAL_CREDENTIALS")]
