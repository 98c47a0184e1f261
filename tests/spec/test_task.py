import subprocess
import sys
from pathlib import Path

import pytest

from sky_jupyter import spec
from sky_jupyter.errors import InvalidTask
from sky_jupyter.spec import (
    GitWorkdir,
    Hook,
    Overrides,
    Resources,
    Service,
    Storage,
    StorageMode,
    Task,
    load_tasks,
    looks_like_task_yaml,
    script_task,
)


def test_python_and_yaml_make_the_same_task():
    task = Task(
        "train",
        run="true",
        workdir=Path("src"),
        envs={"N": 2},
        file_mounts={"/a": Path("a")},
        storage_mounts={"/b": Storage("b", mode=StorageMode.COPY)},
        resources=[Resources(cpus=2), Resources(cpus="4+")],
        service=Service(replicas=2),
        hooks=[Hook("sync", ("down",))],
    )
    assert task == Task.from_yaml_str("""
        name: train
        run: true
        workdir: src
        envs: {N: 2}
        file_mounts: {/a: a, /b: {name: b, mode: copy}}
        resources: {ordered: [{cpus: 2}, {cpus: 4+}]}
        service: {replicas: 2}
        config: {hooks: [{run: sync, events: [down]}]}
    """)


def test_only_what_was_set_is_written():
    task = Task.from_yaml_str("envs:\nresources:\nfile_mounts: {/a: }\nrun: a")
    assert task.to_yaml_config() == {"run": "a"}
    assert (task.num_nodes, task.resources, task.api_server_access) == (1, (Resources(),), None)


def test_older_spellings_are_written_as_current_ones():
    task = Task.from_yaml_str("""
        experimental: {config_overrides: {docker: {run_options: [-x]}}}
        resources:
          cloud: AWS
          zone: z
          gpus: T4
          ephemeral_storage: 10
          autostop: {down: true, hook: sync, hook_timeout: 5}
    """)
    assert task.to_yaml_config() == {
        "resources": {
            "infra": "aws/*/z",
            "accelerators": "T4:1",
            "autostop": {"idle_minutes": 0, "down": True},
        },
        "config": {
            "docker": {"run_options": ["-x"]},
            "hooks": [{"run": "sync", "events": ["down"], "timeout": 5}],
        },
    }
    assert "line 7: resources.ephemeral_storage is ignored" in task.warnings[0]


def test_a_bucket_variable_set_after_loading_is_used():
    task = Task.from_yaml_str("envs: {B: old}\nfile_mounts: {/data: {name: $B}}")
    unchanged = task.copy()

    assert task.update_envs({"B": "new"}).storage_mounts["/data"].name == "new"
    assert unchanged.storage_mounts["/data"].name == "old"


def test_substitution_is_one_pass_over_the_tasks_own_variables(monkeypatch):
    monkeypatch.setenv("LOCAL", "leaked")
    task = Task(envs={"A": '"$B\\1', "B": "b"}, workdir="$A/${B}x/$LOCAL/${B:-y}", run="$A")
    assert (task.workdir, task.run) == ('"$B\\1/bx/$LOCAL/${B:-y}', "$A")


def test_a_refused_change_leaves_the_task_as_it_was():
    task = Task.from_yaml_str("envs: {N: 3}\nservice: {replicas: $N}")
    with pytest.raises(InvalidTask, match=r"line 2: service\.replicas"):
        task.update_envs({"N": "many"})
    with pytest.raises(InvalidTask, match="num_nodes"):
        task.num_nodes = 0
    assert (task.service.replica_policy.min_replicas, task.num_nodes) == (3, 1)


def test_envs_follow_yaml_with_a_warning_and_secrets_stay_as_typed():
    task = Task.from_yaml_str("envs: {V: 1.10, NO: 2, D: 2024-01-02}\nsecrets: {PIN: 010}")

    assert task.envs == {"V": "1.1", "NO": "2", "D": "2024-01-02"}
    assert task.secrets == {"PIN": "010"}
    [warning] = task.warnings
    assert "envs.V reaches the job as 1.1, not 1.10" in warning


@pytest.mark.parametrize("section", ["{T: }", "[secrets:T]", "{secrets:workspace.T: }", "[T]"])
def test_a_secret_reference_is_a_blank_secret(section):
    assert Task.from_yaml_str(f"secrets: {section}").secrets == {"T": None}


def test_either_flag_supplies_a_blank_and_a_secret_stays_secret():
    flags = Overrides(envs={"S": "s"}, secrets={"E": "e"})
    task = Task.from_yaml_str("envs: {E: }\nsecrets: {S: }", flags)
    assert (task.envs, task.secrets) == ({}, {"E": "e", "S": "s"})


def test_anchors_and_merges_work():
    task = Task.from_yaml_str("resources: {ordered: [&a {cpus: 1, zone: z}, {<<: *a, cpus: 2}]}")
    assert task.resources == (Resources(cpus=1, zone="z"), Resources(cpus=2, zone="z"))


def test_flags_replace_the_files_values_in_every_candidate():
    text = "num_nodes: 2\nresources: {ports: 1, any_of: [{infra: aws/a, gpus: T4}, {gpus: L4}]}"
    flags = Overrides(infra="local", gpus="none", cpus="2+", ports=["none"], num_nodes="3")
    assert Task.from_yaml_str(text, flags).to_yaml_config() == {
        "resources": {"infra": "local", "cpus": "2+"},
        "num_nodes": 3,
    }


def test_git_flags_set_the_workdir():
    text = "workdir: {url: u, ref: 0123}"
    assert Task.from_yaml_str(text).workdir == GitWorkdir("u", "0123")
    assert Task.from_yaml_str(text, Overrides(git_ref="v2")).workdir == GitWorkdir("u", "v2")
    assert script_task("a", Overrides(git_url="v")).workdir == GitWorkdir("v")


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ({"cpus": "many"}, "--cpus must be"),
        ({"num_nodes": "0"}, "--num-nodes must be"),
        ({"name": "a b"}, "--name must be"),
        ({"gpus": "T4:x"}, "--gpus must be"),
        ({"ports": ["1", "x"]}, "--ports must be"),
        ({"envs": {"A-B": "x"}}, "--env A-B is not"),
        ({"infra": "aws", "zone": "z"}, "--zone cannot be combined with --infra"),
        ({"git_ref": "main"}, "--git-ref needs"),
        ({"git_url": "u", "workdir": "."}, "--git-url cannot"),
    ],
)
def test_an_error_in_a_flag_names_the_flag(flags, start):
    with pytest.raises(InvalidTask, match=f"^{start}"):
        Task.from_yaml_str("name: a\nnum_nodes: 1", Overrides(**flags))


def test_locate_finds_a_key_however_it_was_spelled():
    text = """envs: {D: d}
resources:
  infra: aws
  gpus: T4
  any_of:
  - use_spot: true
file_mounts:
  /$D/a.txt: a
"""
    task = load_tasks(text, source="t.yaml", overrides=Overrides(cpus="2")).only_task()
    keys = ["resources.cloud", "resources.accelerators", "resources.use_spot"]

    assert [task.locate(key) for key in keys] == [f"t.yaml, line {line}" for line in (3, 4, 6)]
    assert task.locate("file_mounts./d/a.txt") == "t.yaml, line 8"
    assert task.locate("resources.cpus") == "--cpus"
    assert task.locate("service") == ""
    assert task.set_resources(Resources(use_spot=True)).locate("resources.use_spot") == ""


def test_a_pipeline_names_its_tasks_and_ignores_resource_flags_aloud():
    flags = Overrides(cpus="4", envs={"A": "a"})
    loaded = load_tasks("name: p\n---\nrun: a\n---\n---\nrun: b", source="p.yaml", overrides=flags)

    assert [task.to_yaml_config() for task in loaded.tasks] == [
        {"name": "p-0", "envs": {"A": "a"}, "run": "a"},
        {"name": "p-1", "envs": {"A": "a"}, "run": "b"},
    ]
    assert loaded.warnings == ["Ignoring --cpus, because p.yaml holds several tasks."]
    with pytest.raises(InvalidTask, match=r"p\.yaml holds a pipeline of 2 tasks \(p-0, p-1\)"):
        loaded.only_task()


def test_a_job_group_keeps_its_header():
    header = "{name: g, execution: parallel, primary_tasks: [a], termination_delay: {b: 1m}}"
    loaded = load_tasks(f"{header}\n---\nname: a\n---\nname: b", source="g.yaml")
    assert (loaded.name, loaded.execution) == ("g", "parallel")
    assert (loaded.primary_tasks, loaded.termination_delay) == (["a"], {"b": 60})


def test_a_script_is_kept_byte_for_byte():
    script = "\n\techo 'a: $B' {x} \r\n# é\n\n"
    assert script_task(script, Overrides(envs={"B": "b"})).run == script


@pytest.mark.parametrize("text", ["run: a", "# c\n\n---\n", "\ufeff  resources:\r\n", "rnu: a"])
def test_a_body_that_is_yaml(text):
    assert looks_like_task_yaml(text)


@pytest.mark.parametrize("text", ["", "echo a: b", "#!/bin/sh\nls\nrun: a", "A=b:c d", "----"])
def test_a_body_that_is_a_script(text):
    assert not looks_like_task_yaml(text)


def test_every_exported_name_loads():
    assert [getattr(spec, name).__name__ for name in spec.__all__] == spec.__all__


def test_a_task_made_in_python_loads_no_parser():
    code = "import sys; from sky_jupyter.spec import *; script_task('a'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "dotenv", "difflib"} & set(modules)
