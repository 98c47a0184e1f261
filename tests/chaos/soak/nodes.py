"""The processes of one home's nodes: finding them, and killing them."""

import collections
import contextlib

import psutil

from node_runtime.environment.variables import NODE_ID_VARIABLE
from tests.support.homes import agents_of, processes_of

_REPLICA_VARIABLE = "SKYPILOT_SERVE_REPLICA_ID"


def variable(process, name):
    with contextlib.suppress(psutil.Error):
        return process.environ().get(name)
    return None


def arguments(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


class Killer:
    def __init__(self, home, dice, service, spared):
        self._home, self._dice, self._service = home, dice, service
        self._spared = {None, *(variable(it, NODE_ID_VARIABLE) for it in spared)}
        self.kills = collections.Counter()

    def act(self):
        nodes = collections.defaultdict(list)
        for process in processes_of(self._home.path):
            if (node_id := variable(process, NODE_ID_VARIABLE)) not in self._spared:
                nodes[node_id].append(process)
        replicas = {
            node_id
            for node_id, processes in nodes.items()
            if any(variable(it, _REPLICA_VARIABLE) for it in processes)
        }
        others = sorted(nodes.keys() - replicas)
        # One replica is always left, so the service has no excuse.
        if self._dice.random() < 0.15 and replicas and self._service.refresh().ready_replicas > 1:
            self._kill("replica", nodes[self._dice.choice(sorted(replicas))])
        elif self._dice.random() < 0.5 and others:
            self._kill("node", nodes[self._dice.choice(others)])
        elif nodes:
            victims = nodes[self._dice.choice(sorted(nodes))]
            self._kill("agent", [it for it in agents_of(self._home.path) if it in victims])

    def _kill(self, what, processes):
        self.kills[what] += bool(processes)
        # As in a power cut, none lives to see another die.
        for signal in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    signal(process)
