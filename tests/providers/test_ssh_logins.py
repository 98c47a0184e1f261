"""Getting into a host: keys, known_hosts, ~/.ssh/config, shells and sshd's limits."""

import asyncio
import contextlib
import shlex
import shutil
import subprocess
import sys

import pytest

from sky_jupyter.pools import PoolRequest
from sky_jupyter.providers import ErrorKind, ProviderError
from tests.providers.test_conformance import ECHO_SERVER, EVERY_BYTE, echo
from tests.providers.testbed import read_all, read_line, ssh_testbed
from tests.support.sshd import SshHosts, can_isolate, make_key
from tests.support.waiting import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.journey]
isolated = pytest.mark.skipif(not can_isolate(), reason="needs root and namespaces")

NETCAT = """
import os, socket, sys, threading
peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def send():
    while data := os.read(0, 65536):
        peer.sendall(data)
threading.Thread(target=send, daemon=True).start()
while data := peer.recv(65536):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
"""


@pytest.fixture
async def lab(tmp_path, installer):
    """Start hosts, and give a testbed that has not yet been told of them."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(count=1, **options):
            hosts = stack.enter_context(SshHosts(tmp_path, count, **options))
            testbed = ssh_testbed(tmp_path, hosts, installer, register=False)
            return hosts, await stack.enter_async_context(testbed)

        yield start


async def up(testbed, hosts, **given):
    """As a new broker would, with no connection left from before."""
    testbed.provider = testbed.build()
    [pool] = await testbed.provider.add_pools(PoolRequest("rack", hosts, **given), testbed.caller)
    return pool


async def test_a_new_key_is_pinned_in_our_file_and_a_changed_one_stops_everything(lab):
    hosts, testbed = await lab()
    hosts.known_hosts_path.write_text("this line makes no sense\nnonsense\n")
    [host] = (await up(testbed, hosts.names)).hosts
    listed = subprocess.check_output(["ssh-keygen", "-lf", hosts[0].folder / "host_key.pub"])
    assert host.pinned_keys == [f"box0 ssh-ed25519 {listed.split()[1].decode()}"]
    assert hosts.known_hosts_path.read_text() == "this line makes no sense\nnonsense\n"
    [node] = await testbed.launch()

    hosts[0].change_host_key()
    for attempt in (testbed.nodes, testbed.offers, lambda: up(testbed, hosts.names)):
        with pytest.raises(ProviderError, match="host key of box0 has changed") as refused:
            await attempt()
        assert refused.value.kind is ErrorKind.AUTH

    subprocess.run(shlex.split(refused.value.fix.split("`")[1]), check=True)
    with pytest.raises(ProviderError, match="host key of box0 is not known"):
        await testbed.nodes()
    await up(testbed, hosts.names)
    assert await testbed.nodes() == [node]


async def test_the_users_known_hosts_counts_when_hashed_and_strictness_is_kept(lab):
    hosts, testbed = await lab()
    subprocess.run(["ssh-keygen", "-H", "-f", hosts.known_hosts_path], check=True)
    assert (await up(testbed, hosts.names)).hosts[0].pinned_keys == []

    hosts.known_hosts_path.write_text(f"@revoked {hosts[0].known_as()}")
    with pytest.raises(ProviderError, match="box0 is revoked"):
        await up(testbed, hosts.names)

    hosts.known_hosts_path.unlink()
    hosts.config_path.write_text(f"StrictHostKeyChecking yes\n{hosts[0].client_config()}")
    with pytest.raises(ProviderError, match="box0 is not known"):
        await up(testbed, hosts.names)


async def test_flags_alone_suffice_and_each_wrong_one_is_named(lab, tmp_path):
    hosts, testbed = await lab()
    hosts.config_path.unlink()
    address, key = f"127.0.0.1:{hosts[0].link.port}", str(hosts.key_path)
    make_key(tmp_path / "wrong")
    for given, said in [
        ({"key_path": str(tmp_path / "wrong")}, f"{address} refused the login.*Tried .*wrong"),
        ({"key_path": key, "user": "stranger"}, "refused the login of stranger"),
        ({"key_path": f"{key}.pub"}, "is not a private key"),
        ({"key_path": f"{key}.none"}, "no key file"),
        ({}, "No key was found"),
    ]:
        with pytest.raises(ProviderError, match=said):
            await up(testbed, [address], **{"user": hosts.user, **given})
    assert testbed.provider.list_pools() == []

    [host] = (await up(testbed, [address], user=hosts.user, key_path=key)).hosts
    assert (host.name, host.pinned_keys) == (address, [])


async def test_a_key_with_a_passphrase_works_through_the_callers_agent(lab, tmp_path_factory):
    hosts, testbed = await lab()
    agent_path = tmp_path_factory.mktemp("a") / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", agent_path]) as agent:
        try:
            eventually(agent_path.exists)
            variables = {**testbed.caller.environment, "SSH_AUTH_SOCK": str(agent_path)}
            subprocess.run(["ssh-add", hosts.key_path], env=variables, check=True)
            locking = ["ssh-keygen", "-p", "-P", "", "-N", "open sesame", "-f", hosts.key_path]
            subprocess.run(locking, check=True)
            with pytest.raises(ProviderError, match="has a passphrase: load it with `ssh-add"):
                await up(testbed, hosts.names)

            testbed.caller.environment.update(variables)
            await up(testbed, hosts.names)
            testbed.provider = testbed.build()
            assert len(await testbed.launch()) == 1
        finally:
            agent.kill()


async def test_a_proxy_command_runs_from_the_callers_path_and_its_failure_is_quoted(lab, tmp_path):
    hosts, testbed = await lab()
    hosts.config_path.write_text(f"{hosts[0].client_config()}  ProxyCommand my-netcat %h %p\n")
    with pytest.raises(ProviderError, match=r"box0.*ProxyCommand said.*my-netcat.*not found"):
        await up(testbed, hosts.names)

    (tmp_path / "my-netcat").write_text(f"#!{sys.executable}{NETCAT}")
    (tmp_path / "my-netcat").chmod(0o755)
    testbed.caller.environment["PATH"] += f":{tmp_path}"
    await up(testbed, hosts.names)
    [node] = await testbed.launch()
    assert await testbed.output(node, "echo", "through") == "through\n"


async def test_every_host_at_fault_is_named_at_once(lab):
    hosts, testbed = await lab(3, each={2: {"behind_jump": True}})
    hosts[1].power_off()
    hosts.jump.change_host_key()
    with pytest.raises(ProviderError) as refused:
        await up(testbed, hosts.names)
    assert "Could not reach box1" in str(refused.value)
    assert "box2 is reached through jump. The host key of jump has changed" in str(refused.value)
    assert "box0" not in str(refused.value)


@pytest.mark.parametrize(
    ("config", "names", "said"),
    [
        ("Nonsense yes\n", ["box0"], "Bad configuration option: nonsense"),
        ("Host a\n ProxyJump b\nHost b\n ProxyJump a\n", ["a"], "circle"),
        ("", ["box0", "twin"], "box0 and twin are the same machine"),
    ],
)
async def test_a_mistake_in_the_ssh_config_is_named(lab, config, names, said):
    hosts, testbed = await lab()
    own = hosts[0].client_config().replace("Host box0", "Host box0 twin")
    hosts.config_path.write_text(config + own)
    with pytest.raises(ProviderError, match=said):
        await up(testbed, names)


async def test_check_enables_the_pools_of_skypilots_file_and_leaves_it_alone(lab):
    hosts, testbed = await lab()
    path = hosts.client_home / ".sky" / "ssh_node_pools.yaml"
    path.parent.mkdir()
    path.write_text("my-box:\n  hosts:\n    - box0\n")
    assert (await testbed.provider.check(testbed.caller)).summary == "my-box: 1 of 1 hosts"
    assert (await testbed.offers(infra="ssh/my-box"))[0].region == "my-box"
    with pytest.raises(ProviderError, match=r"no SSH pool 'other'.*my-box"):
        await testbed.offers(infra="ssh/other")
    assert list(path.parent.iterdir()) == [path]


@isolated
@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "tcsh", "fish"])
async def test_arguments_and_output_are_exact_under_any_noisy_shell(lab, shell):
    if not (path := shutil.which(shell, path="/usr/bin:/bin")):
        pytest.skip(f"{shell} is not installed")
    hosts, testbed = await lab(shell=path, noisy=True, banner="Authorised use only\n")
    await up(testbed, hosts.names)
    [node] = await testbed.launch()
    words = ["", " a ", "!!", "$HOME", "(id)", "a'b\"c", "\\\\'", "\n\n", "{a,b}", "é" * 20_000]
    process = await testbed.provider.run(node, ["printf", r"%s\0", *words])
    assert (await read_all(process)).decode().split("\0")[:-1] == words
    assert await process.wait() == (0, "")


@isolated
@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"shell": "/usr/sbin/nologin"}, "box0 did not start the command: This account"),
        ({"disk_kb": 64}, "disk of box0 is full"),
    ],
)
async def test_a_host_that_can_run_nothing_says_why(lab, options, said):
    hosts, testbed = await lab(**options)
    with pytest.raises(ProviderError, match=said):
        await up(testbed, hosts.names)


async def test_an_sshd_with_few_sessions_and_no_forwarding_still_carries_streams(lab):
    hosts, testbed = await lab(sshd_config="MaxSessions 2\nAllowTcpForwarding no")
    await up(testbed, hosts.names)
    [node] = await testbed.launch()

    async def echoed():
        server = await testbed.provider.run(node, ["python3", "-c", ECHO_SERVER])
        port = int(await read_line(server))
        stream = await testbed.provider.connect(node, port)
        assert await echo(stream, EVERY_BYTE) == EVERY_BYTE
        stream.close()
        assert await server.wait() == (0, "")
        return port

    ports = await asyncio.gather(*(echoed() for _ in range(4)))
    with pytest.raises(ProviderError, match=f"{ports[0]} of box0: Connection refused"):
        await testbed.provider.connect(node, ports[0])
