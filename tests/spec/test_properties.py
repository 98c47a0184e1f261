import json

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sky_jupyter.errors import InvalidConfig, InvalidTask
from sky_jupyter.spec import Config, Resources, Task
from sky_jupyter.spec.resources import RESOURCE_READERS
from sky_jupyter.spec.task_fields import TASK_READERS

QUICK = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)

texts = st.text("aZ09 $'\"\\{}:#\n\té😀", max_size=8)
areas = st.sampled_from(["us-east-1", "a/b", "*", "Texas, US"])
sizes = st.builds("{}{}".format, st.floats(0.01, 1e6), st.sampled_from(["", "+", "x", "KB", "Ti+"]))
resources = st.fixed_dictionaries(
    {},
    optional={
        "cloud": st.sampled_from(["AWS", "k8s", "local"]),
        "region": areas,
        "zone": areas,
        "cpus": st.floats(0.01, 1e3),
        "memory": sizes,
        "accelerators": st.sampled_from(["T4:0.5", "amd:24GB+:2", "512MB", "tpu-v2-8"]),
        "use_spot": st.booleans(),
        "ports": st.lists(st.integers(1, 12), max_size=5),
        "labels": st.dictionaries(texts, texts, max_size=2),
        "autostop": st.sampled_from([True, False, 5, "2d", {"down": True}]),
        "job_recovery": st.sampled_from(["none", {}, {"recover_on_exit_codes": [0, 1]}]),
    },
).map(lambda keys: Resources(**keys))
tasks = st.builds(
    Task,
    run=st.none() | texts,
    envs=st.dictionaries(st.sampled_from("AB"), texts | st.integers(), max_size=2),
    secrets=st.dictionaries(st.sampled_from("BC"), st.none() | texts, max_size=2),
    file_mounts=st.sampled_from([None, {"/a": "./x$A.y"}, {"~/b": {"name": "b$C"}}]),
    resources=st.lists(resources, min_size=1, max_size=3)
    | st.sets(resources, min_size=1, max_size=3),
)
keys = st.sampled_from(["name", "url", "hooks", "path", "readiness_probe", "uploads", "/a", ""])
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=4,
)


@QUICK
@given(tasks)
def test_a_task_survives_json_and_yaml(task):
    written = task.to_yaml_config(reveal_secrets=True)
    for returned in (
        Task.from_yaml_config(json.loads(json.dumps(written))),
        Task.from_yaml_str(yaml.safe_dump(written)),
    ):
        assert returned.to_yaml_config(reveal_secrets=True) == written
        assert returned.resources == task.resources
        assert returned.file_mounts == task.file_mounts


@QUICK
@given(junk)
def test_any_value_under_any_key_is_refused_clearly_or_round_trips(value):
    documents = [{key: value} for key in TASK_READERS]
    documents += [{"resources": {key: value}} for key in (*RESOURCE_READERS, "any_of")]
    for document in documents:
        try:
            task = Task.from_yaml_config(document)
        except InvalidTask:
            continue
        sent = json.dumps(task.to_yaml_config(reveal_secrets=True), allow_nan=False)
        assert Task.from_yaml_config(json.loads(sent)) == task


@QUICK
@given(junk)
def test_any_config_is_refused_clearly_or_round_trips(value):
    for document in (value, {"uploads": {"max_gb": value}}, {"allowed_clouds": value}):
        try:
            config = Config.from_json(document)
        except InvalidConfig:
            continue
        assert Config.from_json(json.loads(json.dumps(config.to_json()))) == config
