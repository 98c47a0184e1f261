"""A client, a broker's store and a node in one process, joined by their real request bodies."""

import asyncio
import json
import os
import stat
from pathlib import Path

from node_runtime.files import snapshot
from node_runtime.files.push import push_tree
from node_runtime.files.receiver import Receiver
from node_runtime.files.store import FileStore
from sky_jupyter.client.uploads import scan_source, upload

MIB = 1 << 20


class Rig:
    def __init__(self, folder: Path, *, shared_host=True):
        self.source = folder / "source"
        self.client_home = folder / "client"
        self.store_folder = folder / "store"
        self.node_home = folder / "node"
        self.workdir = self.node_home / "sky_workdir"
        self.source.mkdir(parents=True)
        self.node_home.mkdir()
        self.shared_host = shared_host
        # The route and the size of the body of each request.
        self.broker_requests = []
        self.node_requests = []
        self.restart()

    def restart(self):
        snapshot._recent.clear()
        self.store = FileStore(self.store_folder)
        self.receiver = Receiver(self.node_home, shared_host=self.shared_host)

    def scan(self, path=None, **options):
        defaults = {
            "what": "workdir",
            "notebook": None,
            "scripts": "",
            "home": self.client_home,
            "max_files": 200_000,
            "max_bytes": 20 << 30,
        }
        return scan_source(path or self.source, **(defaults | options))

    def call_broker(self, method, path, body):
        self.broker_requests.append((path.split("/")[1], len(body)))
        if path == "/chunks":
            self.store.add_pack(body)
            return b"{}"
        missing = self.store.missing(path.removeprefix("/trees/"), body or None)
        return json.dumps({"missing": missing}).encode()

    async def call_node(self, method, path, body=b"", *, timeout_seconds):
        route = path.removeprefix("/v1/files/")
        self.node_requests.append((route, len(body)))
        return getattr(self.receiver, route)(body)

    def upload(self, path=None):
        self.broker_requests.clear()
        source = self.scan(path)
        self.uploaded_bytes = upload(source, self.call_broker)
        return source.tree.id

    def push(self, tree_id, destination="~/sky_workdir", *, call=None, progress=None):
        self.node_requests.clear()
        call = call or self.call_node
        return asyncio.run(push_tree(call, self.store, tree_id, destination, progress=progress))

    def sync(self, path=None, destination="~/sky_workdir"):
        return self.push(self.upload(path), destination)

    @property
    def node_routes(self):
        return [route for route, _ in self.node_requests]

    @property
    def staged(self):
        return list(self.node_home.glob(".sky-jupyter/files/*/staging"))


def write(folder: Path, files: dict):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def contents(folder: Path):
    """Return the mode and content of everything in a folder, found without the product's code."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                value = ("link", os.readlink(path))
            else:
                value = (stat.filemode(mode), None if stat.S_ISDIR(mode) else path.read_bytes())
            found[str(path.relative_to(folder))] = value
    return found


def file_names(source):
    return {path for path, entry in source.tree.entries.items() if not stat.S_ISDIR(entry.mode)}


def disk_bytes(folder: Path):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
