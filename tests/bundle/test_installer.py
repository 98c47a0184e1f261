import asyncio
import dataclasses
import os
import shutil
import subprocess
import sys
import time

import pytest

from sky_jupyter.nodes import archives, host_commands
from sky_jupyter.nodes import installer as installer_module
from sky_jupyter.nodes.installer import Installer
from sky_jupyter.nodes.locks import Lock
from sky_jupyter.nodes.on_host import unpack
from sky_jupyter.providers import ErrorKind, ProviderError
from tests.bundle.hosts import Host, repack
from tests.environment.nodes import build_wheel
from tests.support.agents import Agent, gate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="hosts run Linux")


@pytest.fixture(scope="module")
def lock(tmp_path_factory):
    """The installed tornado, psutil and pip, served by an index in a folder."""
    index = tmp_path_factory.mktemp("index")
    lock = Lock(tuple(repack(name, index) for name in ("tornado", "psutil", "pip")), ())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIP_NO_INDEX", "1")
        patch.setenv("PIP_FIND_LINKS", str(index))
        patch.setattr(installer_module, "read_locks", lambda: {"x86_64": lock, "arm64": lock})
        yield lock


@pytest.fixture(scope="module")
def cache(tmp_path_factory, lock):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def installer(cache):
    return Installer(cache)


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "host")


def upgraded(cache, monkeypatch, release):
    sources = archives.read_sources()
    sources["node_runtime/__init__.py"] += f"__version__ = '{release}'\n".encode()
    with monkeypatch.context() as patch:
        patch.setattr(archives, "read_sources", lambda: sources)
        return Installer(cache)


def refusal(host, installer):
    with pytest.raises(ProviderError) as refused:
        host.install(installer)
    return refused.value


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_a_bundle_is_pushed_once_and_then_costs_one_command(host, installer):
    runtime = host.install(installer)
    assert (runtime[-2:], len(host.commands)) == (["-m", "node_runtime"], 2)
    assert host.install(installer) == runtime
    assert len(host.commands) == 3
    assert [path.name for path in host.home.iterdir()] == [".sky-jupyter"]
    assert host.runtimes.parent.stat().st_mode & 0o077 == 0


def test_jobs_run_with_pip_whatever_the_hosts_python_settings(tmp_path, host, installer):
    for name in ("json", "tornado", "node_runtime"):
        (host.home / f"{name}.py").write_text("raise SystemExit('imported from the home')")
    host.variables["PYTHONPATH"] = str(host.home)
    runtime = host.install(installer)
    wheel = build_wheel(tmp_path / "wheels", "toy", "2")
    script = f"""
        echo "$PYTHONPATH"; unset PYTHONPATH
        pip install -q --no-index {wheel} 2> /dev/null && python -c 'import toy; print(toy.version)'
        python -m pip --version; python -c 'import tornado' 2> /dev/null || echo no tornado
    """
    with Agent(tmp_path / "node") as agent:
        host.start(agent, runtime)
        path, toy, pip, tornado = asyncio.run(agent.run(script)).log.splitlines()
    assert (path, toy, tornado) == (str(host.home), "2", "no tornado")
    assert f"from {agent.home}/" in pip


def test_an_upgrade_leaves_a_running_job_and_its_bundle_alone(tmp_path, host, cache, monkeypatch):
    async def story(agent):
        host.start(agent, await Installer(cache)(host.run, "box"))
        [first] = host.installed()
        job = await agent.submit(f"echo before; {gate()}; echo after")
        await agent.first_line(job)
        age(host.runtimes / first / unpack.CLAIMS, 2 * unpack.UNUSED_SECONDS)

        host.start(agent, await upgraded(cache, monkeypatch, "99.0")(host.run, "box"))
        assert agent.address.version == "99.0"
        assert first in host.installed()
        agent.open_gate()
        assert (await agent.follow(job)).log == "before\nafter\n"

    with Agent(tmp_path / "node") as agent:
        asyncio.run(story(agent))


def test_a_bundle_goes_once_its_nodes_are_gone_and_it_has_lain_unused(host, cache, monkeypatch):
    host.install(Installer(cache))
    [old] = host.installed()
    (host.runtimes / old / unpack.CLAIMS / "node").symlink_to(host.home / "deleted-node")
    host.install(upgraded(cache, monkeypatch, "99.0"))
    kept = set(host.installed())
    assert old in kept

    age(host.runtimes / old / unpack.CLAIMS, 2 * unpack.UNUSED_SECONDS)
    for name, seconds in ((".draft-abandoned", 2 * unpack.ABANDONED_SECONDS), (".draft-busy", 0)):
        (host.runtimes / name).mkdir()
        age(host.runtimes / name, seconds)
    host.install(upgraded(cache, monkeypatch, "100.0"))
    assert (kept | {".draft-abandoned", ".draft-busy"}) - set(host.installed()) == {
        old,
        ".draft-abandoned",
    }


def test_hosts_that_share_a_home_can_install_at_once(host, installer):
    async def together():
        return await asyncio.gather(*(installer(host.run, f"box{n}") for n in range(4)))

    assert len(set(map(tuple, asyncio.run(together())))) == 1
    assert len(host.installed()) == 1


def test_a_half_deleted_bundle_is_installed_again(host, installer):
    runtime = host.install(installer)
    for name in (unpack.CLAIMS, "node_runtime"):
        shutil.rmtree(host.runtimes / host.installed()[0] / name)
    host.install(installer)
    assert "Usage" in subprocess.run(runtime, capture_output=True, text=True).stderr


@pytest.mark.parametrize(
    ("link", "cause"), [("head -c 100000", "cut short"), ("{ echo x; cat; }", "arrived damaged")]
)
def test_a_broken_push_leaves_nothing_and_can_be_repeated(host, installer, link, cause):
    host.prefix = ["sh", "-c", f'{link} | "$@"', "link"]
    error = refusal(host, installer)
    assert (error.kind, cause in str(error)) == (ErrorKind.UNKNOWN_OUTCOME, True)
    assert host.installed() == []
    host.prefix = []
    host.install(installer)
    assert len(host.installed()) == 1


def test_a_host_that_stops_answering_is_named(host, installer, monkeypatch):
    monkeypatch.setattr(host_commands, "_STALL_SECONDS", 0.1)
    host.fake("uname", "sleep 60")
    assert "box stopped answering" in str(refusal(host, installer))


def test_noise_from_the_hosts_shell_is_passed_over(host, installer):
    host.prefix = ["sh", "-c", 'printf "Welcome\\nno newline"; exec "$@"', "noisy"]
    assert host.install(installer)[0] == os.path.realpath(sys.executable)


def test_a_python_that_will_not_do_is_passed_over_for_one_that_will(host, installer):
    (host.bin / "python3").rename(host.bin / "python3.12")
    host.fake("python3", "echo SyntaxError >&2; exit 1")
    assert host.install(installer)[0] == os.path.realpath(sys.executable)


@pytest.mark.parametrize(
    ("fakes", "named"),
    [
        ({"uname": "echo Darwin"}, "box runs Darwin"),
        ({"uname": '[ "$1" = -s ] && echo Linux || echo ppc64le'}, "architecture ppc64le"),
        ({"getconf": "exit 1", "ldd": "echo 'musl libc (x86_64)' >&2"}, "musl"),
        ({"getconf": "echo glibc 2.12"}, "glibc 2.12"),
    ],
)
def test_a_host_that_cannot_be_served_is_refused_by_name(host, installer, fakes, named):
    for name, script in fakes.items():
        host.fake(name, script)
    assert named in str(refusal(host, installer))
    assert list(host.home.iterdir()) == []


def test_with_no_index_and_no_cache_the_error_points_to_import(tmp_path, host, lock, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    error = refusal(host, Installer(tmp_path / "cache"))
    assert ".whl could not be downloaded" in str(error)
    assert "bundle import" in error.fix


def test_a_wheel_with_another_hash_is_never_used(tmp_path, host, lock, monkeypatch):
    other = Lock((dataclasses.replace(lock.wheels[1], sha256="0" * 64),), ())
    monkeypatch.setattr(installer_module, "read_locks", lambda: {"x86_64": other, "arm64": other})
    assert "hash" in str(refusal(host, Installer(tmp_path / "cache"))).lower()
    assert host.installed() == []


def test_a_damaged_archive_is_built_again_without_the_index(
    tmp_path, installer, cache, monkeypatch
):
    Host(tmp_path / "first").install(installer)
    for path in (cache / "built").iterdir():
        path.write_bytes(path.read_bytes()[:1000])
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    runtime = Host(tmp_path / "second").install(installer)
    assert "Usage" in subprocess.run(runtime, capture_output=True, text=True).stderr


def test_relocating_a_program_moves_none_of_its_bytes():
    data = b"\1/placeholder/lib:/placeholder/etc\0rest"
    moved = unpack.replace_in_binary(data, b"/placeholder", b"/home")
    assert moved == b"\1/home/lib:/home/etc".ljust(len(data) - 4, b"\0") + b"rest"
    with pytest.raises(SystemExit, match="over 12 bytes"):
        unpack.replace_in_binary(data, b"/placeholder", b"/a/much/longer/home")
