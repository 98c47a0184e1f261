"""Services and Ingresses on a real API server. The tests write a controller's status."""

import asyncio

import pytest

from sky_jupyter.providers import Endpoint, ErrorKind, ProviderError
from sky_jupyter.providers.kubernetes import naming, ports
from tests.support.kube_front import open_api, unscheduled_pod
from tests.support.kube_rights import grant

pytestmark = pytest.mark.anyio
TAGS = {"cluster": "one"}
HEAD = naming.selector(TAGS) | {naming.RANK_LABEL: "0"}


@pytest.fixture
async def api(kube_space, tmp_path):
    async with open_api(tmp_path, kube_space) as api:
        yield api


@pytest.fixture
def head(kube_space):
    pod = unscheduled_pod("head", **HEAD)
    return kube_space.admin.create(kube_space.path("pods"), pod)


def publish(space, kind, **address):
    if space.kube.is_real:
        pytest.skip("a real cluster's own controller writes the status")
    status = {"status": {"loadBalancer": {"ingress": [address]}}}
    space.admin.patch(space.path(kind, "head/status"), status)


@pytest.mark.parametrize("mode", [None, "podip"])
async def test_nothing_is_exposed_or_asked_unless_the_config_says_so(mode):
    pod = {"status": {"podIP": "fd00::7"}}
    await ports.require_rights(None, "space", mode)
    await ports.open_ports(None, pod, [80], mode)
    assert await ports.endpoints(None, pod, [80], mode) == {80: Endpoint("[fd00::7]:80", True)}
    assert (await ports.endpoints(None, {}, [80], mode))[80].address is None


async def test_one_service_takes_every_port_and_says_when_it_is_pending(kube_space, api, head):
    with pytest.raises(ProviderError, match="create, get, list, patch, delete on services") as no:
        await ports.require_rights(api, kube_space.namespace, "loadbalancer")
    assert no.value.kind is ErrorKind.AUTH
    assert "unset" in no.value.fix
    await ports.close_ports(api, kube_space.namespace, naming.selector(TAGS))

    grant(kube_space, "services")
    await ports.require_rights(api, kube_space.namespace, "loadbalancer")
    custom = {"labels": {"team": "a", naming.CLUSTER_LABEL: "x"}, "annotations": {"a.b/c": "d"}}
    await ports.open_ports(api, head, [80], "loadbalancer", custom)
    (first,) = kube_space.admin.get(kube_space.path("services", "head"))["spec"]["ports"]
    await asyncio.gather(*(ports.open_ports(api, head, [80, n], "loadbalancer") for n in (1, 2, 3)))
    (service,) = kube_space.admin.list(kube_space.path("services"))
    assert sorted(each["port"] for each in service["spec"]["ports"]) == [1, 2, 3, 80]
    assert first in service["spec"]["ports"]
    assert service["spec"]["selector"] == HEAD
    assert service["metadata"]["labels"] == {"team": "a", **naming.selector(TAGS)}
    assert service["metadata"]["annotations"]["a.b/c"] == "d"
    assert service["metadata"]["ownerReferences"][0]["uid"] == head["metadata"]["uid"]

    found = await ports.endpoints(api, head, [80, 81], "loadbalancer")
    assert [each.address for each in found.values()] == [None, None]
    assert "no address yet" in found[80].note
    publish(kube_space, "services", hostname="lb.example.com")
    found = await ports.endpoints(api, head, [80], "loadbalancer")
    assert found == {80: Endpoint("lb.example.com:80")}

    await ports.close_ports(api, kube_space.namespace, naming.selector({"cluster": "other"}))
    assert kube_space.objects() == ["pods/head", "services/head"]
    await ports.close_ports(api, kube_space.namespace, naming.selector(TAGS))
    assert kube_space.objects() == ["pods/head"]


@pytest.mark.parametrize(
    ("annotations", "url"),
    [
        ({}, "http://192.0.2.1/sky/{}/head/81"),
        ({ports.DOMAIN_ANNOTATION: "apps.example.com"}, "http://head-81.apps.example.com"),
    ],
)
async def test_an_ingress_routes_each_port_by_path_or_host(kube_space, api, head, annotations, url):
    grant(kube_space, "services")
    with pytest.raises(ProviderError, match=r"': create, [^;]* on ingresses"):
        await ports.require_rights(api, kube_space.namespace, "ingress")
    grant(kube_space, "ingresses")
    for port in (80, 81):
        await ports.open_ports(api, head, [port], "ingress", {"annotations": annotations})
    assert kube_space.admin.get(kube_space.path("services", "head"))["spec"]["type"] == "ClusterIP"
    assert "IngressClass" in (await ports.endpoints(api, head, [81], "ingress"))[81].note
    publish(kube_space, "ingresses", ip="192.0.2.1")
    found = await ports.endpoints(api, head, [80, 81], "ingress")
    assert found[81].address == url.format(kube_space.namespace)
    assert found[80].address not in (None, found[81].address)
    await ports.close_ports(api, kube_space.namespace, naming.selector(TAGS))
    assert kube_space.objects() == ["pods/head"]
