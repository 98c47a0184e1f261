"""Kubeconfigs as people have them. No server is asked."""

import dataclasses
import os
import stat
import subprocess
import sys

import pytest

from sky_jupyter.providers.contract import Caller, ErrorKind
from sky_jupyter.providers.kubernetes import check as checking
from sky_jupyter.providers.kubernetes.api import ApiError, Contexts
from sky_jupyter.spec import Config
from tests.support.kube_front import write_config

pytestmark = pytest.mark.anyio

SECRET = "s3cret-t0ken-value"


def entry(port=1, namespace="team", **user):
    return {"server": f"https://127.0.0.1:{port}"}, user or {"token": SECRET}, namespace


def caller(*paths, allowed=None, **environment):
    config = Config.from_json({"kubernetes": {"allowed_contexts": allowed}} if allowed else {})
    return Caller({"KUBECONFIG": os.pathsep.join(map(str, paths)), **environment}, config)


@pytest.fixture
async def contexts(tmp_path):
    contexts = Contexts(tmp_path / "provider")
    yield contexts
    await contexts.close()


async def test_of_several_files_the_first_wins_as_for_kubectl(contexts, tmp_path):
    first = write_config(tmp_path / "1", {"a": entry(1)})
    second = write_config(tmp_path / "2", {"b": entry(2), "a": entry(3)})
    (empty := tmp_path / "empty").touch()
    paths = (tmp_path / "absent", empty, first, "", second)
    assert await contexts.allowed(caller(*paths)) == ["a"]
    assert await contexts.allowed(caller(*paths, allowed="all")) == ["a", "b"]
    assert await contexts.allowed(caller(*paths, allowed=["b", "z", "a"])) == ["b", "z", "a"]
    assert [(await contexts.api(name)).server[-1] for name in "ab"] == ["1", "2"]


@pytest.mark.parametrize(
    "environment", [{}, {"KUBECONFIG": "~/.kube/config"}, {"KUBECONFIG": "config"}]
)
async def test_paths_are_the_callers_and_not_the_brokers(
    contexts, tmp_path, monkeypatch, environment
):
    monkeypatch.setenv("KUBECONFIG", str(write_config(tmp_path / "own", {"brokers": entry()})))
    write_config(tmp_path / ".kube" / "config", {"mine": entry()})
    here = {"HOME": str(tmp_path), "PWD": str(tmp_path / ".kube")}
    assert await contexts.allowed(Caller(here | environment)) == ["mine"]


async def test_only_a_check_by_name_moves_the_broker_to_another_kubeconfig(
    contexts, tmp_path, monkeypatch
):
    async def usable(contexts, name, caller):
        return checking._Finding(name, "")

    monkeypatch.setattr(checking, "_examine", usable)
    first, second = (caller(write_config(tmp_path / name, {name: entry()})) for name in "ab")
    await checking.check(contexts, first)
    report = await checking.check(contexts, dataclasses.replace(second, only_reports=True))
    assert report.summary.startswith("Can use context a.")
    assert await contexts.allowed(second) == ["a"]
    await checking.check(contexts, second)
    assert await contexts.allowed(first) == ["b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_saved_on_windows_reads_the_same(contexts, tmp_path, encoding):
    path = write_config(tmp_path / "config", {"a": entry()})
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert await contexts.allowed(caller(path)) == ["a"]
    assert (await contexts.api("a")).namespace == "team"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "does not exist"),
        ("", "has no contexts"),
        (f"users:\n- user: {{token: {SECRET}\n  name: a", "not valid YAML at line 3"),
        (f"token: \udcff{SECRET}", "not valid YAML"),
        (SECRET, "must be a map"),
        (f"users: {SECRET}", "`users` must be a list"),
        ("contexts: [{name: a, context: {}}]", "no current context"),
        ("current-context: b\ncontexts: [{name: a}]", "no context 'b'"),
        ("current-context: a\ncontexts: [{name: a}]", "has no server"),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: c}}]", "cluster 'c'"),
    ],
)
async def test_a_bad_kubeconfig_gets_its_path_a_cause_and_a_fix(contexts, tmp_path, text, cause):
    path = tmp_path / "config"
    if text is not None:
        path.write_bytes(os.fsencode(text))
    with pytest.raises(ApiError, match=cause) as refused:
        await contexts.api((await contexts.allowed(caller(path)))[0])
    assert str(path) in str(refused.value)
    assert refused.value.kind is ErrorKind.INVALID
    assert SECRET not in str(refused.value) + refused.value.fix


@pytest.mark.parametrize(
    ("cluster", "user", "cause"),
    [
        ({"certificate-authority": "gone.crt"}, {}, "gone.crt"),
        ({"certificate-authority-data": "abcde"}, {}, "base64"),
        ({"certificate-authority-data": "abcd"}, {}, "not valid PEM"),
        ({"proxy-url": f"socks5://me:{SECRET}@127.0.0.1:1"}, {}, "socks5 proxies"),
        ({"proxy-url": f"http://me:{SECRET}@127.0.0.1:1"}, {}, "refused at the proxy"),
        ({"server": "https://127.0.0.1:port"}, {}, "not a valid URL"),
        ({}, {"tokenFile": "gone.token"}, "gone.token"),
        ({}, {"token": f"{SECRET}\nmore"}, "line break"),
        ({}, {"token": SECRET}, "127.0.0.1:1: connection refused"),
        ({}, {"auth-provider": {"name": "gcp"}}, "'gcp'"),
        ({}, {"exec": {"args": []}}, "needs a `command`"),
    ],
)
async def test_a_bad_setting_is_named_without_a_secret(contexts, tmp_path, cluster, user, cause):
    path = write_config(tmp_path / "config", {"a": (entry()[0] | cluster, user, "")})
    await contexts.remember(caller(path))
    with pytest.raises(ApiError, match=cause) as refused:
        await (await contexts.api("a")).get("/version")
    assert SECRET not in str(refused.value) + refused.value.fix
    assert refused.value.__cause__ is None


async def test_an_edit_is_noticed_and_only_a_new_server_makes_a_new_api(contexts, tmp_path):
    await contexts.remember(caller(path := write_config(tmp_path / "config", {"a": entry()})))
    api = await contexts.api("a")
    write_config(path, {"a": entry(namespace="")})
    assert await contexts.api("a") is api
    assert api.namespace == "default"
    write_config(path, {"a": entry(22)})
    assert (await contexts.api("a")).server.endswith(":22")
    assert api.server.endswith(":1")


async def test_earlier_contexts_outlive_another_kubeconfig_a_typo_and_a_restart(contexts, tmp_path):
    for name in "ab":
        await contexts.remember(caller(write_config(tmp_path / name, {name: entry()})))
    with pytest.raises(ApiError):
        await contexts.remember(caller(tmp_path / "typo"))
    restarted = Contexts(tmp_path / "provider")
    assert await restarted.allowed(Caller()) == ["b"]
    assert (await restarted.api("a")).context == "a"
    await restarted.close()


@pytest.mark.parametrize("has_plugin", [True, False])
async def test_only_what_logging_in_needs_is_stored_and_privately(contexts, tmp_path, has_plugin):
    user = {"exec": {"command": "aws"}} if has_plugin else {}
    path = write_config(tmp_path / "config", {"a": entry(**user)})
    await contexts.remember(caller(path, AWS_PROFILE="research", HF_TOKEN=SECRET))
    [stored] = (tmp_path / "provider").iterdir()
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    assert ("research" in stored.read_text()) is has_plugin
    assert SECRET not in stored.read_text()


def test_without_the_client_only_using_a_context_fails_and_says_what_to_install(tmp_path):
    script = """
import asyncio, pathlib, sys
sys.modules["kubernetes"] = sys.modules["aiohttp"] = None
from sky_jupyter.providers.contract import Caller, ProviderError
from sky_jupyter.providers.kubernetes.api import Contexts
from sky_jupyter.providers.kubernetes.check import check
try:
    asyncio.run(check(Contexts(pathlib.Path(sys.argv[1])), Caller({"KUBECONFIG": sys.argv[2]})))
except ProviderError as error:
    print(error, error.fix)
"""
    path = write_config(tmp_path / "config", {"a": entry()})
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path, path], text=True)
    assert "pip install 'sky-jupyter[kubernetes]'" in said
