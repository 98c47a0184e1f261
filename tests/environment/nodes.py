"""A kernel's environment, a user's home and a node, all in one scratch folder."""

import json
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

from node_runtime.environment.mounts import wrap_command
from node_runtime.environment.variables import job_variables
from node_runtime.wire import AgentConfig, Identity, Interpreter, from_json
from sky_jupyter.client import interpreter as describer

REPOSITORY = Path(__file__).parents[2]
# By its file, because the rest of the client needs packages that these kernels lack.
DESCRIBE = """
import json, runpy, sys
from node_runtime.wire import to_json
print(json.dumps(to_json(runpy.run_path(sys.argv[1])["current_interpreter"]())))
"""


def node_config(home, interpreter=None, **fields):
    return AgentConfig(
        "node-1", str(home), Identity("", "", ""), 1, interpreter=interpreter, **fields
    )


class Kernel:
    """A real virtual environment with nothing in it, not even pip."""

    def __init__(self, folder, symlinks=True):
        self.folder = folder
        venv.create(folder, symlinks=symlinks)
        self.python = folder / "bin/python"
        [self.packages] = folder.glob("lib/*/site-packages")

    def interpreter(self):
        answer = subprocess.check_output(
            [self.python, "-c", DESCRIBE, describer.__file__], env={"PYTHONPATH": REPOSITORY}
        )
        return from_json(Interpreter, json.loads(answer))

    def install(self, wheel):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.packages)

    def add_script(self, name, header, code):
        script = self.folder / "bin" / name
        script.write_text(f"{header}\n{code}\n")
        script.chmod(0o755)


def build_wheel(folder, name, version):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"version = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    wheel = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return wheel


def run_job(config, script, base):
    """Return the lines that a script prints when it is run as a job."""
    done = subprocess.run(
        wrap_command(config.home, ["/bin/sh", "-ec", script]),
        env=job_variables(config, base),
        cwd=config.home,
        stdout=subprocess.PIPE,
        text=True,
    )
    print(done.stdout, file=sys.stderr)
    assert done.returncode == 0
    return done.stdout.splitlines()


def snapshot(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path: None if path.is_dir() else path.lstat().st_mtime_ns for path in paths}
