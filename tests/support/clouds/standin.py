"""The core of every stand-in cloud: its server, log of calls, faults, instances and bill.

A cloud is a subclass in tests/support/NAME/cloud.py, which gives the fixtures `NAME_api` (nothing
boots) and `NAME_cloud` (each instance boots a real sshd). It is no proof of what the real one does.

    class AcmeStandIn(StandIn):
        name, list_operation = "acme", "list_servers"

        def prepare(self):
            self.environment["ACME_TOKEN"] = "dummy"

        def answer(self, request):
            call = Call("list_servers", query=request.query)
            return self.carry_out(call, self._list, lambda: self._check_token(request))

        def _list(self, call):
            return 200, {}, {"servers": [it.wire for it in self.instances() if not it.hidden]}
"""

import contextlib
import itertools
import json
import os
import random
import time
from ipaddress import ip_network
from pathlib import Path

from tests.support.clouds.calls import Refusal
from tests.support.clouds.changes import Changes
from tests.support.clouds.front import Front


class StandIn:
    # The provider's name, which is also that of its settings and of its catalog's folder.
    name = None
    # The operation that lists instances.
    list_operation = None

    def __init__(self, folder, *, boots=True):
        self.folder = Path(folder).resolve()
        self.home = self.folder / "user"
        # The caller's variables.
        self.environment = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        # The seal's, for a broker that is given no others.
        of_the_seal = {"PIP_NO_INDEX", "PIP_FIND_LINKS", "PYTHONPATH"} & os.environ.keys()
        self.environment |= {name: os.environ[name] for name in of_the_seal}
        # What a GPU machine finds when it next boots: "present", "absent" or "broken".
        self.gpu_driver = "present"
        # How long after RUNNING an instance's sshd starts.
        self.boot_seconds = 0
        self.page_size = 3
        self.calls = []
        # Whatever the stand-in itself could not do. It fails the test.
        self.defects = []
        self.full, self.quotas, self.hide_seconds = set(), {}, 0
        self._boots, self._instances = boots, []
        self._before, self._after, self._bodies = [], [], {}
        # Public addresses are on loopback, in a block that no other test is likely to have.
        draw = random.SystemRandom().randrange
        self._public = ip_network(f"127.{draw(64, 255)}.{draw(64) * 4}.0/22").hosts()

    def __enter__(self):
        with contextlib.ExitStack() as self.stack:
            self.home.mkdir(parents=True)
            self.changes = self.stack.enter_context(contextlib.closing(self.new_changes()))
            self.lock = self.changes.lock
            self.port = self.stack.enter_context(contextlib.closing(Front(self))).port
            # Also good inside any instance, whose requests then have an `asker`.
            self.url = self.endpoint = f"http://127.0.0.1:{self.port}"
            # It stands for 22 on every public address, where this machine may have its own sshd.
            self.ssh_port = random.SystemRandom().randrange(24_000, 30_000)
            self.settings = {self.name: {}}
            self.prepare()
            self.settings[self.name] |= {"endpoint": self.endpoint, "ssh_port": self.ssh_port}
            if self._boots:
                from tests.support.clouds.datacenter import Datacenter

                self.stack.enter_context(Datacenter(self))
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()
        assert not self.defects, "\n".join(self.defects)

    # What a cloud defines.

    def prepare(self):
        """Write dummy credentials, and add to `environment`, `settings` or `endpoint`."""

    def answer(self, request):
        """Return status, headers and body, or raise `Refusal`. API calls go by `carry_out`."""
        raise NotImplementedError

    def refuse(self, refusal, request):
        """Return the status, headers and body in which the cloud says no."""
        return refusal.status, refusal.headers, {"code": refusal.code, "message": refusal.message}

    def catalog_text(self):
        """Return a vms.csv of made-up rows, or None where the provider reads none."""

    def admitted_ports(self, instance, peer):
        """Return the ranges of TCP ports open to another instance or, with None, the internet."""
        return [range(1, 65535)]

    def on_halt(self, instance):
        """The guest has shut itself down. Unless this changes its state, it is still billed."""

    def leftovers(self):
        """Return what a cluster's end must take with it: instances, disks, addresses, groups."""
        return self.instances()

    def new_changes(self):
        return Changes()

    def new_machine(self, instance, folder, network):
        from tests.support.clouds.machine import Machine

        return Machine(instance, folder, network)

    # What a cloud's operations use.

    def carry_out(self, call, operation, authorize=lambda: None):
        """Log the call, and return what `operation(call)` does, unless a fault comes between."""
        self.calls.append(call)
        try:
            authorize()
            for hook in list(self._before):
                hook(call)
            if call.operation in self._bodies:
                reply = 200, {}, self._bodies[call.operation]
            else:
                with self.lock:
                    reply = operation(call)
                    if not call.operation.lower().startswith(("get", "list", "describe")):
                        self.changes.on_change()
            for hook in list(self._after):
                hook(call)
        except Refusal as refusal:
            call.status, call.refusal = refusal.status, refusal
            raise
        call.status = reply[0]
        return reply

    def add(self, instance, *, public=True):
        """Give it the addresses that it lacks, and let it become RUNNING."""
        with self.lock:
            taken = {it.private_ip for it in self.instances() if it.network == instance.network}
            # Clouds keep the first few for themselves.
            free = map(str, itertools.islice(ip_network(instance.block).hosts(), 3, None))
            instance.private_ip = instance.private_ip or next(a for a in free if a not in taken)
            instance.public_ip = instance.public_ip or (self.new_public_ip() if public else None)
            instance.hidden_until = time.monotonic() + self.hide_seconds
            self._instances.append(instance)
            self.changes.move(instance, "PENDING", "RUNNING")
        return instance

    def new_public_ip(self):
        return str(next(self._public))

    def find(self, instance_id):
        """Return an instance, even a hidden or terminated one, or None."""
        return next((it for it in self.instances(live=False) if it.id == instance_id), None)

    def is_full(self, *places):
        """Whether `no_capacity` named one of these: a region, a zone, an instance type."""
        return bool(self.full & set(places))

    def is_at_quota(self, region):
        used = sum(each.region == region for each in self.instances())
        return used >= self.quotas.get(region, float("inf"))

    # What a test uses.

    def write_catalog(self, home):
        if (text := self.catalog_text()) is None:
            return None
        path = Path(home) / "catalogs" / self.name / "vms.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def install(self, home, **more):
        """Give a sky-jupyter home the catalog, and the settings with `more` under this cloud's."""
        Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
        self.write_catalog(home)
        path = Path(home) / "config.yaml"
        others = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(others | {self.name: self.settings[self.name] | more}))

    def instances(self, live=True):
        """Oldest first, hidden ones too. With `live=False`, also those that were terminated."""
        with self.lock:
            return [each for each in self._instances if each.live or not live]

    def calls_to(self, operation):
        return [call for call in self.calls if call.operation == operation]

    def bill_usd(self):
        return sum(each.hourly_usd * each.billed_seconds / 3600 for each in self.instances(False))

    def admits(self, instance, port, peer=None):
        """Whether the network's rules let another instance, or else the internet, reach a port."""
        with self.lock:
            return any(port in each for each in self.admitted_ports(instance, peer))

    def on_call(self, hook, *, after=False):
        """Call `hook(call)` before each authorized call, or between its effect and its reply.

        It may block, or raise `Refusal`. Returns a function that removes it.
        """
        hooks = self._after if after else self._before
        hooks.append(hook)
        return lambda: hooks.remove(hook)

    def fail(
        self, operation, status, code="", message="", *, times=1, where=None, after=False, **more
    ):
        """Refuse an operation ("*" is any), `times` times or with None for ever.

        `where` is a region, a zone, an instance type or a function of the call. With `after`, the
        call takes effect first. A status of None cuts the connection. `headers=` go with the
        reply. Returns a function that ends it.
        """
        left = [float("inf") if times is None else times]

        def refuse(call):
            places = (None, call.region, call.zone, call.instance_type)
            if operation in ("*", call.operation) and (
                where(call) if callable(where) else where in places
            ):
                with self.lock:
                    left[0] -= 1
                    if left[0] >= 0:
                        raise Refusal(status, code, message or code, **more)

        return self.on_call(refuse, after=after)

    def no_capacity(self, *places):
        """Refuse to launch or start in regions or zones. Returns a function that ends it."""
        self.full.update(places)
        return lambda: self.full.difference_update(places)

    def quota(self, region, instance_count):
        self.quotas[region] = instance_count

    def hide_new_instances(self, seconds):
        """Those launched from now on are in no list, and not found, for so long. 0 shows all."""
        self.hide_seconds = seconds
        for each in [] if seconds else self.instances(live=False):
            each.hidden_until = 0

    def answer_lists_with(self, body, operation=None):
        """Answer 200 with text, bytes or JSON. None ends it."""
        self._bodies[operation or self.list_operation] = body
        if body is None:
            del self._bodies[operation or self.list_operation]

    def fill_pages(self, size):
        """Give listings this many to a page, with no empty page among them."""
        self.page_size = size

    def lag(self, seconds):
        """Let each later change of state take so long."""
        self.changes.lag_seconds = seconds

    @contextlib.contextmanager
    def held(self):
        """Meanwhile, whatever is starting, stopping and so on stays so."""
        self.changes.held = True
        try:
            yield
        finally:
            with self.lock:
                self.changes.held = False
                self.lock.notify_all()

    def preempt(self, instance_id):
        assert self.find(instance_id).spot
        self.set_state(instance_id, "TERMINATED")

    def set_state(self, instance_id, state):
        """Change it at once, as someone at the console might."""
        self.changes.settle(self.find(instance_id), state)
