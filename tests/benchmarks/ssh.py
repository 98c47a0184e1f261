"""From a cell to its output, over a real sshd. Needs openssh-server and rsync."""

import itertools
import os
import random
import shlex
import statistics
import subprocess

import sky_jupyter as sky
from tests.benchmarks.harness import Result, benchmark, command_seconds, medians, seconds
from tests.benchmarks.launching import to_first_output
from tests.support.kernels import Kernel
from tests.support.sshd import SshHosts

ROUND_TRIP_SECONDS = 0.05
FRESH_SSH = "A fresh `ssh host true`"


def fresh_ssh(host):
    return command_seconds(*host.ssh_argv("true"))


@benchmark
def ssh_warm_exec(folder):
    with SshHosts(folder, 1) as hosts, Kernel(folder) as kernel:
        hosts.register()
        kernel.run("%load_ext sky_jupyter")
        to_first_output(kernel, "launch -c warm")

        def over_link(round_trip_seconds):
            hosts[0].link.delay(round_trip_seconds)
            return to_first_output(kernel, "exec warm")

        ours, baseline = medians(15, lambda: over_link(0), lambda: fresh_ssh(hosts[0]))
        yield Result("Warm `%%sky exec` over SSH, to first output", ours, FRESH_SSH, baseline, 1)
        slow = statistics.median(over_link(ROUND_TRIP_SECONDS) for _ in range(15))
        yield Result("The same on a 50 ms link", slow, "A round trip", ROUND_TRIP_SECONDS, 3)
        sky.down("*").wait()


@benchmark
def ssh_first_launch(folder):
    """Each round has a host that has never been used. The broker has built its bundle."""
    with SshHosts(folder, 6) as hosts, Kernel(folder) as kernel:
        kernel.run("%load_ext sky_jupyter")
        bare = iter(hosts.names)

        def register_and_launch():
            name = next(bare)
            hosts.names = [name]
            registering = seconds(lambda: hosts.register(name))
            return registering + to_first_output(kernel, f"launch -c {name} --infra ssh/{name}")

        register_and_launch()
        ours, baseline = medians(5, register_and_launch, lambda: fresh_ssh(hosts[0]))
        yield Result("`local up` and a first launch on a bare host", ours, FRESH_SSH, baseline, 10)
        sky.down("*").wait()


def write_sources(root, seed):
    """10,000 files of text, about 2 kB each, that share no content with another seed's."""
    chance = random.Random(seed)
    words = [chance.randbytes(4).hex() for _ in range(2000)]
    for number in range(10_000):
        path = root / f"package{number // 100}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(chance.choices(words, k=chance.randrange(20, 420))))
    os.sync()


@benchmark
def ssh_sync(folder):
    """Ours includes running a job, since that is the only way to sync."""
    with SshHosts(folder, 1) as hosts:
        hosts.register()
        *ssh, name = hosts[0].ssh_argv()
        edits = itertools.count()

        def both(tree):
            task = sky.Task(workdir=str(tree), run="true")
            rsync = ["rsync", "-az", "-e", shlex.join(ssh), f"{tree}/", f"{name}:{tree.name}"]
            return (
                seconds(lambda: sky.exec(task, tree.name).wait()),
                seconds(lambda: subprocess.run(rsync, check=True)),
            )

        def first_sync(tree):
            write_sources(tree, tree.name)
            sky.launch(sky.Task(run="true"), tree.name).wait()
            return both(tree)

        def one_changed(tree):
            (tree / "package7" / "module777.py").write_text("edit " * (1 + next(edits)))
            return both(tree)

        trees = [folder / f"tree{number}" for number in range(3)]
        for what, rounds in (
            ("first sync", [first_sync(tree) for tree in trees]),
            ("one file changed", [one_changed(trees[0]) for _ in range(7)]),
        ):
            ours, baseline = map(statistics.median, zip(*rounds, strict=True))
            yield Result(f"10,000 files over SSH: {what}", ours, "`rsync -az`", baseline, 1.5)
        sky.down("*").wait()
