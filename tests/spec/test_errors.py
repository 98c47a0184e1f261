import traceback

import pytest
import yaml

from sky_jupyter.errors import InvalidTask, LimitExceeded, UsageError
from sky_jupyter.spec import (
    Overrides,
    Task,
    check_cluster_name,
    check_env_name,
    load_task_file,
    load_tasks,
    yaml_documents,
)

SECRET = "hunter2-sw0rdfish"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("name: a\nresource: {}", 2, "resource is not a known key.\nDid you mean 'resources'?"),
        ("resources:\n  cpu: 4", 2, "resources.cpu is not a known key.\nDid you mean 'cpus'?"),
        ("resources:\n  any_of:\n  - {}\n  - zoen: a", 4, "resources.any_of[1].zoen"),
        ("resources: {cpus:4}", 1, "Put a space after the colon"),
        ("resources:\n\u00a0\u00a0cpus: 4", 2, "no-break"),
        ("cpus: 4", 1, "It belongs under resources"),
        ("resources:\n  num_nodes: 2", 2, "top level"),
        ("resources:\n  hooks: []", 2, "It belongs under config"),
        ("resources:\n  infra: awz", 2, "Did you mean 'aws'?"),
        ("resources:\n  infra: aws/a/b/c", 2, "cloud/region/zone"),
        ("resources:\n  infra: aws\n  zone: a", 3, "zone cannot be combined with infra"),
        ("resources:\n  accelerators: T4\n  gpus: T4", 3, "combined with accelerators"),
        ("resources:\n  accelerators: T4:0", 2, "count above 0"),
        ("resources:\n  accelerators: [T4, L4]\n  any_of: [{}]", 2, "several accelerators"),
        ("resources:\n  any_of: [{}]\n  ordered: [{}]", 3, "combined with any_of"),
        ("resources:\n  disk_tier: hihg", 2, "Did you mean 'high'?"),
        ("resources:\n  disk_size: 100MB", 2, "whole number of GB"),
        ("resources:\n  cpus: .inf", 2, "count above 0"),
        ("resources:\n  cpus: true", 2, "not true"),
        ("resources:\n  ports: 80:22", 2, "not '80:22'"),
        ("resources:\n  ports: 70000", 2, "65535"),
        ("resources:\n  autostop: 30s", 2, "whole minutes"),
        ("num_nodes: 0", 1, "at least 1"),
        ("name: my task", 1, "Did you mean 'my-task'?"),
        ("run: a\nrun: b", 2, "also on line 1"),
        ("run: [a, b]", 1, "one script"),
        ("run: echo a: b", 1, "not valid YAML"),
        ("run: !!python/object/apply:os.getcwd []", 1, "tag"),
        ("run: {{ command }}", 1, "quotes"),
        ("run: a\nsetup: \x07", 2, "U+0007"),
        ("resources:\n\tcpus: 4", 2, "tab"),
        ("```yaml\nrun: a\n```", 1, "Markdown"),
        ("name:\u00a0a\nrun: a", 1, "no-break"),
        ("resources:\n  cpus:\u00a04", 1, "no-break"),
        ("- run", 1, "must be a map"),
        ("envs:\n  A: 1\n  B:", 3, "--env B=VALUE"),
        ("envs:\n  A-B: 1", 2, "not a valid name"),
        ("envs:\n  SKYPILOT_DOCKER_SERVER: a", 2, "SKYPILOT_DOCKER_PASSWORD"),
        ("file_mounts:\n  data: ./d", 2, "relative destination"),
        ("file_mounts:\n  ~/../x: ./d", 2, "'..'"),
        ("file_mounts:\n  /d: ./d/", 2, "ends in '/'"),
        ("file_mounts:\n  /d: gcs://b", 2, "Did you mean 'gs://'?"),
        ("file_mounts:\n  s3://b: ./d", 2, "URL as its destination"),
        ("file_mounts:\n  /d: {mode: mont}", 2, "Did you mean 'MOUNT'?"),
        ("workdir: .\nfile_mounts:\n  ~/sky_workdir: d", 3, "where the workdir goes"),
        ("workdir: {ref: main}", 1, "'url'"),
        ("volumes:\n  /v: {sub_path: a}", 2, "exactly one of"),
        ("service:\n  replicas: $N", 2, "Give N a value"),
        ("service:\n  readiness_probe: health", 2, "starts with '/'"),
        ("service:\n  tls: {keyfile: k}", 2, "'certfile'"),
        ("service:\n  replica_policy:\n    min_replicas: 1\n    max_replicas: 2", 4, "target_qps"),
        ("service: {}\npool: {}", 2, "combined with service"),
        ("pool:\n  workers: 1\n  max_workers: 2", 3, "combined with workers"),
        ("config:\n  allowed_clouds: [aws]", 2, "config.yaml"),
        ("config:\n  kubernetes:\n    podconfig: {}", 3, "Did you mean 'pod_config'?"),
        ("config:\n  hooks:\n  - {run: a, events: [stp]}", 3, "Did you mean 'stop'?"),
        ("name: g\nexecution: parallel\n---\nname: a\n---\nname: a", 6, "unique"),
        ("name: g\nexecution: parallel\nprimary_tasks: [ab]\n---\nname: abc", 3, "'abc'?"),
        ("name: g\nprimary_tasks: [a]\n---\nname: a", 2, "execution: parallel"),
    ],
)
def test_an_error_gives_the_line_the_cause_and_the_fix(text, line, words):
    with pytest.raises(InvalidTask) as raised:
        load_tasks(text, source="the cell", first_line=11)
    assert str(raised.value).startswith(f"the cell, line {line + 10}: ")
    assert words.replace("line 1", "line 11") in str(raised.value)


@pytest.mark.parametrize("loader", [yaml_documents._Loader, yaml.SafeLoader])
@pytest.mark.parametrize(
    "template",
    [
        "secrets:\n  T: @@: x",
        "secrets:\n  T: '@@",
        "secrets:\n  T: *@@",
        "secrets:\n  T: !@@",
        "secrets:\n  T: [@@]",
        "secrets:\n  T=@@",
        "secrets: [T=@@]",
        "secrets: [@@]",
        "secrets: {T:@@}",
        "secrets: {T:@@, T:@@}",
        "secrets: {'secrets:T': @@}",
        "secrets: {T: @@}\nservice: {replicas: $T}",
        "secrets: {T: @@}\nservice: {readiness_probe: $T}",
        "secrets: {T: @@}\nfile_mounts: {/d: {store: $T}}",
        "secrets: {T: @@}\nfile_mounts: {$T: d}",
        "secrets: {T: @@}\nfile_mounts: {/d: '$T://b'}",
    ],
)
def test_no_error_shows_a_secret(template, loader, monkeypatch):
    monkeypatch.setattr(yaml_documents, "_Loader", loader)
    with pytest.raises(InvalidTask) as raised:
        Task.from_yaml_str(template.replace("@@", SECRET))
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_no_repr_shows_a_secret():
    overrides = Overrides(secrets={"T": SECRET})
    loaded = load_tasks(
        """
        workdir: {url: 'https://$T@example.com/r.git'}
        file_mounts: {/a: {name: $T}, /$T: b}
        volumes: {/v: $T}
        service: {readiness_probe: {path: /$T, post_data: '{"key": "$T"}'}}
        """,
        source="the cell",
        overrides=overrides,
    )
    task = loaded.only_task()
    assert task.storage_mounts["/a"].name == SECRET
    assert task.service.readiness_probe.post_data == {"key": SECRET}

    task.set_storage_mounts(task.storage_mounts).set_file_mounts(task.file_mounts)
    task.set_service(task.service)
    parts = [task.secrets, task.workdir, task.file_mounts, task.storage_mounts, task.volumes]
    assert SECRET not in repr([overrides, loaded, *parts, task.service, task.to_yaml_config()])


def doubling(first, step):
    return "\n".join([f"a0: &a0 {first}", *(step.format(n=n + 1, m=n) for n in range(25))])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param("run: " + "é" * 600_000, "1 MiB", id="size"),
        pytest.param("run: " + "[" * 500_000, "32 levels", id="flow nesting"),
        pytest.param("- " * 400_000, "32 levels", id="block nesting"),
        pytest.param("run: &a [*a]", "32 levels", id="cycle"),
        pytest.param("run: &a {<<: *a}", "32 levels", id="merge cycle"),
        pytest.param(doubling("[1]", "a{n}: &a{n} [*a{m}, *a{m}]"), "50,000", id="aliases"),
        pytest.param(doubling("{}", "a{n}: &a{n} {{<<: [*a{m}, *a{m}]}}"), "50,000", id="merges"),
        pytest.param(f"a: &a {'x' * 500_000}\nb: [{'*a,' * 99}]", "4 MiB", id="aliased text"),
        pytest.param(f"envs: {{A: {'x' * 500_000}}}\nworkdir: {'$A' * 99}", "4 MiB", id="filled"),
        pytest.param(f"resources: {{any_of: [{'{},' * 1001}]}}", "1,000", id="candidates"),
        pytest.param(f"config: {{hooks: [{'{run: a},' * 33}]}}", "32", id="hooks"),
    ],
)
def test_input_beyond_a_limit_is_refused_with_the_limit(text, limit):
    with pytest.raises(LimitExceeded, match=limit):
        load_tasks(text, source="the cell")


def test_a_dict_from_the_wire_has_the_same_limits():
    config = {}
    config["config"] = config
    with pytest.raises(LimitExceeded, match="32 levels"):
        Task.from_yaml_config(config)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "empty.yaml").write_text("# nothing\n---\n")
    for path, words in [
        ("no.yaml", "does not exist"),
        ("", "directory"),
        ("empty.yaml", "no task"),
    ]:
        with pytest.raises(InvalidTask, match=words) as raised:
            load_task_file(tmp_path / path)
        assert str(tmp_path / path) in str(raised.value)


@pytest.mark.parametrize("name", ["", "../a", "a/b", "1a", "a-", "a\n", "é", "a" * 64])
def test_a_bad_cluster_name_is_refused(name):
    check_cluster_name("A.b_c-" + "d" * 57)
    with pytest.raises(UsageError):
        check_cluster_name(name)


@pytest.mark.parametrize("name", ["", "1A", "A-B", "é", f"T={SECRET}"])
def test_a_bad_variable_name_is_refused_without_its_value(name):
    check_env_name("_a1")
    with pytest.raises(UsageError) as raised:
        check_env_name(name)
    assert SECRET not in str(raised.value)
