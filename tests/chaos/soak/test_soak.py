"""One real broker and real agents, for as long as you like. See Chaos in docs/development.md."""

import collections
import contextlib
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

import sky_jupyter as sky
from node_runtime.environment.variables import NODE_ID_VARIABLE
from sky_jupyter.home import Home
from tests.chaos.invariants import Broken, holds_secret, require
from tests.chaos.moves import SECRET
from tests.chaos.soak.gauges import Gauges
from tests.chaos.soak.nodes import Killer, arguments, variable
from tests.chaos.soak.users import CHANGING, STEADY, User
from tests.chaos.soak.work import PATIENCE_SECONDS
from tests.support.homes import agents_of, processes_of, take_everything_down
from tests.support.services import replica_task
from tests.support.waiting import eventually

SEED = int(os.environ.get("SKY_JUPYTER_TEST_CHAOS_SEED", "1"))
MINUTES = float(os.environ.get("SKY_JUPYTER_TEST_SOAK_MINUTES", "5"))
_FEWEST_ROUNDS = 3
_ROUND_SECONDS = 40
_USERS = 3
# The mean pauses, which keep it all near a tenth of a core.
_COMMAND_SECONDS, _KILL_SECONDS, _REQUEST_SECONDS = 5, 10, 0.5


class Soak:
    def __init__(self, home, folder, threads):
        self._home, self._threads = home, threads
        self.complaints = []
        self._ends, self._answers = collections.Counter(), collections.Counter()
        sky.set_secret("STORED", SECRET)
        assert sky.launch(sky.Task(run="true"), STEADY).wait(PATIENCE_SECONDS) == "SUCCEEDED"
        [agent] = agents_of(home.path)
        task = replica_task(replicas=2, task={"secrets": {"KEY": SECRET}})
        self._service = sky.serve.up(task, "model").wait(PATIENCE_SECONDS)
        [balancer] = [it for it in processes_of(home.path) if "runtime.serve" in arguments(it)]
        broker = psutil.Process(sky.api_info().pid)
        self.gauges = Gauges(broker=broker, agent=agent, balancer=balancer)
        self._killer = Killer(home, _dice("kills"), self._service, spared=(agent, balancer))
        self._users = [User(home, _dice(n), folder / f"user-{n}", threads) for n in range(_USERS)]
        self._pauses = _dice("pauses")

    def round(self):
        """Return the counts so far, as text."""
        is_over = threading.Event()
        paces = {user.act: _COMMAND_SECONDS for user in self._users}
        paces |= {self._killer.act: _KILL_SECONDS}
        with self._service.client() as client:
            paces[lambda: self._ask(client)] = _REQUEST_SECONDS
            actors = [
                self._threads.submit(self._repeat, act, seconds, self._pauses.random(), is_over)
                for act, seconds in paces.items()
            ]
            try:
                time.sleep(_ROUND_SECONDS)
                with self._noting():
                    self._no_secret_is_in_the_clear()
            finally:
                is_over.set()
            for actor in actors:
                actor.result()
        self._rest()
        return f"{self._ends.total()} jobs, {self._killer.kills.total()} kills"

    def finish(self):
        sent = sum((user.sent for user in self._users), collections.Counter())
        print(f"Commands: {dict(sent)}", f"Kills: {dict(self._killer.kills)}", sep="\n")
        print(f"Jobs: {dict(self._ends)}", f"Requests: {dict(self._answers)}", sep="\n")
        assert self._ends["SUCCEEDED"]
        assert self._killer.kills.total()
        # One request is open at a time.
        assert self._answers.total() - self._answers[200] <= self._killer.kills["replica"]
        take_everything_down(self._home.path)
        assert (sky.status(), sky.serve.status(), sky.jobs.queue(skip_finished=True)) == ([],) * 3
        assert not list(self._home.provider_folder("local").glob("nodes/*"))
        assert "Traceback" not in sky.api_logs()
        sky.api_stop()
        eventually(lambda: not processes_of(self._home.path))
        self._no_secret_is_in_the_clear()

    def _repeat(self, act, seconds, seed, is_over):
        dice = random.Random(seed)
        while not is_over.wait(dice.expovariate(1 / seconds)):
            with self._noting():
                act()

    def _ask(self, client):
        try:
            self._answers[client.get("/").status_code] += 1
        except httpx.HTTPError as error:
            self._answers[type(error).__name__] += 1

    def _rest(self):
        """Every job must end by itself. Then only the steady cluster and the service are left."""
        works = [work for user in self._users for work in _drained(user.works)]
        for work in works:
            with self._noting():
                self._ends[str(work.job.wait(PATIENCE_SECONDS))] += 1
        if names := [it.name for it in sky.status() if it.name in CHANGING]:
            sky.down(names).wait(PATIENCE_SECONDS)
        for follower in [it for user in self._users for it in _drained(user.followers)]:
            with self._noting():
                follower.result(PATIENCE_SECONDS)
        for work in works:
            with self._noting():
                work.check()
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while left := self._unrest():
            require(time.monotonic() < deadline, f"It does not come to rest: {left}")
            time.sleep(1)

    def _unrest(self):
        nodes = {variable(it, NODE_ID_VARIABLE) for it in processes_of(self._home.path)} - {None}
        clusters = {it.name: it.status for it in sky.status()}
        # The steady cluster, the gateway and two replicas.
        is_at_rest = len(nodes) == 4 and list(clusters.values()) == ["UP"] * 4
        return None if is_at_rest and self._service.refresh().ready_replicas == 2 else clusters

    def _no_secret_is_in_the_clear(self):
        """Only a node may hold one, and then in a file of mode 0600."""
        for process in processes_of(self._home.path):
            require(SECRET not in arguments(process), f"A secret is in the arguments of {process}.")
        for path in _files(self._home.path):
            with contextlib.suppress(FileNotFoundError):
                is_on_node = path.is_relative_to(self._home.provider_folder("local"))
                is_private = is_on_node and not path.stat().st_mode & 0o077
                require(is_private or not holds_secret(path), f"A secret is in {path}.")

    @contextlib.contextmanager
    def _noting(self):
        """A long run is worth finishing."""
        try:
            yield
        except (Broken, sky.SkyError) as error:
            self.complaints.append(f"{type(error).__name__}: {error}")
            print(self.complaints[-1], flush=True)


def _dice(purpose):
    return random.Random(f"{SEED} {purpose}")


def _drained(items):
    while items:
        yield items.pop(0)


def _files(folder):
    """Nodes come and go meanwhile, which `os.walk` bears."""
    for parent, _, names in os.walk(folder):
        paths = (folder / parent / name for name in names)
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


@pytest.fixture
def threads():
    """Ask for it before the home, whose end releases the threads that still follow a job."""
    with ThreadPoolExecutor(32) as pool:
        yield pool


@pytest.mark.exhaustive
@pytest.mark.timeout(0)
def test_a_real_broker_and_agent_hold_no_more_after_a_long_run(threads, own_home, tmp_path):
    began, rounds = time.monotonic(), 0
    soak = Soak(Home(own_home), tmp_path, threads)
    while rounds < _FEWEST_ROUNDS or time.monotonic() - began < 60 * MINUTES:
        counts, rounds = soak.round(), rounds + 1
        minutes = (time.monotonic() - began) / 60
        print(f"{minutes:.1f} min, {counts} | {soak.gauges.sample()}", flush=True)
    print(soak.gauges.trend())
    soak.finish()
    soak.gauges.require_flat()
    assert soak.complaints == []
