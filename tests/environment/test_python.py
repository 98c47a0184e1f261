"""A node's Python sees the kernel's packages, and never changes them."""

import dataclasses
import shlex
import shutil
import sys

import pytest

from node_runtime.environment import scripts
from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.prepare import prepare_node
from sky_jupyter.client.interpreter import current_interpreter
from tests.environment.nodes import Kernel, build_wheel, node_config, run_job, snapshot

SHOW_TOY = "python -c 'import toy; print(toy.version)'"


@pytest.fixture
def kernel(tmp_path):
    return Kernel(tmp_path / "kernel")


@pytest.fixture
def user(tmp_path, kernel):
    """The variables of someone who has activated the kernel's environment, and is offline."""
    (tmp_path / "user").mkdir()
    return {
        "HOME": str(tmp_path / "user"),
        "PATH": f"{kernel.folder}/bin:/usr/bin:/bin",
        "VIRTUAL_ENV": str(kernel.folder),
        "PIP_NO_INDEX": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_OFFLINE": "1",
    }


@pytest.fixture
def node(tmp_path, kernel):
    config = node_config(tmp_path / "the node's höme", kernel.interpreter())
    prepare_node(config)
    return config


def test_the_nodes_packages_come_before_the_kernels_editable_ones(tmp_path, kernel, node, user):
    for owner in ("kernel", "node"):
        (tmp_path / f"{owner}-source").mkdir()
        (tmp_path / f"{owner}-source/toy.py").write_text(f"version = {owner!r}")
    (kernel.packages / "_toy.pth").write_text(f"{tmp_path}/kernel-source")
    assert run_job(node, SHOW_TOY, user) == ["kernel"]
    link = f'cd "$VIRTUAL_ENV"/lib/*/site-packages; echo {tmp_path}/node-source > toy.pth'
    assert run_job(node, f"{link}; {SHOW_TOY}", user) == ["node"]


def test_pip_upgrades_on_the_node_alone_though_the_kernel_has_no_pip(tmp_path, kernel, node, user):
    kernel.install(build_wheel(tmp_path / "old", "toy", "1"))
    build_wheel(tmp_path / "index", "toy", "2")
    settings = tmp_path / "user/.config/pip/pip.conf"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        f"[global]\nfind-links = {tmp_path}/index\ntarget = {kernel.packages}\n"
        "[install]\nuser = true\n"
    )
    user["PIP_PREFIX"] = str(kernel.folder)
    before = snapshot(kernel.folder)

    script = f"{SHOW_TOY}; pip install -qU toy; {SHOW_TOY}; python3 -m pip uninstall -qy toy"
    assert run_job(node, f"{script}; {SHOW_TOY}", user) == ["1", "2", "1"]
    assert snapshot(kernel.folder) == before


def test_the_kernels_own_pip_installs_on_the_node(tmp_path, user):
    config = node_config(tmp_path / "node", current_interpreter())
    prepare_node(config)
    wheel = build_wheel(tmp_path / "index", "toy", "2")
    script = f"pip3.{sys.version_info.minor} install -q {wheel}; python -c 'import toy; print(toy)'"
    assert config.home in run_job(config, script, user)[0]


@pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")
def test_uv_installs_on_the_node_from_the_users_index(tmp_path, kernel, node, user):
    build_wheel(tmp_path / "index", "toy", "2")
    settings = tmp_path / "user/.config/uv/uv.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        f'no-index = true\nfind-links = ["{tmp_path}/index"]\n[pip]\ntarget = "{kernel.packages}"\n'
    )
    user["UV_PYTHON"] = str(kernel.python)
    before = snapshot(kernel.folder)
    uv = shlex.quote(shutil.which("uv"))
    assert run_job(node, f"{uv} pip install -q toy; {SHOW_TOY}", user) == ["2"]
    assert snapshot(kernel.folder) == before


def test_every_name_of_python_and_pip_is_the_nodes(node, user):
    minor = sys.version_info.minor
    names = f"python python3 python3.{minor} pip pip3 pip3.{minor}"
    found = run_job(node, f"for name in {names}; do command -v $name; done", user)
    assert found == [f"{node.home}/.sky-jupyter/venv/bin/{name}" for name in names.split()]


def test_the_kernels_commands_run_under_the_nodes_python(tmp_path, kernel, node, user):
    code = "import sys; print(sys.prefix, *sys.argv[1:], sep='|')"
    other = Kernel(tmp_path / "other")
    kernel.add_script("direct", f"#!{kernel.python}", code)
    kernel.add_script("long", f"#!/bin/sh\n'''exec' \"{kernel.python}\" \"$0\" \"$@\"\n' '''", code)
    kernel.add_script("foreign", f"#!{other.python}", code)
    kernel.add_script("native", "#!/bin/sh", "echo native")
    prepare_node(node)

    user["PATH"] = "/usr/bin:/bin"
    prefix = f"{node.home}/.sky-jupyter/venv"
    said = run_job(node, "direct 'a b'; long; foreign; native", user)
    assert said == [f"{prefix}|a b", prefix, str(other.folder), "native"]

    (kernel.folder / "bin/direct").unlink()
    prepare_node(node)
    assert run_job(node, "command -v direct || echo gone", user) == ["gone"]


def test_preparing_again_writes_nothing(tmp_path, node):
    before = snapshot(tmp_path)
    prepare_node(node)
    assert snapshot(tmp_path) == before


def test_a_preparation_that_broke_off_is_finished_by_the_next(tmp_path, kernel, user, monkeypatch):
    def run_out_of_space(*_):
        raise OSError(28, "No space left on device")

    config = node_config(tmp_path / "node", kernel.interpreter())
    with monkeypatch.context() as patch:
        patch.setattr(scripts, "write_pip_commands", run_out_of_space)
        with pytest.raises(EnvironmentUnavailable, match="No space left"):
            prepare_node(config)
    prepare_node(config)
    assert run_job(config, "command -v pip", user)[0].startswith(config.home)


def test_another_kernel_replaces_the_first_and_what_was_installed_stays(tmp_path, node, user):
    run_job(node, 'cd "$VIRTUAL_ENV"/lib/*/site-packages; touch installed.py', user)
    other = Kernel(tmp_path / "other", symlinks=False)
    other.install(build_wheel(tmp_path / "index", "toy", "3"))
    node = dataclasses.replace(node, interpreter=other.interpreter())
    prepare_node(node)
    assert run_job(node, f"python -m installed; {SHOW_TOY}", user) == ["3"]


def test_a_kernel_that_was_deleted_is_named(tmp_path, kernel):
    config = node_config(tmp_path / "node", kernel.interpreter())
    shutil.rmtree(kernel.folder)
    with pytest.raises(EnvironmentUnavailable, match="kernel/bin/python, is gone"):
        prepare_node(config)


def test_with_no_kernel_the_agents_python_is_used_without_its_packages(tmp_path, user):
    config = node_config(tmp_path / "node")
    prepare_node(config)
    code = "import sys, importlib.util as u; print(sys.version); print(u.find_spec('tornado'))"
    assert run_job(config, f'python -c "{code}"', user) == [sys.version, "None"]
