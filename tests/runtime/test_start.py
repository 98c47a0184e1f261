import concurrent.futures
import os
import signal
import stat
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from node_runtime import __version__
from node_runtime.client import AgentClient
from node_runtime.errors import AgentRefused, AgentUnreachable
from node_runtime.wire import JobStatus
from sky_jupyter.errors import InvalidConfig
from sky_jupyter.nodes.certificates import Authority
from tests.support.agents import gate, is_alive

pytestmark = pytest.mark.anyio


async def test_the_agent_is_detached_marked_private_and_on_loopback(unstarted):
    address = unstarted.start(marked=False)

    info = await unstarted.client.info()
    assert (info.node_id, info.pid, info.version) == (unstarted.node_id, address.pid, __version__)
    assert os.getsid(address.pid) == address.pid
    assert [process.pid for process in unstarted.processes()] == [address.pid]
    assert stat.S_IMODE((unstarted.home / ".sky-jupyter").stat().st_mode) == 0o700
    sockets = psutil.Process(address.pid).net_connections()
    assert {tuple(each.laddr) for each in sockets} == {("127.0.0.1", address.port)}


async def test_starts_at_once_or_with_a_new_certificate_give_one_agent(unstarted):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        addresses = set(pool.map(lambda _: unstarted.start(), range(3)))
    reissued = unstarted.authority.issue(unstarted.node_id)
    unstarted.config = replace(unstarted.config, identity=reissued)

    assert addresses == {unstarted.start()}
    assert len(unstarted.processes()) == 1


@pytest.mark.parametrize("fault", ["other config", "hung"])
async def test_an_unfit_agent_is_replaced_under_its_running_job(agent, fault):
    job_id = await agent.submit(f"echo before; {gate()}; echo after")
    await agent.first_line(job_id)
    old = agent.address
    if fault == "hung":
        os.kill(old.pid, signal.SIGSTOP)
    else:
        agent.config = replace(agent.config, cpus=1)

    assert agent.start().pid != old.pid
    assert not is_alive(old.pid)
    agent.open_gate()
    job = await agent.follow(job_id)
    assert (job.status, job.log) == (JobStatus.SUCCEEDED, "before\nafter\n")


async def test_a_failed_start_is_one_line_and_spares_a_working_agent(unstarted):
    def failure_with(**changes):
        good = unstarted.config
        unstarted.config = replace(good, **changes)
        failed, unstarted.config = unstarted.try_start(), good
        assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
        return failed.stderr

    broken = replace(unstarted.config.identity, key="not a key")
    assert "is not the absolute path of a folder" in failure_with(home="nowhere")
    assert "SSL" in failure_with(identity=broken)
    address = unstarted.start()
    assert "SSL" in failure_with(identity=broken)
    assert (await unstarted.client.info()).pid == address.pid


@pytest.mark.parametrize("text", ["", "[]", '{"node_id": 3}'])
def test_input_that_is_no_config_is_one_line(text):
    argv = [sys.executable, "-P", "-m", "node_runtime", "start"]
    failed = subprocess.run(argv, input=text, capture_output=True, text=True)

    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "not a config" in failed.stderr


async def test_only_its_own_broker_is_obeyed(agent, tmp_path):
    async def info_as(identity, node_id=agent.node_id):
        client = AgentClient(agent.connect, node_id, identity)
        try:
            return await client.info()
        finally:
            client.close()

    with pytest.raises(AgentRefused) as refused:
        await info_as(agent.authority.issue("another-node"))
    assert refused.value.status == 403
    stranger = Authority.load_or_create(tmp_path / "other").issue("broker")
    with pytest.raises(AgentUnreachable):
        await info_as(replace(stranger, authority=agent.broker.authority))
    with pytest.raises(AgentUnreachable, match="mismatch"):
        await info_as(agent.broker, "another-node")


def test_racing_creators_share_one_private_authority(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        authorities = list(pool.map(Authority.load_or_create, [tmp_path] * 8))

    assert len({authority.issue("broker").authority for authority in authorities}) == 1
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600]


def test_a_damaged_authority_is_named_and_not_replaced(tmp_path):
    (tmp_path / "authority.pem").write_text("torn")

    with pytest.raises(InvalidConfig, match=r"authority\.pem is damaged"):
        Authority.load_or_create(tmp_path)
