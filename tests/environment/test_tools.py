"""`conda` and `uv` in a job, as far as they go without the network."""

import http.server
import json
import os
import socket
import subprocess
import threading

import pytest

from node_runtime.environment.layout import Layout
from node_runtime.environment.prepare import prepare_node
from node_runtime.environment.tools.micromamba import translate
from node_runtime.environment.variables import job_variables
from tests.environment.nodes import node_config, snapshot


class Node:
    def __init__(self, folder):
        self.config = node_config(folder / "the node")
        self.layout = Layout(self.config.home)
        self.user = {"HOME": str(folder / "user"), "PATH": f"{folder}/user/bin:/usr/bin:/bin"}
        self.user_bin = folder / "user" / "bin"
        self.user_bin.mkdir(parents=True)
        prepare_node(self.config)

    def run(self, script, **envs):
        return subprocess.run(
            ["bash", "-c", script],
            env=job_variables(self.config, self.user) | envs,
            cwd=self.config.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def lines(self, script):
        done = self.run(f"set -eu\n{script}")
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    def add_environment(self, name):
        prefix = self.layout.conda / "envs" / name
        (prefix / "conda-meta").mkdir(parents=True)
        write_program(prefix / "bin" / "python", f'echo python of {name} "$@"')
        return prefix


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def node(tmp_path, closed_port):
    node = Node(tmp_path)
    (tmp_path / "user/.condarc").write_text(f"channel_alias: http://127.0.0.1:{closed_port}\n")
    return node


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "idiom",
    [
        "conda activate x",
        'eval "$(conda shell.bash hook)"; conda activate x',
        "source ~/miniconda3/etc/profile.d/conda.sh; conda activate x",
        'source "$(conda info --base)/etc/profile.d/conda.sh"; conda activate x',
        "source ~/miniconda3/bin/activate x",
        "source activate x",
        "conda init bash > /dev/null; source ~/.local/bin/env; conda activate ~/miniconda3/envs/x",
        'export PATH="$HOME/miniconda3/bin:$PATH"; conda activate x',
    ],
)
def test_the_usual_ways_to_activate_work(node, idiom):
    node.add_environment("x")
    assert node.lines(f"{idiom}; python") == ["python of x"]


def test_a_script_of_the_task_can_activate_in_bash_and_in_sh(node):
    node.add_environment("x")
    hook = 'eval "$(conda shell.posix hook)"'
    script = f"bash -c 'conda activate x; python'; sh -c '{hook}; conda activate x; python'"
    assert node.lines(script) == ["python of x"] * 2


def test_base_is_the_nodes_python_and_needs_no_download(node):
    node.add_environment("x")
    script = "conda deactivate; conda activate x; conda activate base; command -v python"
    assert node.lines(f"{script}; conda update -n base conda > /dev/null") == [
        str(node.layout.python)
    ]
    assert not node.layout.tools.exists()


def test_deactivating_undoes_each_activation(node):
    prefix = node.add_environment("x")
    node.add_environment("y")
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": {"OWN": "it's $x"}}))
    write_program(prefix / "etc/conda/activate.d/a.sh", "export HOOK=on")
    write_program(prefix / "etc/conda/deactivate.d/a.sh", "unset HOOK")
    show = 'echo "${CONDA_DEFAULT_ENV-}|${OWN-}|${HOOK-}|${VIRTUAL_ENV:+venv}"'
    steps = ["activate x", "activate y", "deactivate", "deactivate"]
    script = "; ".join(f"conda {step}; {show}" for step in steps)
    *shown, path = node.lines(f'{script}; echo "$PATH"')
    assert shown == ["x|it's $x|on|", "y|||", "x|it's $x|on|", "|||venv"]
    assert path == job_variables(node.config, node.user)["PATH"]


def test_activating_what_is_not_there_fails_and_the_script_goes_on(node):
    done = node.run("conda activate x; if [ $? -ne 0 ]; then echo create it; fi")
    assert (done.stdout, "no environment 'x'" in done.stderr) == ("create it\n", True)


def test_conda_run_passes_arguments_and_the_exit_code(node):
    node.add_environment("x")
    said = node.lines("conda run -n x --no-capture-output python -n '$a  b'")
    assert said == ["python of x -n $a  b"]
    assert node.run("conda run -n x sh -c 'exit 7'").returncode == 7


def test_environments_are_listed_as_scripts_expect(node):
    prefix = node.add_environment("x")
    listed = node.lines("conda activate x; conda env list | grep '^x '")
    assert listed[0].split(maxsplit=2) == ["x", "*", str(prefix)]
    assert str(prefix) in json.loads("".join(node.lines("conda info --envs --json")))["envs"]


def test_the_users_own_conda_is_never_run_but_the_tasks_is(node):
    write_program(node.user_bin / "conda", "echo of the user")
    node.user |= {"BASH_FUNC_conda%%": "() { echo of the user; }", "CONDA_EXE": "/user/conda"}
    write_program(node.layout.home / "forge/bin/conda", "echo of the task")
    before = snapshot(node.user_bin.parent)
    script = 'conda info --base; echo "${CONDA_EXE-}"; PATH="$HOME/forge/bin:$PATH"; conda info'
    assert node.lines(script) == [str(node.layout.conda), "", "of the task"]
    assert snapshot(node.user_bin.parent) == before


def test_what_the_task_put_in_the_usual_places_stays(tmp_path):
    home = tmp_path / "the node"
    write_program(home / "miniconda3/bin/conda", "echo own conda")
    write_program(home / ".local/bin/env", "echo own env")
    said = Node(tmp_path).lines("~/miniconda3/bin/conda; source ~/.local/bin/env")
    assert said == ["own conda", "own env"]


def test_another_python_in_base_is_refused_with_the_way_to_get_it(node):
    assert "conda create -n NAME python=2.7" in node.run("conda install -y python=2.7").stderr


def test_a_node_with_no_internet_gets_one_message_without_the_password(node, closed_port):
    mirror = f"http://me:hunter2@127.0.0.1:{closed_port}"
    offline = {
        "CONDA_CHANNEL_ALIAS": mirror,
        "PIP_INDEX_URL": mirror,
        "PIP_CONFIG_FILE": os.devnull,
    }
    for command, tool in (("conda create -n x", "micromamba"), ("uv venv", "uv")):
        done = node.run(command, **offline)
        [message] = done.stderr.splitlines()
        assert done.returncode == 1
        assert f"could not download {tool}" in message
        assert "cannot be reached" in message
        assert "hunter2" not in message


def test_a_download_with_another_hash_is_never_run(node):
    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nsomething else")

    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        (node.user_bin.parent / ".condarc").write_text(f"channel_alias: {address}\n")
        assert "does not match its locked hash" in node.run("conda list").stderr
    assert [path.name for path in node.layout.tools.iterdir()] == ["micromamba.lock"]


def test_an_installed_uv_is_used_and_aimed_at_the_right_environment(node):
    write_program(node.user_bin / "uv", 'echo "$*|${VIRTUAL_ENV-}|${UV_PYTHON-}"')
    script = """
        uv pip install a; uv pip install --system a; uv sync
        mkdir .venv; touch .venv/pyvenv.cfg; uv pip install a
    """
    venv, python = node.layout.venv, node.layout.python
    assert node.lines(script) == [
        f"pip install a|{venv}|",
        f"pip install a|{venv}|{python}",
        "sync||",
        "pip install a||",
    ]


@pytest.mark.parametrize(
    ("of_conda", "of_micromamba"),
    [
        ("config --add channels c", "config prepend channels c"),
        ("remove -n x --all -y", "env remove -n x -y"),
        ("env create", "env create --file environment.yml"),
        ("env update -f e.yml --solver libmamba", "env update -f e.yml"),
    ],
)
def test_condas_spelling_becomes_micromambas(of_conda, of_micromamba):
    assert translate(of_conda.split()) == of_micromamba.split()
