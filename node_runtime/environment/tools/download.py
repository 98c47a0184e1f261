"""Downloads a locked tool on the node, checks its hash and takes out its programs."""

from __future__ import annotations

import base64
import http.client
import importlib
import os
import shutil
import subprocess
import tarfile
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

from node_runtime.environment import bundle, locked
from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.layout import Layout, read_file
from node_runtime.environment.locked import LockedFile

_STALL_SECONDS = 20
_MIRROR_VARIABLES = {"uv": "PIP_INDEX_URL", "micromamba": "CONDA_CHANNEL_ALIAS"}


class _Failed(Exception):
    pass


def download_programs(layout: Layout, tool: str, file: LockedFile, scratch: Path) -> Path:
    archive = scratch / file.name
    try:
        (_from_index if file.is_wheel else _from_conda_forge)(layout, file, archive)
        if not file.matches(archive):
            raise _Failed("what arrived does not match its locked hash")
    except _Failed as cause:
        raise EnvironmentUnavailable(
            f"This node could not download {tool}, which it fetches on first use: {cause}. "
            f"If it has no internet, set HTTPS_PROXY, or {_MIRROR_VARIABLES[tool]} to a mirror, "
            "in the task's envs."
        ) from None
    folder = scratch / "programs"
    folder.mkdir()
    for name, program in _programs(archive).items():
        (folder / name).write_bytes(program)
        (folder / name).chmod(0o755)
    return folder


def _programs(archive: Path) -> dict[str, bytes]:
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            names = [name for name in wheel.namelist() if name.endswith(("/uv", "/uvx"))]
            return {os.path.basename(name): wheel.read(name) for name in names}
    try:
        with tarfile.open(archive, "r:bz2") as package:
            program = package.extractfile("bin/micromamba")
            assert program is not None
            return {"micromamba": program.read()}
    except tarfile.CompressionError:
        raise EnvironmentUnavailable(
            "This node's Python was built without the bz2 module, so it cannot unpack micromamba."
        ) from None


def _from_index(layout: Layout, file: LockedFile, archive: Path) -> None:
    # A Python with no pip asks uv for one, which must not be this very command.
    pip = subprocess.run(
        [layout.python, "-I", "-m", "pip", *locked.pip_download_arguments(file, archive.parent)],
        env={**os.environ, "PATH": layout.path_without_commands(os.environ)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if pip.returncode:
        raise _Failed(locked.pip_complaint(pip.stderr.decode(errors="replace")).rstrip("."))


def _from_conda_forge(layout: Layout, file: LockedFile, archive: Path) -> None:
    alias = locked.conda_mirror(os.environ, layout.home) or _default_alias()
    channel = locked.without_credentials(f"{alias}/conda-forge")
    try:
        request = _request(f"{alias}/conda-forge/{file.platform}/{file.name}")
        with (
            urllib.request.urlopen(request, timeout=_STALL_SECONDS) as response,
            archive.open("wb") as output,
        ):
            shutil.copyfileobj(response, output)
    except urllib.error.HTTPError as error:
        raise _Failed(f"{channel} answered {error.code}") from None
    except urllib.error.URLError as error:
        raise _Failed(f"{channel} cannot be reached ({error.reason})") from None
    except (TimeoutError, ConnectionError, http.client.IncompleteRead):
        raise _Failed(f"{channel} stopped answering") from None
    except (ValueError, http.client.HTTPException):
        raise _Failed(f"{channel} is not the address of a web server") from None


def _request(url: str) -> urllib.request.Request:
    """urllib would take a login in the address for a part of the host's name."""
    parts = urllib.parse.urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(
        parts._replace(netloc=host).geturl(), headers={"User-Agent": "sky-jupyter"}
    )
    if login:
        encoded = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {encoded}")
    return request


def _default_alias() -> str:
    if alias := read_file(bundle.FOLDER / bundle.CHANNEL_ALIAS_FILE):
        return alias
    # Not a bundle, so this is the broker's own environment, which has rattler.
    channel = importlib.import_module("rattler").Channel("conda-forge")
    return str(channel.base_url).rstrip("/").rpartition("/")[0]
