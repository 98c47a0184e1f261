"""Real task files, read in place, against what SkyPilot's loader made of them."""

import json
from pathlib import Path

import pytest

from sky_jupyter.errors import InvalidTask
from sky_jupyter.spec import GitWorkdir, Overrides, Task, load_task_file

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "tasks"
if not CORPUS.is_dir():
    pytest.skip("the task corpus is not beside this checkout", allow_module_level=True)

EXPECTED = json.loads((CORPUS / "expected.json").read_text())["files"]


def resource_facts(resources):
    accelerator, autostop, image = resources.accelerators, resources.autostop, resources.image_id
    recovery = resources.job_recovery
    facts = {
        "cloud": resources.cloud,
        "region": resources.region,
        "zone": resources.zone,
        "instance_type": resources.instance_type,
        "accelerators": accelerator and {accelerator.name: accelerator.count},
        "accelerator_args": resources.accelerator_args,
        "cpus": resources.cpus and str(resources.cpus),
        "memory": resources.memory and str(resources.memory),
        "use_spot": bool(resources.use_spot),
        "disk_size": resources.disk_size or 256,
        "disk_tier": resources.disk_tier,
        "ports": resources.ports,
        "image_id": {resources.region or "*": image} if isinstance(image, str) else image,
        "autostop": autostop and {"idle_minutes": autostop.idle_minutes, "down": autostop.down},
        "job_recovery": recovery and {"strategy": recovery.strategy, **recovery.to_yaml_config()},
    }
    return {key: value for key, value in facts.items() if value is not None}


def service_facts(task):
    if task.pool:
        return {"pool": True, "min_replicas": task.pool.min_workers}
    probe, policy = task.service.readiness_probe, task.service.replica_policy
    return {
        "pool": False,
        "min_replicas": policy.min_replicas,
        "max_replicas": policy.max_replicas if policy.target_qps_per_replica else None,
        "target_qps_per_replica": policy.target_qps_per_replica,
        "probe_path": probe.path,
        "initial_delay_seconds": probe.initial_delay_seconds,
        "probe_timeout_seconds": probe.timeout_seconds,
        "post_data": probe.post_data,
        "probe_headers": probe.headers,
        "port": task.service.port and str(task.service.port),
        "load_balancing_policy": task.service.load_balancing_policy,
        "tls": task.service.tls_keyfile is not None,
        "dynamic_ondemand_fallback": policy.dynamic_ondemand_fallback or None,
        "base_ondemand_fallback_replicas": policy.base_ondemand_fallback_replicas or None,
    }


def comparable(candidates, ordered):
    texts = [json.dumps(candidate, sort_keys=True) for candidate in candidates]
    return texts if ordered else sorted(texts)


def task_facts(task):
    workdir = task.workdir
    return {
        "name": task.name,
        "num_nodes": task.num_nodes,
        "env_keys": sorted(task.envs),
        "secret_keys": sorted(task.secrets),
        "workdir": vars(workdir) if isinstance(workdir, GitWorkdir) else workdir,
        "has_setup": task.setup is not None,
        "has_run": task.run is not None,
        "resources_ordered": task.resources_ordered,
        "resources": comparable(map(resource_facts, task.resources), task.resources_ordered),
        "file_mounts": task.file_mounts,
        "storage_mounts": {
            path: {
                "name": storage.name,
                "source": storage.source,
                "mode": storage.mode.value,
                "persistent": storage.persistent,
            }
            for path, storage in task.storage_mounts.items()
        },
        "volume_paths": sorted(task.volumes),
        "service": service_facts(task) if task.service or task.pool else None,
    }


@pytest.mark.parametrize("name", [name for name, entry in EXPECTED.items() if "facts" in entry])
def test_a_real_file_reads_as_it_does_in_skypilot(name):
    facts = EXPECTED[name]["facts"]
    loaded = load_task_file(CORPUS / name, Overrides(envs=EXPECTED[name].get("accepted_with_env")))

    assert (loaded.name, loaded.execution) == (facts["name"], facts["execution"])
    for task, wanted in zip(loaded.tasks, facts["tasks"], strict=True):
        wanted = wanted | {"resources": comparable(wanted["resources"], task.resources_ordered)}
        if wanted["service"] and wanted["service"]["pool"]:
            wanted["service"] = {key: wanted["service"][key] for key in ("pool", "min_replicas")}
        assert task_facts(task) == wanted
        sent = json.loads(json.dumps(task.to_yaml_config(reveal_secrets=True)))
        assert task_facts(Task.from_yaml_config(sent)) == wanted


@pytest.mark.parametrize("name", [n for n, entry in EXPECTED.items() if entry.get("environmental")])
def test_a_file_that_needs_a_variable_names_it(name):
    with pytest.raises(InvalidTask) as raised:
        load_task_file(CORPUS / name)
    for variable in EXPECTED[name]["accepted_with_env"]:
        assert f"--env {variable}=" in str(raised.value)


@pytest.mark.parametrize("name", [name for name, entry in EXPECTED.items() if "facts" not in entry])
def test_a_file_that_skypilot_refuses_for_an_older_spelling_is_converted(name):
    task = Task.from_yaml(CORPUS / name, Overrides(envs={"HF_TOKEN": "placeholder"}))
    written = task.to_yaml_config()

    assert "experimental" not in written
    assert "kubernetes" in task.config or "job_recovery" in written["resources"]
