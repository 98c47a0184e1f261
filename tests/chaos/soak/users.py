"""A user with a client of their own, who sends one random command at a time."""

import collections

from sky_jupyter.client import Client
from sky_jupyter.errors import ClusterNotUp, NotFound, ResourcesUnavailable
from tests.chaos.soak.work import Work

# Its agent is never killed, and it is never stopped.
STEADY = "steady"
CHANGING = {"train": 1, "tune": 2}


class User:
    def __init__(self, home, dice, folder, threads):
        self._client, self._dice, self._folder, self._threads = Client(home), dice, folder, threads
        self._workdir = folder / "workdir"
        self._workdir.mkdir(parents=True)
        self.works, self.followers = [], []
        self.sent = collections.Counter()

    def act(self):
        weights = {
            self.exec_on_steady: 8,
            self.launch: 3,
            self.exec: 2,
            self.jobs_launch: 1.5,
            self.follow: 4,
            self.cancel: 2,
            self.look: 2,
            self.stop: 0.7,
            self.start: 0.7,
            self.down: 0.7,
        }
        (command,) = self._dice.choices(list(weights), weights.values())
        try:
            command(self._dice.choice(list(CHANGING)))
            self.sent[command.__name__] += 1
        except (NotFound, ClusterNotUp, ResourcesUnavailable):
            if command == self.exec_on_steady:
                raise
            self.sent["refused"] += 1

    def exec_on_steady(self, _):
        self.exec(STEADY)

    def launch(self, name):
        self._submit(self._client.launch, name, num_nodes=CHANGING[name])

    def exec(self, name):
        self._submit(self._client.exec, name)

    def jobs_launch(self, name):
        self._submit(self._client.managed.launch, name)

    def follow(self, _):
        leaves_early = self._dice.random() < 0.3
        for work in self.works[-1:]:
            self.followers.append(self._threads.submit(work.follow, leaves_early=leaves_early))

    def cancel(self, _):
        for work in self.works[-1:]:
            work.job.cancel()

    def look(self, _):
        self._client.status(refresh=True)
        self._client.queue(skip_finished=True)
        self._client.managed.queue()

    def stop(self, name):
        self._client.stop(name)

    def start(self, name):
        self._client.start(name)

    def down(self, name):
        self._client.down(name)

    def _submit(self, send, name, **fields):
        work = Work(self._dice, self._folder)
        (self._workdir / "data").write_bytes(self._dice.randbytes(20_000))
        work.job = send(work.task(workdir=str(self._workdir), **fields), name)
        self.works.append(work)
