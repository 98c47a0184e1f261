"""A host that is a folder on this machine, and a package index that needs no network."""

import asyncio
import hashlib
import importlib.metadata
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from node_runtime.environment.locked import LockedFile
from node_runtime.wire import AgentAddress, from_json, to_json
from sky_jupyter.providers.local.process import LocalProcess

_TOOLS = "sh bash uname getconf tar gzip mkdir mktemp rm cat wc head env sleep"


class Host:
    """Its PATH holds a few tools, and the test's own Python unless `python` is false."""

    def __init__(self, folder, python=True, prefix=()):
        self.home, self.bin = folder / "the home", folder / "bin"
        self.runtimes = self.home / ".sky-jupyter" / "runtimes"
        self.variables = {"HOME": str(self.home), "PATH": str(self.bin)}
        self.prefix = list(prefix)
        self.commands = []
        for path in (self.home, self.bin):
            path.mkdir(parents=True)
        for name in _TOOLS.split():
            (self.bin / name).symlink_to(shutil.which(name))
        if python:
            (self.bin / "python3").symlink_to(Path(sys.executable).resolve())

    async def run(self, argv):
        self.commands.append(argv)
        return await LocalProcess.start([*self.prefix, *argv], str(self.home), self.variables)

    def install(self, installer):
        return asyncio.run(installer(self.run, "box"))

    def fake(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def installed(self):
        return sorted(path.name for path in self.runtimes.glob("*"))

    def start(self, agent, runtime):
        """Start a `tests.support.agents.Agent` from the installed runtime."""
        started = subprocess.run(
            [*self.prefix, *runtime, "start"],
            input=json.dumps(to_json(agent.config)),
            env=self.variables,
            cwd=self.home,
            capture_output=True,
            text=True,
        )
        assert started.returncode == 0, started.stderr
        agent.address = from_json(AgentAddress, json.loads(started.stdout))


def locked(path, platform="any"):
    data = path.read_bytes()
    return LockedFile(path.name, platform, len(data), hashlib.sha256(data).hexdigest())


def repack(project, folder):
    """Make a wheel of a package that is installed here."""
    installed = importlib.metadata.distribution(project)
    wheel = folder / f"{project}-{installed.version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in installed.files:
            if file.suffix != ".pyc" and ".." not in file.parts:
                archive.write(file.locate(), str(file))
    return locked(wheel)
