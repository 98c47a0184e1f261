"""Starting a job on many nodes, on the local provider."""

import os

import psutil

import sky_jupyter as sky
from tests.benchmarks.harness import Result, benchmark, medians, seconds
from tests.support.homes import agents_of

NODES = 16
ROUNDS = 15


def whole_job(cluster, num_nodes):
    """From submitting until every rank has started, printed and ended."""
    task = sky.Task(run="echo started", num_nodes=num_nodes)
    return seconds(lambda: sky.exec(task, cluster).wait())


def cpu_seconds(agents):
    """Of the agents, and of the supervisors and scripts that they have collected."""
    return sum(sum(agent.cpu_times()[:4]) for agent in agents)


def cores():
    return len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count()


@benchmark
def gang_start(folder):
    """Real workers each bring their own CPUs, and here they share this machine's.

    So the first row takes off the least time in which this machine's cores can do the work of
    14 workers: their CPU time, divided by the cores. The head's work and one worker's stay in.
    Jobs are timed to their end, since that is the span for which the CPU time is known.
    """
    sky.launch(sky.Task(run="true"), "one").wait()
    first = sky.launch(sky.Task(run="echo $SKY_JUPYTER_NODE_ID", num_nodes=NODES), "many")
    first.wait()
    ids = {line.split()[-1] for line in first.logs().splitlines() if line.startswith("(worker")}
    agents = agents_of(os.environ["SKY_JUPYTER_HOME"])
    workers = [agent for agent in agents if agent.environ()["SKY_JUPYTER_NODE_ID"] in ids]
    assert len(workers) == NODES - 1

    before = cpu_seconds(workers[1:])
    many, one = medians(ROUNDS, lambda: whole_job("many", NODES), lambda: whole_job("one", 1))
    shared = (cpu_seconds(workers[1:]) - before) / ROUNDS / cores()
    yield Result(
        f"Gang start on {NODES} nodes, less their shared CPU", many - shared, "One node", one, 3
    )
    yield Result(
        f"Gang start on {NODES} nodes, in all", many, f"{NODES} x one node", NODES * one, 1
    )
