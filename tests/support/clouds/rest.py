"""A stand-in for a JSON API behind one bearer token."""

import functools
import json
import re

from tests.support.clouds.calls import Call, Refusal
from tests.support.clouds.instances import Guest, Instance
from tests.support.clouds.standin import StandIn

MOST_USER_DATA = 64 * 1024


class RestStandIn(StandIn):
    # "METHOD /path", where {id} is any one part, and the name of the method that answers it.
    routes = ()
    prefix = key_variable = unauthorized = None
    regions = ()
    # By name: CPUs, GB, disk, GPUs as nvidia-smi names them, and dollars.
    types = None

    def prepare(self):
        # Another account's token is accepted too, and sees none of this one's things.
        self.token, self.strangers_token = "dummy-key", "dummy-key-of-another"
        self.tokens = {self.token}
        self.environment[self.key_variable] = self.token
        self.endpoint += self.prefix
        self.ssh_keys, self.firewalls = [], {}

    def answer(self, request):
        for route, operation in self.routes:
            pattern = route.replace(" ", f" {self.prefix}").replace("{id}", "([^/]+)")
            if found := re.fullmatch(pattern, f"{request.method} {request.path}"):
                body = json.loads(request.content) if request.content else {}
                call = Call(operation, id=next(iter(found.groups()), None), query=request.query)
                call.body, (call.region, call.instance_type) = body, self.place_of(body)
                call.principal = request.headers.get("authorization", "").removeprefix("Bearer ")
                admit = functools.partial(self._admit, call)
                return self.carry_out(call, getattr(self, operation), admit)
        raise Refusal(404, "not_found", "There is no such path.")

    def catalog_text(self):
        head = "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region"
        return f"{head},GpuInfo,SpotPrice\n" + "".join(
            f"{name},{_accelerator_cells(gpus)},{cpus},{gb},{usd},{region},,\n"
            for name, (cpus, gb, _, gpus, usd) in self.types.items()
            for region in self.regions
        )

    def make(self, call, instance_id, keys, tags, wire):
        """Add the instance that a launch asks for."""
        region, kind = call.region, call.instance_type
        *_, gpus, usd = self.types[kind]
        made = Instance(instance_id, call.body.get("name"), region, None, kind, network=region)
        made.tags, made.wire, made.hourly_usd = tags, wire, usd
        made.guest = Guest(call.body.get("user_data", "").encode(), keys=tuple(keys), gpus=gpus)
        return self.add(made)

    def is_stranger(self, call):
        return call.principal == self.strangers_token

    def visible(self, call):
        return [] if self.is_stranger(call) else [it for it in self.instances() if not it.hidden]

    def leftovers(self):
        return [*self.instances(), *self.firewalls.values()]

    def _admit(self, call):
        if call.principal not in self.tokens and not self.is_stranger(call):
            raise Refusal(401, *self.unauthorized)


def _accelerator_cells(gpus):
    return f"{gpus[0].split()[1]},{len(gpus)}" if gpus else ","
