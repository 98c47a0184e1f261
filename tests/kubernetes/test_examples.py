"""The examples, with only their infra changed, for a user who has one namespace."""

import json
import os
import re
import subprocess
import sys

import pytest

import sky_jupyter as sky
from tests.support.examples import Examples
from tests.support.homes import take_everything_down
from tests.support.services import Load, replica_task
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)

CLAIMS = {
    "apiGroups": [""],
    "resources": ["persistentvolumeclaims"],
    "verbs": ["create", "get", "list", "patch", "delete"],
}


def to_kubernetes(source):
    return re.sub(r"^%%sky (launch|serve up)", r"\g<0> --infra k8s", source)


@pytest.fixture
def examples(kube_space, own_home, tmp_path, monkeypatch):
    if not kube_space.kube.isolated:
        pytest.skip("The pods need volumes and addresses of their own.")
    monkeypatch.setenv("KUBECONFIG", str(kube_space.kubeconfig))
    yield Examples(tmp_path, monkeypatch)
    take_everything_down(own_home)
    eventually(lambda: kube_space.objects() == [])


@pytest.fixture
def run(examples, kube_space, own_home, tmp_path):
    """The stand-in's pods have no internet, so the site's config mounts what they install."""

    def run(name, workdir, *pins, shared=tmp_path / "shared"):
        assert sky.check("k8s")[0].status == "enabled"
        if not kube_space.kube.is_real:
            ask = ["/usr/bin/python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
            version = subprocess.check_output(ask, text=True).strip()
            examples.download_wheels(workdir, version, shared, *pins)
            (own_home / "config.yaml").write_text(json.dumps(site_config(shared)))
        _, text = examples.execute(name, to_kubernetes)
        assert sky.status() == []
        return text

    return run


def site_config(shared):
    variables = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/shared"}
    variables |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "/shared/models"}
    container = {
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [{"name": "shared", "mountPath": "/shared", "readOnly": True}],
    }
    volume = {"name": "shared", "hostPath": {"path": str(shared)}}
    return {
        "kubernetes": {"pod_config": {"spec": {"containers": [container], "volumes": [volume]}}}
    }


@pytest.mark.exhaustive
def test_the_quickstart_trains_its_model_in_a_pod(run):
    text = run("quickstart", "digits")
    assert float(re.search(r"Test accuracy: (\S+)", text["launch"])[1]) > 0.95
    assert text["queue"].count("SUCCEEDED") == 4
    assert "kubernetes/testbed" in text["status"]


@pytest.mark.exhaustive
def test_dask_runs_tasks_on_two_pods(run):
    text = "".join(run("dask", "dask_pi").values())
    counts = dict(re.findall(r"rank (\d) ran (\d+) tasks", text))
    assert (sorted(counts), sum(map(int, counts.values()))) == (["0", "1"], 40)
    assert "kubernetes/testbed" in text


@pytest.mark.exhaustive
def test_torchrun_trains_one_model_across_two_pods(run):
    text = "".join(run("torchrun", "ddp", "torch==2.13.0").values())
    errors = re.findall(r"rank=\d\) error over the whole curve: (\S+)", text)
    assert errors[0] == errors[1]
    assert float(errors[0]) < 0.01


@pytest.mark.exhaustive
def test_the_language_model_is_served_and_updated_in_pods(run, tmp_path):
    tools, shared = tmp_path / "tools", tmp_path / "shared"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-qt", tools, "huggingface_hub"], check=True
    )
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    fetch = [tools / "bin/hf", "download", "HuggingFaceTB/SmolLM2-135M-Instruct", *files]
    variables = {**os.environ, "PYTHONPATH": str(tools), "HF_HUB_CACHE": str(shared / "models")}
    subprocess.run(fetch, env=variables, check=True, umask=0o022)

    text = run("serve", "chat")

    assert "My name is Ada" in text["ask"]
    assert "My name is Grace" in text["ask-again"]


def test_a_service_and_its_balancer_run_in_pods_and_update_under_load(examples, kube_space):
    def task(label):
        return replica_task(label, replicas=2, task={"resources": {"infra": "k8s"}})

    sky.check("k8s")
    service = sky.serve.up(task("one"), service_name="model").wait(180)
    assert service.info.gateway.startswith("kubernetes/")
    assert len(kube_space.pods()) == 3

    with Load(service) as load:
        assert {each["replica"] for each in load.wait_for(20)} == {1, 2}
        sky.serve.update(task("two"), "model").wait(180)
        assert {each["label"] for each in load.wait_for(10)} == {"two"}
    assert load.failures == []


@pytest.mark.exhaustive
def test_the_kubernetes_example_keeps_a_file_from_one_cluster_to_the_next(examples, kube_space):
    kube_space.grant([CLAIMS])
    kube_space.grant([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}], True)
    kube_space.start_volume_provisioner()
    labels = {"nvidia.com/gpu.product": "NVIDIA-L4"}
    kube_space.add_node("with-gpus", labels, {"nvidia.com/gpu": 2})

    _, text = examples.execute("kubernetes")

    assert "enabled" in text["check"]
    assert re.search(r"L4 .*\b2\b", text["gpus"])
    assert "1229 primes, the last of them 9973" in text["read"]
