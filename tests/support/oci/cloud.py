"""A stand-in OCI on loopback, for the real SDK. It is no proof of what the real one does.

    def test_a_full_domain(oci_api, own_home):      # or `oci_cloud`, whose instances boot
        oci_api.install(own_home)                   # config.yaml and the catalog
        oci_api.no_capacity("US-ASHBURN-AD-1")
        ...                                         # with `oci_api.environment` set
        assert [each.domain for each in oci_api.instances()] == ["US-ASHBURN-AD-2"]

See `world` for the regions, shapes and images, `compute.Instance` for what `instances` returns,
and tests/support/clouds for what it shares with the other stand-ins.
"""

import uuid

from tests.support.clouds.standin import StandIn
from tests.support.oci import auth, world
from tests.support.oci.api import Api
from tests.support.oci.store import Store


class OciStandIn(StandIn):
    name, list_operation = "oci", "list_instances"
    tenancy, user, compartment = world.TENANCY, world.USER, world.COMPARTMENT
    # In another tenancy. Only the SESSION profile reaches it.
    foreign_compartment = world.FOREIGN_COMPARTMENT
    regions = tuple(world.REGIONS)

    def prepare(self):
        self.config_file = self.home / ".oci" / "config"
        # In `config_file`, SESSION inherits DEFAULT's user. This one has SESSION alone.
        self.session_config_file = self.home / ".oci" / "session_config"
        self.key_file = self.home / ".oci" / "api_key.pem"
        self.token_file = self.home / ".oci" / "token"
        self.environment["OCI_CONFIG_FILE"] = str(self.config_file)
        self.endpoint = self.url + "/{service}/{region}"
        # Good inside any instance, where it is also $OCI_METADATA_BASE_URL.
        self.metadata_url = f"{self.url}/opc/v2"
        self._store, self.api = self.changes, Api(self)
        self._write_profiles()

    def new_changes(self):
        return Store()

    def answer(self, request):
        return self.api.answer(request)

    def refuse(self, refusal, request):
        status, headers, body = super().refuse(refusal, request)
        return status, headers | {"opc-request-id": uuid.uuid4().hex}, body

    def catalog_text(self):
        return world.catalog_text()

    def admitted_ports(self, instance, peer):
        return self.api.network.admitted_ports(instance.vnic, peer and peer.vnic)

    def leftovers(self):
        kinds = ("instance", "networksecuritygroup", "bootvolume")
        return [each for each in self.resources() if each.kind in kinds]

    def fill_pages(self, size):
        super().fill_pages(size)
        self.api.empty_page_every = None

    def metadata_url_of(self, instance_id):
        """Return where the test's own processes find an instance's metadata service."""
        return f"{self.url}/metadata/{instance_id}/opc/v2"

    def instances(self, live=True):
        """Oldest first, hidden ones too. With `live=False`, also those that were terminated."""
        return [each for each in self.resources(live=live) if each.kind == "instance"]

    def resources(self, kind=None, *, live=True):
        """Return what was asked for: instance, vcn, subnet, networksecuritygroup and so on."""
        with self._store.lock:
            found = [each for each in self._store.by_id.values() if each.live or not live]
        return [each for each in found if (each.kind == kind if kind else not each.implicit)]

    def no_capacity(self, *places):
        """Refuse to launch or start in domains or regions. Returns a function that ends it."""
        places = {place.rpartition(":")[2] for place in places}
        known = {domain for region in world.REGIONS.values() for domain in region.domains}
        assert places <= known | set(world.REGIONS), places
        return super().no_capacity(*places)

    def not_preemptible(self, shape):
        """Refuse what the catalog has a spot price for."""
        self.api.compute.not_preemptible.add(shape)

    def unsubscribe(self, region):
        self.api.identity.subscribed.remove(region)

    def hide_new_instances(self, seconds):
        self.hide_seconds = seconds
        for each in [] if seconds else list(self._store.by_id.values()):
            each.hidden_until = 0

    def lose_next_launches(self, count=1):
        """They are accepted, and end TERMINATED unused. That they can is our assumption."""
        self.api.compute.stillborn = count

    def set_state(self, resource_id, state):
        self._store.settle(self._store.by_id[resource_id], state)

    def grant_instances(self, *verbs):
        """Set the policy for instance principals: any of "stop", "terminate" and "manage" (all)."""
        assert set(verbs) <= {"stop", "terminate", "manage"}, verbs
        self.api.granted = set(verbs)

    def renew_session(self, seconds=3600):
        _write_private(self.token_file, self.api.authority.new_session(seconds))

    def expire_session(self):
        self.renew_session(-60)

    def _write_profiles(self):
        self.config_file.parent.mkdir(parents=True)
        key, session_key = auth.private_key("api"), auth.private_key("session")
        session_key_file = self.key_file.with_name("session_key.pem")
        _write_private(self.key_file, auth.pem(key) + "OCI_API_KEY\n")
        _write_private(session_key_file, auth.pem(session_key))
        self.renew_session()
        both = f"tenancy={self.tenancy}\nregion={world.HOME_REGION}\n"
        default = f"user={self.user}\nfingerprint={auth.fingerprint(key)}\nkey_file={self.key_file}"
        session = (
            f"[SESSION]\n{both}fingerprint={auth.fingerprint(session_key)}\n"
            f"key_file={session_key_file}\nsecurity_token_file={self.token_file}\n"
        )
        _write_private(self.config_file, f"[DEFAULT]\n{both}{default}\n\n{session}")
        _write_private(self.session_config_file, session)


def _write_private(path, text):
    path.touch(0o600)
    path.write_text(text)
