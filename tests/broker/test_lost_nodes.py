"""A user's cluster of two machines that can stop, of which one is deleted from outside."""

import asyncio

from sky_jupyter.providers import NodeState
from sky_jupyter.spec import Config
from sky_jupyter.submission import AutostopFlags
from tests.support.simulated_pods import submit
from tests.support.simulated_vms import OUTAGE, with_vms
from tests.support.simulation import OWNER

HEAD, WORKER = "n1-0", "n1-1"


async def running_pair(world, resources=None, **fields):
    world.cloud.hide_seconds = 0
    task = {"run": "1000", "num_nodes": 2, "resources": resources or {}}
    job = await submit(world, task=task, **fields)
    await world.until(lambda: world.log(job))
    return job


def delete(cloud, node_id):
    del cloud.nodes[node_id]
    cloud.agents[node_id].reachable = False


async def rests_with_its_worker_stopped(world):
    await world.until(lambda: world.cluster().status == "STOPPED", 60)
    return [(it.id, it.state) for it in world.cloud.nodes.values()] == [(WORKER, NodeState.STOPPED)]


@with_vms
async def test_a_lost_head_fails_the_job_and_stops_the_workers(world, cloud):
    job = await running_pair(world, autostop=AutostopFlags(30, down=True))
    delete(cloud, HEAD)
    assert await rests_with_its_worker_stopped(world)
    assert world.job(job).status == "FAILED_DRIVER"
    assert world.job(job).reason == world.cluster().reason
    assert world.job(job).reason.startswith("Its head was deleted from outside.")

    again = await world.ended(await submit(world))
    assert "`down train`" in again.reason
    assert await rests_with_its_worker_stopped(world)
    assert not cloud.calls["start"]

    world.broker.control.down(OWNER, ["train"], purge=False)
    await world.until(lambda: world.cluster() is None, 60)
    assert cloud.nodes == {}


@with_vms
async def test_a_head_is_not_given_up_while_its_provider_cannot_be_asked(world, cloud):
    job = await running_pair(world)
    cloud.errors["list_nodes"] = OUTAGE
    delete(cloud, HEAD)
    await asyncio.sleep(60)
    assert (world.job(job).status, cloud.nodes[WORKER].state) == ("RUNNING", NodeState.RUNNING)
    cloud.errors.clear()
    assert await rests_with_its_worker_stopped(world)


@with_vms
async def test_autodown_deletes_headless_workers_that_would_bill_while_stopped(world, cloud):
    cloud.offer_fields = {"stop_ends_bill": False}
    job = await running_pair(world, autostop=AutostopFlags(30, down=True))
    delete(cloud, HEAD)
    await world.until(lambda: world.cluster() is None, 60)
    assert (world.job(job).status, cloud.nodes) == ("FAILED_DRIVER", {})


@with_vms
async def test_without_autodown_they_are_kept_and_said_to_bill(world, cloud):
    cloud.offer_fields = {"stop_ends_bill": False}
    await running_pair(world, {"autostop": False})
    delete(cloud, HEAD)
    assert await rests_with_its_worker_stopped(world)
    assert "bill while they are stopped" in world.cluster().reason


@with_vms
async def test_a_result_on_a_stopped_head_is_not_awaited_once_that_is_gone(world, cloud):
    job = await running_pair(world)
    nodes = list(cloud.nodes.values())
    asyncio.get_running_loop().call_later(5, cloud.set_state, nodes, NodeState.STOPPED)
    await world.restart(after_seconds=10)
    await world.until(lambda: world.cluster().status == "STOPPED", 60)
    assert "`start train` collects it" in world.job(job).reason
    delete(cloud, HEAD)
    await world.broker.refresh(OWNER, ())
    assert world.job(job).status == "FAILED_DRIVER"

    world.broker.control.start(OWNER, ["train"], Config(), None)
    assert await rests_with_its_worker_stopped(world)
    assert not cloud.calls["start"]


@with_vms
async def test_an_exec_does_not_wait_for_a_worker_that_is_gone(world, cloud):
    await running_pair(world)
    delete(cloud, WORKER)
    await world.broker.refresh(OWNER, ())
    job = await submit(world, "exec")
    await world.until(lambda: world.job(job).status == "FAILED_DRIVER", 60)
    assert world.job(job).reason == "Only 1 of its 2 nodes are left. Take it down and launch again."
    assert cloud.nodes[HEAD].state is NodeState.RUNNING
