"""From a cell to its output, on the local provider."""

import itertools
import os
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import psutil

import sky_jupyter as sky
from sky_jupyter.nodes.certificates import Authority
from tests.benchmarks.harness import (
    Result,
    benchmark,
    command_seconds,
    medians,
    python_seconds,
    seconds,
)
from tests.support.homes import processes_of
from tests.support.kernels import Kernel
from tests.support.waiting import eventually

JUPYTER = str(Path(sys.executable).with_name("jupyter"))
GIGABYTE = 10**9
MEGABYTE = 10**6


@benchmark
def load_extension(folder):
    def timed(prelude, action):
        code = f"{prelude}\nimport time\nt = time.perf_counter()\n{action}\n"
        code += "print(time.perf_counter() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    shell = "from IPython import InteractiveShell; shell = InteractiveShell.instance()"
    ours, baseline = medians(
        7,
        lambda: timed(shell, "shell.run_line_magic('load_ext', 'sky_jupyter')"),
        lambda: timed("", "import IPython"),
    )
    yield Result("`%load_ext sky_jupyter`", ours, "`import IPython`", baseline, 0.5)


def to_first_output(kernel, line):
    """From the front end sending the cell until it has been sent the job's output."""
    began = time.perf_counter()
    cell = kernel.start(f"%%sky {line}\necho first-$((1 + 1))")
    cell.wait_for("first-2")
    taken = time.perf_counter() - began
    assert cell.result().error is None
    return taken


@benchmark
def first_output(folder):
    names = (f"launch -c c{n}" for n in itertools.count())
    with Kernel(folder) as kernel:
        kernel.run("%load_ext sky_jupyter")
        to_first_output(kernel, "launch -c warm")
        ours, baseline = medians(
            31, lambda: to_first_output(kernel, "exec warm"), lambda: python_seconds("pass")
        )
        yield Result("Warm `%%sky exec`, to first output", ours, "`python -c pass`", baseline, 8)
        ours, baseline = medians(
            9,
            lambda: to_first_output(kernel, next(names)),
            lambda: python_seconds("import tornado.web"),
        )
        yield Result("New cluster, to first output", ours, "`import tornado.web`", baseline, 5)


@benchmark
def status_command(folder):
    sky.launch(sky.Task(run="true"), "train").wait()
    ours, baseline = medians(
        15,
        lambda: command_seconds(JUPYTER, "sky", "status"),
        lambda: python_seconds("import httpx; httpx.Client()"),
    )
    yield Result("`jupyter sky status`", ours, "Creating an httpx client", baseline, 1.5)


def drain_queue(name, count):
    """A setup holds the queue shut until all are submitted, so that they really queue."""
    gate = Path(os.environ["SKY_JUPYTER_HOME"]).with_name(name)
    first = sky.launch(sky.Task(setup=f"mkfifo {gate}; echo; cat {gate}"), name)
    eventually(first.logs)

    def submit_and_wait():
        jobs = [sky.exec(sky.Task(run="true"), name) for _ in range(count)]
        gate.write_text("")
        jobs[-1].wait()
        while sky.queue(name, skip_finished=True):
            time.sleep(0.02)

    taken = seconds(submit_and_wait)
    assert [job.status for job in sky.queue(name)] == ["SUCCEEDED"] * (count + 1)
    return taken


@benchmark
def queue_of_a_thousand(folder):
    baseline = sum(python_seconds("pass") for _ in range(1000))
    ours = drain_queue("thousand", 1000)
    yield Result("1,000 queued jobs", ours, "1,000 `python -c pass`", baseline, 5)


@benchmark
def queue_scaling(folder):
    """The short queue runs before and after, since the machine's speed drifts meanwhile."""
    before = drain_queue("before", 1000)
    large = drain_queue("ten-thousand", 10_000)
    small = (before + drain_queue("after", 1000)) / 2
    yield Result("10,000 queued jobs", large, "10 times 1,000 jobs", 10 * small, 1.2)


def plain_tls_copy(folder, source):
    identity = Authority.load_or_create(folder / "authority").issue("copy")
    (folder / "copy.pem").write_text(identity.certificate + identity.key)
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server_context.load_cert_chain(folder / "copy.pem")
    client_context = ssl.create_default_context(cadata=identity.authority)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        if (sender := os.fork()) == 0:
            tls = server_context.wrap_socket(listener.accept()[0], server_side=True)
            with tls, source.open("rb") as file:
                while piece := file.read(1 << 20):
                    tls.sendall(piece)
            os._exit(0)
        plain = socket.create_connection(listener.getsockname())
        tls = client_context.wrap_socket(plain, server_hostname="copy")
        with tls, (folder / "copied").open("wb") as file:
            while piece := tls.recv(1 << 20):
                file.write(piece)
    os.waitpid(sender, 0)
    assert (folder / "copied").stat().st_size == GIGABYTE


def resident_mb(processes):
    total = 0
    for process in processes:
        try:
            total += process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total / MEGABYTE


def follow_to_file(folder, source, size):
    """Return the time, and the most memory that the client, broker and agent held together."""
    ours = processes_of(folder / "home")
    command = [JUPYTER, "sky", "exec", "logs", f"head -c {size} {source}"]
    began, peak = time.perf_counter(), 0
    with (folder / "followed").open("wb") as file:
        client = psutil.Popen(command, stdout=file, stderr=subprocess.DEVNULL)
        while client.poll() is None:
            peak = max(peak, resident_mb([client, *ours]))
            time.sleep(0.02)
    taken = time.perf_counter() - began
    assert (folder / "followed").stat().st_size == size
    return taken, peak


@benchmark
def gigabyte_of_log(folder):
    source = folder / "source"
    with source.open("wb") as file:
        file.writelines([(b"x" * 99 + b"\n") * 10_000] * 1000)
    sky.launch(sky.Task(run="true"), "logs").wait()
    _, small_peak = follow_to_file(folder, source, 100 * MEGABYTE)
    peaks = []

    def ours():
        # Each side starts with its last round's files gone, so both reuse that memory.
        for path in [folder / "followed", *folder.glob("home/**/logs/**/[0-9]*.log")]:
            os.truncate(path, 0)
        os.sync()
        taken, peak = follow_to_file(folder, source, GIGABYTE)
        peaks.append(peak)
        return taken

    def baseline():
        (folder / "copied").unlink(missing_ok=True)
        os.sync()
        return seconds(lambda: plain_tls_copy(folder, source))

    taken, copied = medians(5, ours, baseline)
    yield Result("1 GB of log, followed to a file", taken, "A plain TLS copy", copied, 3)
    yield Result("Memory meanwhile", max(peaks), "With 100 MB", small_peak, 1.1, "MB")


@benchmark
def idle(folder):
    sky.launch(sky.Task(run="true"), "train").wait()
    time.sleep(2)
    ours = processes_of(folder / "home")

    def cpu_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in ours)

    before = cpu_seconds()
    time.sleep(60)
    percent = (cpu_seconds() - before) / 60 * 100
    memory = sum(process.memory_full_info().pss for process in ours) / MEGABYTE
    yield Result("Idle broker and one node: memory (PSS)", memory, "Budget", 150, 1, "MB")
    yield Result("Idle broker and one node: CPU", percent, "Budget", 0.5, 1, "% of a core")
