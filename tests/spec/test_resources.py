import copy
import pickle
from importlib import metadata

import pytest

from sky_jupyter.errors import InvalidTask
from sky_jupyter.spec import Amount, Autostop, JobRecovery, Resources, Task


def read(section):
    return Task.from_yaml_str(f"resources: {section}")


@pytest.mark.parametrize(
    ("entry", "attribute", "value"),
    [
        ("cpus: 4+", "cpus", Amount(4, at_least=True)),
        ("cpus: 0.5", "cpus", Amount(0.5)),
        ("memory: 512MB", "memory", Amount(0.5)),
        ("memory: 1Ti+", "memory", Amount(1024, at_least=True)),
        ("memory: 4x", "memory", Amount(4, per_cpu=True)),
        ("disk_size: 1TB", "disk_size", 1024),
        ("disk_tier: BEST", "disk_tier", "best"),
        ("local_disk: ssd", "local_disk", "ssd:100+"),
        ("local_disk: 500", "local_disk", "nvme:500"),
        ("ports: [9000, '8002,8000-8001']", "ports", ("8000-8002", "9000")),
        ("labels: {version: 1.10}", "labels", {"version": "1.10"}),
        ("autostop: 1h", "autostop", Autostop(idle_minutes=60)),
        ("autostop: false", "autostop", Autostop(enabled=False)),
        ("autostop: {down: true, wait_for: none}", "autostop", Autostop(True, 0, True, "none")),
        ("spot_recovery: failover", "job_recovery", JobRecovery("FAILOVER")),
        ("job_recovery: {recover_on_exit_codes: 3}", "job_recovery", JobRecovery(None, 0, (3,))),
        ("accelerators: tpu-v6e-8", "cloud", "gcp"),
        ("accelerators: tpu-v5-lite-podslice", "cloud", "kubernetes"),
        ("cloud: K8s", "cloud", "kubernetes"),
        ("cpus: 1", "use_spot", None),
        ("cpus: 1", "disk_size", None),
    ],
)
def test_a_spelling_is_read(entry, attribute, value):
    assert getattr(read(f"{{{entry}}}").resources[0], attribute) == value


@pytest.mark.parametrize(
    ("infra", "location"),
    [
        ("AWS", ("aws", None, None)),
        ("*/us-east-1", (None, "us-east-1", None)),
        ("aws/*/us-east-1a", ("aws", None, "us-east-1a")),
        ("k8s/arn:aws:eks:x/my/cluster", ("kubernetes", "arn:aws:eks:x/my/cluster", None)),
        ("ssh/Lab", ("ssh", "Lab", None)),
    ],
)
def test_infra_is_split(infra, location):
    resources = Resources(infra=infra)
    assert (resources.cloud, resources.region, resources.zone) == location


@pytest.mark.parametrize(
    ("written", "options", "ordered"),
    [
        ("A100", ["A100:1"], False),
        ("T4:0.5", ["T4:0.5"], False),
        ("{A100: 4}", ["A100:4"], False),
        ("{A100:4, T4:1}", ["A100:4", "T4:1"], False),
        ("{A100: 4, T4}", ["A100:4", "T4:1"], False),
        ("[A100:4, T4]", ["A100:4", "T4:1"], True),
        ("40GB+:4", ["40GB+:4"], False),
        ("NVIDIA:80GB:8", ["nvidia:80GB:8"], False),
    ],
)
def test_accelerator_forms(written, options, ordered):
    task = read(f"\n  gpus: {written}")
    assert [str(candidate.accelerators) for candidate in task.resources] == options
    assert task.resources_ordered is ordered


@pytest.mark.parametrize(
    ("wanted", "device", "matches"),
    [
        ("a10", ("A10", None), True),
        ("A10", ("A100", 40), False),
        ("24GB", ("A10", 22.5), True),
        ("24GB", ("A100", 40), False),
        ("24GB+", ("A100", 40), True),
        ("24GB+", ("T4", 15), False),
        ("24GB+", ("T4", None), False),
        ("amd:24GB+", ("A100", 40), False),
    ],
)
def test_an_accelerator_matches_devices(wanted, device, matches):
    assert Resources(accelerators=wanted).accelerators.matches(*device) is matches


def test_alternatives_inherit_and_override_and_labels_merge():
    task = read(
        "{infra: aws/us-east-1, cpus: 2, labels: {a: x}, ordered: [{labels: {b: y}}, {infra: gcp}]}"
    )
    assert task.resources == (
        Resources(infra="aws/us-east-1", cpus=2, labels={"a": "x", "b": "y"}),
        Resources(infra="gcp", cpus=2, labels={"a": "x"}),
    )


def test_resources_are_immutable_values():
    resources = Resources(infra="local", cpus="4+", accelerators="A10", labels={"a": "b"})

    assert str(resources) == "local, 4+ CPUs, A10:1"
    assert len({resources, copy.deepcopy(resources), pickle.loads(pickle.dumps(resources))}) == 1
    with pytest.raises(AttributeError):
        resources.cpus = None
    with pytest.raises(TypeError):
        resources.labels["a"] = "c"


def test_copy_changes_and_unsets_keys():
    resources = Resources(infra="aws/us-east-1", cpus=2, gpus="T4")

    assert resources.copy(infra="gcp", cpus=None) == Resources(cloud="gcp", accelerators="T4")
    assert resources.copy(region="x", gpus="L4") == Resources(infra="aws/x", cpus=2, gpus="L4")
    with pytest.raises(InvalidTask, match="Did you mean 'cpus'"):
        resources.copy(cpu=3)


def test_a_registered_provider_is_a_cloud_and_is_looked_up_only_on_a_miss(monkeypatch):
    lookups = []

    def entry_points(group):
        lookups.append(group)
        return [metadata.EntryPoint("acme", "acme:Provider", group)]

    monkeypatch.setattr(metadata, "entry_points", entry_points)
    assert Resources(infra="aws").cloud == "aws"
    assert lookups == []
    assert Resources(infra="Acme/north").cloud == "acme"
    assert lookups == ["sky_jupyter.providers"]
