"""DigitalOcean's API, after its OpenAPI description. That does not give the words of a 422."""

import re
import uuid

from tests.support.clouds import rest
from tests.support.clouds.calls import Refusal

REGIONS = ("nyc1", "tor1")
SIZES = {
    "s-2vcpu-4gb": (2, 4, 80, (), 0.04),
    "s-4vcpu-16gb": (4, 16, 200, (), 0.11),
    "gpu-h100x1-80gb": (20, 240, 720, ("NVIDIA H100 80GB HBM3",), 3.1),
}
_IMAGES = ("ubuntu-24-04-x64", "gpu-h100x1-base", 1234)
# An action that is under way does not show in it.
_STATUS = {"PENDING": "new", "STOPPED": "off", "STARTING": "off"}
_RESTRICTED = "This size is currently restricted, please open a ticket to increase your tier."
_CREATE_KEYS = {"name", "region", "size", "image", "ssh_keys", "tags", "user_data", "vpc_uuid"}


def _require(holds, message):
    if not holds:
        raise Refusal(422, "unprocessable_entity", message)


def _missing():
    return Refusal(404, "not_found", "The resource you requested could not be found.")


class DigitalOceanStandIn(rest.RestStandIn):
    name, list_operation = "do", "list_droplets"
    regions, types = REGIONS, SIZES
    prefix, key_variable = "/v2", "DIGITALOCEAN_ACCESS_TOKEN"
    unauthorized = ("unauthorized", "Unable to authenticate you.")
    routes = (
        ("GET /account", "get_account"),
        ("GET /account/keys", "list_keys"),
        ("POST /account/keys", "add_key"),
        ("GET /sizes", "list_sizes"),
        ("POST /tags", "create_tag"),
        ("GET /droplets", "list_droplets"),
        ("POST /droplets", "create_droplet"),
        ("GET /droplets/{id}", "get_droplet"),
        ("DELETE /droplets/{id}", "delete_droplet"),
        ("POST /droplets/{id}/actions", "act"),
        ("GET /firewalls", "list_firewalls"),
        ("POST /firewalls", "create_firewall"),
        ("POST /firewalls/{id}/rules", "add_rules"),
        ("DELETE /firewalls/{id}", "delete_firewall"),
    )

    def prepare(self):
        super().prepare()
        self.tags, self.ignores_shutdown = set(), False
        # Those that a new account may not have.
        self.restricted_sizes = set()

    def place_of(self, body):
        return body.get("region"), body.get("size")

    def refuse(self, refusal, request):
        return refusal.status, refusal.headers, {"id": refusal.code, "message": refusal.message}

    def admitted_ports(self, instance, peer):
        def admits(sources):
            is_member = peer and set(sources.get("tags", ())) & set(peer.wire["tags"])
            return is_member or "0.0.0.0/0" in sources.get("addresses", ())

        walls = [it for it in self.firewalls.values() if {*it["tags"]} & {*instance.wire["tags"]}]
        rules = (it for wall in walls for it in wall["inbound_rules"] if it["protocol"] == "tcp")
        spans = [it["ports"] for it in rules if admits(it["sources"])] if walls else ["0"]
        ends = (("1-65534" if span == "0" else span).split("-") for span in spans)
        return [range(int(each[0]), int(each[-1]) + 1) for each in ends]

    def on_halt(self, instance):
        self.changes.settle(instance, "STOPPED")

    def get_account(self, call):
        team = {"uuid": "theirs" if self.is_stranger(call) else "ours", "name": "Lab"}
        user = {"uuid": "u1", "email": "ada@example.com", "status": "active", "droplet_limit": 25}
        return 200, {}, {"account": user | {"team": team}}

    def list_keys(self, call):
        return self._page(call, "ssh_keys", self.ssh_keys)

    def add_key(self, call):
        self.ssh_keys.append(call.body | {"id": len(self.ssh_keys) + 1})
        return 201, {}, {"ssh_key": self.ssh_keys[-1]}

    def list_sizes(self, call):
        return self._page(call, "sizes", [{"slug": k, "disk": v[2]} for k, v in SIZES.items()])

    def create_tag(self, call):
        self._add_tags([call.body["name"]])
        return 201, {}, {"tag": call.body}

    def list_droplets(self, call):
        with_gpus = call.query.get("type") == "gpus"
        found = [it for it in self.visible(call) if bool(it.guest.gpus) == with_gpus]
        return self._page(call, "droplets", list(map(self._describe, found)))

    def create_droplet(self, call):
        body, region, size = call.body, call.region, call.instance_type
        _require(body.keys() <= _CREATE_KEYS, "Unknown attribute.")
        is_name = re.fullmatch(r"[a-zA-Z0-9]?[a-z0-9A-Z.-]*[a-z0-9A-Z]", body["name"])
        _require(is_name, "Only valid hostname characters are allowed.")
        _require(len(body["user_data"]) <= rest.MOST_USER_DATA, "User data is too large.")
        _require(body["image"] in _IMAGES, "You specified an invalid image for Droplet creation.")
        _require(size not in self.restricted_sizes, _RESTRICTED)
        _require(not self.is_full(region, size), "Size is not available in this region.")
        _require(not self.is_at_quota(region), "Creating this will exceed your droplet limit.")
        keys = [each["public_key"] for each in self.ssh_keys if each["id"] in body["ssh_keys"]]
        _require(len(keys) == len(body["ssh_keys"]), "Invalid key identifiers.")
        self._add_tags(body["tags"])
        number = str(1000 + len(self.instances(live=False)))
        tags = dict(each.partition(":")[::2] for each in body["tags"])
        made = self.make(call, number, keys, tags, {"tags": body["tags"]})
        return 202, {}, {"droplet": self._describe(made)}

    def get_droplet(self, call):
        return 200, {}, {"droplet": self._describe(self._find(call))}

    def delete_droplet(self, call):
        self.changes.move(self._find(call), "TERMINATING", "TERMINATED")
        return 204, {}, b""

    def act(self, call):
        droplet, action = self._find(call), call.body["type"]
        _require(droplet.state in ("RUNNING", "STOPPED"), "Droplet already has a pending event.")
        if action == "power_on":
            _require(droplet.state == "STOPPED", "Droplet is already powered on.")
            self.changes.move(droplet, "STARTING", "RUNNING")
        elif action == "power_off" or not self.ignores_shutdown:
            _require(droplet.state == "RUNNING", "Droplet is already powered off.")
            self.changes.move(droplet, "STOPPING", "STOPPED")
        return 201, {}, {"action": {"id": 1, "status": "in-progress", "type": action}}

    def list_firewalls(self, call):
        return self._page(call, "firewalls", list(self.firewalls.values()))

    def create_firewall(self, call):
        _require(re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9.-]+", call.body["name"]), "Invalid name.")
        _require(self.tags.issuperset(call.body["tags"]), "The tag does not exist.")
        made = call.body | {"id": str(uuid.uuid4()), "status": "succeeded"}
        self.firewalls[made["id"]] = made
        return 202, {}, {"firewall": made}

    def add_rules(self, call):
        if call.id not in self.firewalls:
            raise _missing()
        self.firewalls[call.id]["inbound_rules"] += call.body["inbound_rules"]
        return 204, {}, b""

    def delete_firewall(self, call):
        if self.firewalls.pop(call.id, None) is None:
            raise _missing()
        return 204, {}, b""

    def _add_tags(self, names):
        _require(all(re.fullmatch(r"[a-zA-Z0-9_:-]{1,255}", it) for it in names), "Invalid tag.")
        self.tags.update(names)

    def _page(self, call, key, found):
        number = int(call.query.get("page", 1))
        size = min(int(call.query.get("per_page", 20)), self.page_size)
        links = {}
        if len(found) > number * size:
            links = {"pages": {"next": f"{self.endpoint}/{key}?page={number + 1}&per_page={size}"}}
        here = found[(number - 1) * size : number * size]
        return 200, {}, {key: here, "links": links, "meta": {"total": len(found)}}

    def _find(self, call):
        if not (found := [each for each in self.visible(call) if each.id == call.id]):
            raise _missing()
        return found[0]

    def _describe(self, droplet):
        addresses = {"private": droplet.private_ip, "public": droplet.public_ip}
        v4 = [{"ip_address": address, "type": kind} for kind, address in addresses.items()]
        return {
            "id": int(droplet.id),
            "name": droplet.name,
            "status": _STATUS.get(droplet.state, "active"),
            "created_at": "2026-01-02T03:04:05Z",
            "region": {"slug": droplet.region},
            "size_slug": droplet.instance_type,
            "networks": {"v4": [] if droplet.state == "PENDING" else v4},
            "tags": droplet.wire["tags"],
        }
