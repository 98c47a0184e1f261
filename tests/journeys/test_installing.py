"""Installed outside the checkout, the package runs the quickstart."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.journey

ROOT = Path(__file__).parents[2]


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(folder):
    """By way of the sdist, so that both are shown to be whole."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_copy_enables_itself_and_runs_the_quickstart(source, own_home, tmp_path):
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    # The dependencies are borrowed. A path line does not read the `.pth` files behind it, so the
    # checkout's own editable install stays out of sight.
    (packages,) = (tmp_path / "env/lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
    ]
    run(*pip, source(tmp_path), cwd=tmp_path)
    folder = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    variables = {**os.environ, "PATH": f"{python.parent}:{os.defpath}", "HOME": str(tmp_path)}
    there = {"cwd": folder, "env": variables}

    assert str(packages) in run(python, "-c", "import sky_jupyter as s; print(s.__file__)", **there)
    enabling = tmp_path / "env/etc/jupyter/jupyter_server_config.d/sky_jupyter.json"
    assert '"sky_jupyter": true' in enabling.read_text()
    convert = [python, "-m", "nbconvert", "--to", "notebook", "--execute", "--stdout"]
    assert "SUCCEEDED" in run(*convert, "quickstart.ipynb", **there)
    assert run(python, "-m", "jupyter_core", "sky", "status", "--json", **there).strip() == "[]"
