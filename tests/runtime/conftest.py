import pytest

from tests.support.agents import Agent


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
async def gpu_agent(tmp_path):
    """One CPU pair and two GPUs, which need not exist to be handed out."""
    with Agent(tmp_path, cpus=2, gpus=[2, 5]) as agent:
        agent.start()
        yield agent
