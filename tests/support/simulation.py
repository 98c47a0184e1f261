"""The real broker in this process, on a fake clock, with a made-up cloud and made-up agents."""

import asyncio
import collections
import contextlib
import dataclasses
import functools
import inspect
import json
import selectors
import tempfile
import uuid
from pathlib import Path

from node_runtime.errors import AgentRefused, AgentUnreachable
from node_runtime.files.errors import TransferError
from node_runtime.files.offers import Order, Wish
from node_runtime.files.receiver import Receiver
from node_runtime.files.sender import Sender
from node_runtime.files.store import FileStore
from node_runtime.reach.node_paths import locate_on_node
from node_runtime.wire import AgentConfig, Identity, JobReport, JobStatus, LogChunk, from_json
from sky_jupyter.broker.broker import Broker
from sky_jupyter.broker.log_mirror import LogMirror
from sky_jupyter.broker.parts import Parts
from sky_jupyter.broker.provider_set import ProviderSet
from sky_jupyter.home import Home
from sky_jupyter.providers import Account, Caller, Capability, Node, NodeState, Offer
from sky_jupyter.state.database import Database
from sky_jupyter.state.vault import Vault
from sky_jupyter.submission import Submission
from tests.support.postgres import url_for

OWNER = "owner"


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and nothing is due"
        self.now += timeout
        return super().select(0)


class FakeClockLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it."""

    def __init__(self):
        super().__init__(_SkippingSelector())

    def time(self):
        return self._selector.now

    def run_in_executor(self, executor, function, *args):
        """At once, since the clock would race ahead of a thread."""
        done = self.create_future()
        done.set_result(function(*args))
        return done


def simulate(coroutine):
    with asyncio.Runner(loop_factory=FakeClockLoop) as runner:
        return runner.run(asyncio.wait_for(coroutine, 24 * 3600))


def in_world(kind, test):
    """Make a test of an async function whose one argument is a world of this kind."""

    def run(tmp_path):
        async def in_a_world():
            async with kind(tmp_path / "broker") as world:
                await test(world)

        simulate(in_a_world())

    functools.update_wrapper(run, test)
    del run.__wrapped__
    return run


class Life:
    """One run of a broker. After its last moment, it can do nothing more to the world."""

    def __init__(self, moments):
        self.moments = moments
        self.over = asyncio.Event()

    def moment(self):
        self.moments -= 1
        if self.moments < 0:
            self.over.set()
            raise asyncio.CancelledError

    def guard(self, target):
        return _Guarded(self, target)


class _Guarded:
    """Makes the instants before and after each call to the outside moments of a life."""

    def __init__(self, life, target):
        self._life, self._target = life, target

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if name == "close" or not inspect.iscoroutinefunction(member):
            return member

        async def call(*args, **kwargs):
            self._life.moment()
            result = await member(*args, **kwargs)
            self._life.moment()
            return [self._life.guard(each) for each in result] if name == "connect" else result

        return call


@functools.cache
def _new_database():
    """Its bytes. Migrating afresh would be most of the time of most simulations."""
    with tempfile.TemporaryDirectory() as folder:
        Database(path := Path(folder, "state.db")).close()
        return path.read_bytes()


class _MortalDatabase(Database):
    life = None

    def __init__(self, path, url):
        if not url and not path.exists():
            path.touch(mode=0o600)
            path.write_bytes(_new_database())
        super().__init__(path, url)

    @contextlib.contextmanager
    def write(self):
        with super().write() as session:
            yield session
            if self.life:
                self.life.moment()


class FakeCloud:
    name = "oci"
    capabilities = frozenset({Capability.STOP})

    def __init__(self):
        self.nodes = {}
        self.agents = {}
        self.made = 0
        self.account = "first"
        # By method: what it raises.
        self.errors = {}
        self._tokens = set()

    async def check(self, caller):
        return Account(self.account, "A made-up cloud.")

    async def offers(self, wanted, count, caller):
        return [Offer(self.name, cpus, 4 * cpus, cpus / 4) for cpus in (8, 2)]

    async def create(self, request, token):
        await self._call("create")
        if token not in self._tokens:
            self._tokens.add(token)
            self.made += 1
            node = Node(f"n{self.made}", 0, NodeState.RUNNING, dict(request.tags), "", "/")
            self.nodes[node.id], self.agents[node.id] = node, FakeAgent()
        return self._tagged(request.tags)

    async def list_nodes(self, tags):
        await self._call("list_nodes")
        return self._tagged(tags) if self.account == "first" else []

    async def stop(self, nodes):
        await self._call("stop")
        self.set_state(nodes, NodeState.STOPPED)

    async def start(self, nodes):
        await self._call("start")
        self.set_state(nodes, NodeState.RUNNING)

    async def terminate(self, nodes):
        await self._call("terminate")
        for node in nodes:
            self.nodes.pop(node.id, None)

    async def close(self):
        pass

    def set_state(self, nodes, state):
        for node in nodes:
            self.nodes[node.id] = dataclasses.replace(node, state=state)

    def _tagged(self, tags):
        return [node for node in self.nodes.values() if tags.items() <= node.tags.items()]

    async def _call(self, method):
        await asyncio.sleep(1)
        if method in self.errors:
            raise self.errors[method]


class FakeAgent:
    """A job's script is a number: it prints that many lines, one each second.

    Files come and go for real, in its `home`, which it has from the first connection.
    """

    home = None

    def __init__(self):
        self.reachable = True
        self.starts = collections.Counter()
        self._reports, self._logs, self._tasks = {}, {}, {}

    async def submit(self, spec):
        if spec.id not in self._reports:
            self.starts[spec.id] += 1
            self._reports[spec.id] = JobReport(spec.id, JobStatus.RUNNING, started_at=1)
            self._tasks[spec.id] = asyncio.create_task(self._run(spec))

    async def cancel(self, job_id):
        if job_id in self._tasks:
            self._tasks[job_id].cancel()
        if job_id not in self._reports or not self._reports[job_id].status.is_final:
            self._reports[job_id] = JobReport(job_id, JobStatus.CANCELLED)

    async def call(self, _method, path, body=b"", **_):
        if not path.startswith("/v1/files/"):
            # The long poll for its countdown, which never has news.
            await asyncio.Event().wait()
        if not self.reachable:
            raise AgentUnreachable("The node does not answer.")
        try:
            return await self._transfer(path.rpartition("/")[2], body)
        except TransferError as error:
            raise AgentRefused(400, str(error)) from error

    def path(self, written):
        """Where a job would find it."""
        config = AgentConfig("node", str(self.home), None, 1)
        return Path(locate_on_node(config, written, to_write=False))

    async def _transfer(self, operation, body):
        sender = Sender(self.home, lambda written: str(self.path(written)))
        if operation == "offer":
            return await sender.offer(from_json(Wish, json.loads(body)))
        if operation == "read":
            return await sender.read(from_json(Order, json.loads(body)))
        return getattr(Receiver(self.home), operation)(body)

    async def quiesce(self, **_):
        for job_id in list(self._reports):
            await self.cancel(job_id)

    async def feed(self, request):
        offsets, sent = dict(request.offsets), {}
        while self.reachable:
            batch = []
            for job_id, report in self._reports.items():
                if job_id in request.offsets or job_id > request.after:
                    log, offset = self._logs.get(job_id, b""), offsets.get(job_id, 0)
                    batch += [LogChunk(job_id, offset, log[offset:])] if log[offset:] else []
                    batch += [report] if sent.get(job_id) != report else []
                    offsets[job_id], sent[job_id] = len(log), report
            yield batch
            await asyncio.sleep(1)
        raise AgentUnreachable("The node does not answer.")

    def close(self):
        pass

    async def _run(self, spec):
        for line in range(int(spec.run)):
            self._logs[spec.id] = self._logs.get(spec.id, b"") + b"%d\n" % line
            await asyncio.sleep(1)
        self._reports[spec.id] = JobReport(spec.id, JobStatus.SUCCEEDED, exit_code=0, started_at=1)


class FakeAgents:
    def __init__(self, cloud, homes):
        self._cloud, self._homes = cloud, homes

    def issue(self, name):
        return Identity("authority", name, uuid.uuid4().hex)

    async def connect(self, provider, nodes, *_):
        await asyncio.sleep(1)
        agent = self._cloud.agents[nodes[0].id]
        if not agent.reachable:
            raise AgentUnreachable("The node does not answer.")
        agent.home = self._homes / nodes[0].id
        agent.home.mkdir(parents=True, exist_ok=True)
        return [agent]


class World:
    """Brokers come and go; the folder and the cloud stay. The first broker lives `moments`."""

    agents_class = FakeAgents

    def __init__(self, folder, moments=float("inf"), cloud=None, url=None):
        self._url = url
        self.cloud = cloud or FakeCloud()
        self.crashes = 0
        # What the broker's clock is ahead of the loop's.
        self.epoch = 0
        self._folder = folder
        self._moments = moments

    async def __aenter__(self):
        self._folder.mkdir(exist_ok=True)
        self._begin(self._moments)
        await self.ask(lambda broker: broker.parts.providers.check(OWNER, ["oci"], Caller(), None))
        return self

    async def __aexit__(self, *_):
        await self.broker.close()

    async def ask(self, request):
        """As a client would: send the same request again if the broker dies under it."""
        while True:
            await self._revive()
            try:
                answer = request(self.broker)
                return await answer if asyncio.iscoroutine(answer) else answer
            except asyncio.CancelledError:
                if not self._life.over.is_set():
                    raise

    async def submit(self, verb, lines, cluster="train", **fields):
        submission = Submission(uuid.uuid4().hex, verb, cluster, {"run": str(lines)}, **fields)
        return (await self.ask(lambda broker: broker.admission.admit(OWNER, submission))).job

    async def until(self, holds, seconds=3600):
        for _ in range(seconds):
            await self._revive()
            if found := holds():
                return found
            await asyncio.sleep(1)
        raise AssertionError(f"still false after {seconds} s")

    async def ended(self, job):
        await self.until(lambda: self.job(job).status.is_final)
        return self.job(job)

    def job(self, job):
        return self.broker.listings.job(OWNER, job.uid)

    def log(self, job):
        return b"".join(self.broker.parts.logs.read(job.cluster_id, job.id, 0))

    def cluster(self):
        return next(iter(self.broker.listings.clusters(OWNER, ())), None)

    async def restart(self, after_seconds=0):
        self.cloud.on_change = lambda tags: None
        await self.broker.close()
        await asyncio.sleep(after_seconds)
        self._begin(float("inf"))

    async def _revive(self):
        if self._life.over.is_set():
            self.crashes += 1
            await self.broker.close()
            self._begin(float("inf"))

    def _begin(self, moments):
        life = self._life = Life(moments)
        database = _MortalDatabase(self._folder / "state.db", self._url or url_for(self._folder))
        parts = Parts(
            broker_id="broker",
            database=database,
            vault=Vault(self._folder / "key"),
            files=FileStore(self._folder / "uploads"),
            logs=LogMirror(self._folder / "logs", database),
            providers=ProviderSet(database, ["oci"], lambda _: life.guard(self.cloud)),
            agents=life.guard(self.agents_class(self.cloud, self._folder / "nodes")),
            now=lambda: self.epoch + asyncio.get_running_loop().time(),
            home=Home(self._folder),
        )
        self.broker = Broker(Home(self._folder), parts)
        self.cloud.on_change = parts.providers.on_change
        database.life = life
        self.broker.start()
