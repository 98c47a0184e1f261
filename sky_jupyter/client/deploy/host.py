"""Asking a deployed broker's host, by a shell: the one way there that stores nothing."""

from __future__ import annotations

import json
import shlex
from typing import Any

from node_runtime.reach.messages import Opening
from sky_jupyter.client.connection import Connection
from sky_jupyter.client.deploy.messages import ON_HOST
from sky_jupyter.client.deploy.on_host.site import FOLDER
from sky_jupyter.client.shell import Shell
from sky_jupyter.errors import SkyError

SITE = f'"$HOME"/{FOLDER}'
_PATIENCE_SECONDS = 20


class Host:
    def __init__(self, connection: Connection, cluster: str) -> None:
        self._connection, self._cluster = connection, cluster

    def perform(self, release: str, verb: str, order: object = None) -> Any:
        python = f"{SITE}/releases/{shlex.quote(release)}/bin/python"
        return self._run(f"{python} -I -m {ON_HOST} {verb} {SITE}", json.dumps(order).encode())

    def last_census(self) -> Any:
        return self._run(f"cat {SITE}/census.json")

    def erase(self) -> None:
        self._run(f"rm -rf {SITE} && echo null")

    def _run(self, command: str, given: bytes = b"") -> Any:
        opening = Opening(command, patience_seconds=_PATIENCE_SECONDS)
        code, output, errors = Shell(self._connection, self._cluster, 0, opening).communicate(given)
        if code:
            cause = errors.decode(errors="replace").strip()
            raise SkyError(f"On cluster {self._cluster!r}: {cause}")
        return json.loads(output.splitlines()[-1])
