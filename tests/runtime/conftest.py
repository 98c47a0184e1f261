import pytest

from tests.support.agents import Agent, Cluster


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def unstarted(tmp_path):
    with Agent(tmp_path) as agent:
        yield agent


@pytest.fixture
async def agent(unstarted):
    unstarted.start()
    return unstarted


@pytest.fixture
async def pair(tmp_path):
    """A head and a worker, each with two GPUs."""
    with Cluster(tmp_path, 2, gpus=[2, 5]) as cluster:
        await cluster.start()
        yield cluster


@pytest.fixture
async def gpu_agent(tmp_path):
    """One CPU pair and two GPUs, which need not exist to be handed out."""
    with Agent(tmp_path, cpus=2, gpus=[2, 5]) as agent:
        agent.start()
        yield agent
