"""From an HTTP request to a reply: signatures, retry tokens and pages."""

import itertools
import json
import re
import uuid

from tests.support.clouds import calls
from tests.support.oci import auth
from tests.support.oci.compute import Compute
from tests.support.oci.identity import Identity, metadata
from tests.support.oci.network import Network
from tests.support.oci.store import Refusal, invalid, not_found

_METADATA = re.compile(r"(?:/metadata/([^/]+))?/opc/v2(/.*)")
_API = re.compile(r"/(\w+)/([\w-]+)/(?:20160918|v1)(/\w+)(?:/([^/]+))?(.*)")
_GRANTS = {"instance_action": "stop", "terminate_instance": "terminate"}


class Call(calls.Call):
    domain = property(lambda self: self.zone)


class Api:
    def __init__(self, cloud):
        self._cloud, self.store = cloud, cloud.changes
        self.authority, self.identity = auth.Authority(), Identity()
        self.network = Network(self.store)
        self.compute = Compute(cloud, self.store, self.network)
        self.granted = set()
        self.empty_page_every = 3
        self._tokens, self._lists = {}, itertools.count(1)
        self._routes = {
            "iaas": self.compute.routes() | self.network.routes(),
            "identity": self.identity.routes(),
            "auth": {"POST /x509": self.authority.federate},
        }

    def answer(self, request):
        if found := _METADATA.fullmatch(request.path):
            with self.store.lock:
                instance = self.store.by_id.get(found[1] or request.asker)
                return 200, {}, metadata(instance, found[2], request.headers, self.authority)
        call, operation = self._route(request)
        status, headers, body = self._cloud.carry_out(
            call,
            lambda call: self._reply(call, self._once(call, operation)),
            lambda: self._authorize(call, request),
        )
        return status, headers | {"opc-request-id": uuid.uuid4().hex}, body

    def _route(self, request):
        method, parts = request.method, _API.fullmatch(request.path)
        service, region, collection, ocid, rest = parts.groups() if parts else [""] * 5
        route = f"{method} {collection}{'/*' if ocid else ''}{rest.rstrip('/')}"
        if not (operation := self._routes.get(service, {}).get(route)):
            raise Refusal(501, "MethodNotImplemented", f"The stand-in has no {route}")
        try:
            body = json.loads(request.content or "{}", object_hook=_without_nulls)
        except ValueError:
            raise Refusal(400, "CannotParseRequest", "The body is not JSON") from None
        token = request.headers.get("opc-retry-token")
        call = Call(operation.__name__, region, ocid, request.query, body, token)
        call.zone = body.get("availabilityDomain", "").partition(":")[2] or None
        call.instance_type = body.get("shape")
        return call, operation

    def _authorize(self, call, request):
        signed = request.method, request.target, request.headers, request.content
        call.principal = self.authority.verify(*signed)
        # Our assumption: this is what another region answers.
        if call.region not in self.identity.subscribed:
            raise auth.refused("the tenancy has no subscription to the region")
        if (call.principal.kind == "certificate") != (call.operation == "federate"):
            raise auth.refused("a certificate is good for a token, and for nothing else")
        if call.principal.kind == "instance" and "manage" not in self.granted:
            # Our assumption: a grant also lets an instance read, and covers its whole tenancy.
            reads = self.granted and call.operation in ("get_instance", "list_instances")
            if not reads and _GRANTS.get(call.operation) not in self.granted:
                raise not_found()

    def _once(self, call, operation):
        if not call.token or not re.match("launch_|create_|instance_action", call.operation):
            return operation(call)
        # Our assumption: the length, that a refusal does not use a token up, and these replies.
        if len(call.token) > 64:
            raise invalid("opc-retry-token is longer than 64 characters")
        key, request = (call.region, call.operation, call.token), (call.id, call.query, call.body)
        if key not in self._tokens:
            self._tokens[key] = json.dumps(request, sort_keys=True), operation(call)
        first, wire = self._tokens[key]
        if first != json.dumps(request, sort_keys=True):
            raise Refusal(409, "InvalidatedRetryToken", "The token was used for another request")
        if wire["lifecycleState"] == "TERMINATED":
            raise Refusal(409, "InvalidatedRetryToken", "What the token made has been deleted")
        return wire

    def _reply(self, call, result):
        if result is None:
            return 204, {}, b""
        # A tuple is a list that the SDK cannot page.
        if not isinstance(result, list):
            return 200, {}, calls.encode(result)
        # Our assumption: an empty page can come before a full one.
        every = self.empty_page_every
        if "page" not in call.query and every and next(self._lists) % every == 0:
            return 200, {"opc-next-page": "start"}, b"[]"
        # Shapes and images are many, and each page costs a test its time.
        are_many = call.operation in ("list_images", "list_shapes")
        most = self._cloud.page_size * (4 if are_many else 1)
        names = [item.get("id") or item.get("shape") or item["vnicId"] for item in result]
        page = call.query.get("page")
        start = names.index(page) if page in names else 0
        end = start + min(most, int(call.query.get("limit", most)))
        more = {"opc-next-page": names[end]} if end < len(result) else {}
        return 200, more, calls.encode(result[start:end])


def _without_nulls(fields):
    return {name: value for name, value in fields.items() if value is not None}
