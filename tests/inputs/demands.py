"""Calls and requests that ask for too much. Run as a program, it makes one under the caps."""

import contextlib
import http.server
import itertools
import os
import subprocess
import sys
import threading
import time
from unittest import mock

import numpy as np

import sky_jupyter as sky
from node_runtime.checkpoints.listing import Listing
from node_runtime.files.picture import Picture
from sky_jupyter.client import storage
from sky_jupyter.providers.catalog.download import DownloadFailed, download
from sky_jupyter.python.capture import capture
from sky_jupyter.server.allowances import Allowances, Busy
from sky_jupyter.spec import Config
from tests.broker.test_worker_pools import apply
from tests.inputs.caps import run_capped
from tests.serve.proxy.rig import Rig, request
from tests.support.simulated_jobs import stage, with_jobs

# In a process of its own, so that each side needs only half of the descriptors.
_HOLD_CONNECTIONS = """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
held = []
while not held or answer.startswith(b"HTTP/1.1 200"):
    held.append(socket.create_connection(("127.0.0.1", int(sys.argv[1]))))
    held[-1].sendall(b"GET / HTTP/1.1\\r\\nHost: service\\r\\n\\r\\n")
    answer = held[-1].recv(4096)
print(f"Connection {len(held):,}: {answer.split()[1].decode()}")
"""


def huge_workdir(folder):
    (folder / "data").mkdir()
    with (folder / "data/weights").open("wb") as file:
        file.truncate(200 << 30)
    sky.launch(sky.Task(workdir=folder / "data", run="true"), "train")


def crowded(look):
    def run(folder):
        for number in range(501):
            (inner := folder / str(number)).mkdir()
            (inner / "first").touch()
            descriptor = os.open(inner, os.O_RDONLY)
            for name in range(999):
                os.link("first", str(name), src_dir_fd=descriptor, dst_dir_fd=descriptor)
            os.close(descriptor)
        look(str(folder))

    return run


def long_chain(_):
    with sky.Dag() as dag:
        for first, second in itertools.pairwise(sky.Task(run="true") for _ in range(1000)):
            first >> second
    sky.optimize(dag)


@with_jobs
async def many_jobs(world, cloud):
    await world.send(stage(), num_jobs=10**9)


@with_jobs
async def many_workers(world, cloud):
    await apply(world, 10**9, setup="1")


class EndlessPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            while True:
                self.wfile.write(bytes(1 << 20))


def endless_catalog(_):
    with http.server.HTTPServer(("127.0.0.1", 0), EndlessPage) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        try:
            download(f"http://127.0.0.1:{server.server_port}/vms.csv", time.monotonic() + 600)
        except DownloadFailed as refusal:
            print(refusal)


def endless_bucket(_):
    bucket = mock.Mock()
    bucket.objects.return_value = (sky.ObjectInfo(str(each)) for each in itertools.count())
    with mock.patch.object(storage, "open_here", return_value=bucket):
        sky.storage_objects("s3://endless")


def at_a_balancer(ask):
    def run(_):
        with contextlib.closing(Rig()) as rig:
            rig.add()
            ask(rig)

    return run


def huge_body(rig):
    print(rig.send(request("POST", "/", f"Content-Length: {2**30 + 1}")).answer())


def endless_connections(rig):
    subprocess.run([sys.executable, "-c", _HOLD_CONNECTIONS, str(rig.plan.port)], check=True)


def flood(connections):
    def run(_):
        rate, most = (Config().get(f"broker.limits.{key}") for key in _BROKER_LIMITS)
        allowances = Allowances(rate, most, now=lambda: 0)
        try:
            for connection in connections():
                allowances.take("ann", connection, 0)
        except Busy as busy:
            raise busy.error from None

    return run


_BROKER_LIMITS = ("requests_per_second", "connections")
_TASK = sky.Task(run="true")

# Each with words that the outcome has.
CASES = {
    "200 GiB workdir": (huge_workdir, "20 GB"),
    "10,000 outputs": (lambda _: sky.launch(_TASK, outputs=map(str, range(10_000))), "at most 32"),
    "output of 501,000 files": (crowded(lambda it: Picture(it, "", None).take(None)), "500,000"),
    "checkpoint of 501,000 files": (crowded(Listing.of), "500,000"),
    "variable of 8 TB": (
        lambda _: capture("len(a)", {"a": np.broadcast_to(0.0, (10**6, 10**6))}).check(),
        "2 GiB",
    ),
    "endless map": (lambda _: sky.map(abs, itertools.count()), "100,000"),
    "a billion calls at once": (lambda _: sky.map(abs, [1], max_parallel=10**9), "256"),
    "a billion jobs": (many_jobs, "5,000"),
    "a billion workers": (many_workers, "at most 500"),
    "1,000 tasks": (long_chain, "limit is 100"),
    "endless candidates": (
        lambda _: sky.bench.plan(_TASK, itertools.repeat({"cpus": 1})),
        "at most 32",
    ),
    "endless catalog": (endless_catalog, "64 MiB"),
    "endless bucket": (endless_bucket, "100,000"),
    "body past 1 GiB": (at_a_balancer(huge_body), "max_body_bytes"),
    "endless clients": (at_a_balancer(endless_connections), "Connection 10,001: 503"),
    "endless requests": (flood(lambda: itertools.repeat("one")), "200 requests a second"),
    "endless connections": (flood(itertools.count), "500 connections"),
}

if __name__ == "__main__":
    run_capped(CASES)
