import os
import sys

import pytest

from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.variables import job_variables
from tests.environment.nodes import node_config


@pytest.fixture
def variables(tmp_path):
    def of(**base):
        config = node_config(tmp_path / "node", task_port=20001, gpus=[1])
        return job_variables(config, {"HOME": str(tmp_path / "user"), **base})

    return of


def test_a_job_lives_in_the_node_whatever_the_submitter_had(tmp_path, variables):
    found = variables(PATH="/usr/bin", SKY_JUPYTER_NODE_ID="outer", SKY_JUPYTER_PORT="1")
    assert found["HOME"] == str(tmp_path / "node")
    assert found["PATH"].split(":")[1] == found["VIRTUAL_ENV"] + "/bin"
    assert found["PATH"].endswith(":/usr/bin")
    assert (found["SKY_JUPYTER_NODE_ID"], found["SKY_JUPYTER_PORT"]) == ("node-1", "20001")
    assert (found["PYTHONUNBUFFERED"], found["CUDA_DEVICE_ORDER"]) == ("1", "PCI_BUS_ID")


def test_what_belongs_to_the_users_environment_or_the_kernel_is_dropped(variables):
    names = """
        CONDA_PREFIX PIP_USER PIP_TARGET PIP_PREFIX UV_PYTHON UV_SYSTEM_PYTHON PYTHONHOME
        UV_PROJECT_ENVIRONMENT XDG_CONFIG_HOME JPY_PARENT_PID JPY_API_TOKEN JUPYTER_TOKEN
        JUPYTERHUB_API_TOKEN SKY_JUPYTER_TOKEN SKYPILOT_NODE_RANK
    """
    base = dict.fromkeys(names.split(), "/nowhere")
    found = variables(**base, MPLBACKEND="module://matplotlib_inline.backend_inline")
    assert found.keys() & {*base, "MPLBACKEND"} == set()


def test_everything_else_arrives_as_it_was(variables):
    names = "LANG HTTPS_PROXY PIP_INDEX_URL UV_DEFAULT_INDEX UV_CACHE_DIR HF_HOME MPLBACKEND"
    base = dict.fromkeys(names.split(), "as $it was")
    assert variables(**base).items() >= base.items()


def test_without_a_submitter_the_agents_environment_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("OF_THE_AGENT", "yes")
    monkeypatch.setenv("HOME", str(tmp_path))
    config = node_config(tmp_path / "node")
    assert job_variables(config, None)["OF_THE_AGENT"] == "yes"
    assert "OF_THE_AGENT" not in job_variables(config, {"HOME": str(tmp_path)})


def test_caches_are_the_users_but_logins_are_the_nodes(tmp_path, variables):
    found = variables(XDG_CACHE_HOME="/scratch")
    assert (found["HF_HOME"], found["TORCH_HOME"]) == ("/scratch/huggingface", "/scratch/torch")
    assert found["HF_TOKEN_PATH"].startswith(found["HOME"])
    pip = "Library/Caches/pip" if sys.platform == "darwin" else ".cache/pip"
    assert variables()["PIP_CACHE_DIR"] == str(tmp_path / "user" / pip)
    assert variables()["UV_CACHE_DIR"] == str(tmp_path / "user/.cache/uv")


def test_installer_settings_follow_the_users_until_the_task_brings_its_own(tmp_path, variables):
    theirs, ours = tmp_path / "user/.pip/pip.conf", tmp_path / "node/.pip/pip.conf"
    theirs.parent.mkdir(parents=True)
    for folder in ("/first", "/100%"):
        theirs.write_text(f"[global]\ncache-dir = {folder}\n")
        assert "PIP_CACHE_DIR" not in variables()
        assert folder in ours.read_text()
    assert os.stat(ours).st_mode & 0o077 == 0
    ours.write_text("[global]\n")
    variables()
    assert ours.read_text() == "[global]\n"


def test_broken_pip_settings_are_named_and_not_quoted(tmp_path, variables):
    (tmp_path / "pip.conf").write_text("index-url = https://me:hunter2@example.test\n")
    with pytest.raises(EnvironmentUnavailable, match=r"pip\.conf") as refused:
        variables(PIP_CONFIG_FILE=str(tmp_path / "pip.conf"))
    assert "hunter2" not in str(refused.value)
