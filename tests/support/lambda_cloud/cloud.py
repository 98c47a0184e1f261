"""Lambda's API, after its OpenAPI description (1.8.3). It has no rate limit."""

import re
import uuid

from tests.support.clouds import rest
from tests.support.clouds.calls import Refusal

REGIONS = ("us-east-1", "us-west-1", "us-south-1")
TYPES = {
    "cpu_32x_general": (32, 128, 100, (), 0.3),
    "gpu_1x_a10": (30, 200, 1400, ("NVIDIA A10",), 0.7),
}
_STATUS = {"PENDING": "booting", "RUNNING": "active"}
_LAUNCH_KEYS = {"region_name", "instance_type_name", "ssh_key_names", "name", "hostname", "image"}
_LAUNCH_KEYS |= {"user_data", "tags", "firewall_rulesets", "file_system_names"}


def _require(holds, message):
    if not holds:
        raise Refusal(400, "global/invalid-parameters", message)


def _missing(thing):
    return Refusal(404, "global/object-does-not-exist", f"Specified {thing} does not exist.")


def _data(data):
    return 200, {}, {"data": data}


class LambdaStandIn(rest.RestStandIn):
    name, list_operation = "lambda", "list_instances"
    regions, types = REGIONS, TYPES
    prefix, key_variable = "/api/v1", "LAMBDA_API_KEY"
    unauthorized = ("global/invalid-api-key", "API key was invalid, expired, or deleted.")
    routes = (
        ("GET /instance-types", "list_types"),
        ("GET /instances", "list_instances"),
        ("GET /instances/{id}", "get_instance"),
        ("POST /instance-operations/launch", "launch"),
        ("POST /instance-operations/terminate", "terminate"),
        ("GET /ssh-keys", "list_keys"),
        ("POST /ssh-keys", "add_key"),
        ("GET /firewall-rulesets", "list_rulesets"),
        ("POST /firewall-rulesets", "create_ruleset"),
        ("PATCH /firewall-rulesets/{id}", "update_ruleset"),
        ("DELETE /firewall-rulesets/{id}", "delete_ruleset"),
    )

    def place_of(self, body):
        return body.get("region_name") or body.get("region"), body.get("instance_type_name")

    def refuse(self, refusal, request):
        error = {"code": refusal.code, "message": refusal.message}
        return refusal.status, refusal.headers, {"error": error}

    def admitted_ports(self, instance, peer):
        if peer or instance.region == "us-south-1":
            return [range(1, 65535)]
        rules = (rule for each in instance.wire["sets"] for rule in self.firewalls[each]["rules"])
        spans = [it["port_range"] for it in rules if it["source_network"] == "0.0.0.0/0"]
        return [range(low, high + 1) for low, high in [(self.ssh_port, self.ssh_port), *spans]]

    def list_types(self, call):
        def describe(name):
            regions = [{"name": each} for each in REGIONS if not self.is_full(each, name)]
            kind = {"name": name, "specs": {"storage_gib": TYPES[name][2]}}
            return {"instance_type": kind, "regions_with_capacity_available": regions}

        return _data({name: describe(name) for name in TYPES})

    def list_instances(self, call):
        return _data(list(map(self._describe, self.visible(call))))

    def get_instance(self, call):
        return _data(self._describe(self._find(call.id)))

    def launch(self, call):
        body, region, kind = call.body, call.region, call.instance_type
        _require(body.keys() <= _LAUNCH_KEYS and len(body.get("name", "")) <= 64, "Invalid data.")
        _require(len(body["ssh_key_names"]) == 1, "Exactly one SSH key must be specified.")
        for tag in body.get("tags", ()):
            is_sound = re.fullmatch(r"[a-z][a-z0-9:-]{1,54}", tag["key"])
            _require(is_sound and len(tag["value"]) <= 128, "Invalid tag.")
        keys = [it["public_key"] for it in self.ssh_keys if it["name"] in body["ssh_key_names"]]
        sets = [each["id"] for each in body.get("firewall_rulesets", ())]
        here = {key for key, it in self.firewalls.items() if it["region"]["name"] == region}
        if not (keys and region in REGIONS and kind in TYPES and here.issuperset(sets)):
            raise _missing("resource")
        if self.is_full(region, kind):
            code = "instance-operations/launch/insufficient-capacity"
            raise Refusal(400, code, "Not enough capacity to fulfill launch request.")
        if self.is_at_quota(region):
            raise Refusal(400, "global/quota-exceeded", "Quota exceeded.")
        tags = {each["key"]: each["value"] for each in body.get("tags", ())}
        made = self.make(call, uuid.uuid4().hex, keys, tags, {"sets": sets})
        return _data({"instance_ids": [made.id]})

    def terminate(self, call):
        doomed = list(map(self._find, call.body["instance_ids"]))
        for each in doomed:
            if each.state not in ("TERMINATING", "TERMINATED"):
                self.changes.move(each, "TERMINATING", "TERMINATED")
        return _data({"terminated_instances": list(map(self._describe, doomed))})

    def list_keys(self, call):
        return _data([] if self.is_stranger(call) else self.ssh_keys)

    def add_key(self, call):
        names = [each["name"] for each in self.ssh_keys]
        _require(call.body["name"] not in names and len(call.body["name"]) <= 64, "Invalid name.")
        self.ssh_keys.append(call.body | {"id": uuid.uuid4().hex})
        return _data(self.ssh_keys[-1])

    def list_rulesets(self, call):
        return _data([] if self.is_stranger(call) else list(self.firewalls.values()))

    def create_ruleset(self, call):
        _require(len(call.body["name"]) <= 64 and call.region in REGIONS[:2], "Invalid data.")
        made = call.body | {"id": uuid.uuid4().hex, "region": {"name": call.region}}
        self.firewalls[made["id"]] = made | {"rules": self._rules(call)}
        return _data(made)

    def update_ruleset(self, call):
        self._ruleset(call)["rules"] = self._rules(call)
        return _data(self._ruleset(call))

    def delete_ruleset(self, call):
        self._ruleset(call)
        if any(call.id in each.wire["sets"] for each in self.instances()):
            code = "firewall-rulesets/firewall-ruleset-in-use"
            raise Refusal(400, code, "Firewall ruleset is in use by one or more instances.")
        del self.firewalls[call.id]
        return _data({})

    def _rules(self, call):
        for rule in call.body["rules"]:
            _require(("port_range" in rule) == (rule["protocol"] != "icmp"), "Invalid port_range.")
            _require(len(rule["description"]) <= 128, "Invalid description.")
        return call.body["rules"]

    def _ruleset(self, call):
        if call.id not in self.firewalls:
            raise _missing("ruleset")
        return self.firewalls[call.id]

    def _find(self, instance_id):
        if (found := self.find(instance_id)) is None or found.hidden:
            raise _missing("instance")
        return found

    def _describe(self, instance):
        addresses = {"ip": instance.public_ip, "private_ip": instance.private_ip}
        return {
            "id": instance.id,
            "name": instance.name,
            "status": _STATUS.get(instance.state, instance.state.lower()),
            "region": {"name": instance.region},
            "instance_type": {"name": instance.instance_type},
            "tags": [{"key": key, "value": value} for key, value in instance.tags.items()],
            **({} if instance.state == "PENDING" else addresses),
        }
