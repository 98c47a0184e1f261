"""Which version a service ends at when a rollout goes wrong, and what its user is told."""

import asyncio
import re

import pytest

from node_runtime.errors import AgentRefused
from sky_jupyter.broker.launching import read_request
from sky_jupyter.broker.serving.gateway_site import choose_gateway
from sky_jupyter.client.rollout import Rollout
from sky_jupyter.commands.service_views import SERVICE_COLUMNS
from sky_jupyter.service_records import GatewayOptions, ServiceSubmission
from sky_jupyter.spec import Task
from sky_jupyter.submission import Submission
from tests.support.simulated_services import now, serving, watching_traffic
from tests.support.simulation import OWNER

FROM_ZERO = {"min_replicas": 0, "max_replicas": 1, "target_qps_per_replica": 1}


def shown_version(world):
    return next(each for each in SERVICE_COLUMNS if each.title == "Version").cell(world.service)


def version_statuses(world):
    return [each.status for each in world.service.versions]


async def starting(world, number):
    await world.until(lambda: world.statuses().get(number) == "STARTING")
    return world.cloud.agent(number)


@serving
async def test_a_version_that_never_took_over_is_neither_counted_nor_gone_back_to(world):
    await world.deploy("up", replicas=2)
    with watching_traffic(world) as seen:
        await world.send("update", "hang", replicas=2, given={"mode": "blue_green"})
        agent = await starting(world, 3)
        await asyncio.sleep(6)
        agent.is_serving = True
        await world.until(lambda: world.statuses()[3] == "READY")
        assert (world.service.ready_replicas, shown_version(world)) == (2, "1 (2 deploying)")
        assert world.replica(3).standby
        assert "standby" in world.replica(3).reason

        await world.deploy("update", "crash", replicas=2)
        await asyncio.sleep(10)
    assert set(map(tuple, seen)) == {(1, 1)}
    assert version_statuses(world) == ["DEPLOYED", "SUPERSEDED", "FAILED"]
    assert shown_version(world) == "1 (3 failed)"
    back = world.broker.services.admission.roll_back(OWNER, "web", "token", None, None).service
    assert (back.versions[-1].rollback_of, back.reason) == (1, None)


@pytest.mark.exhaustive
@serving
async def test_a_version_that_took_over_is_gone_back_to_while_the_last_one_still_drains(world):
    await world.deploy("up")
    world.cloud.in_flight = {1: 1}
    await world.send("update", "serve 2", max_surge=2)
    await world.until(lambda: "to end 1 request." in world.text())
    await world.deploy("update", "crash", max_surge=2)
    assert version_statuses(world) == ["SUPERSEDED", "DEPLOYED", "FAILED"]


@pytest.mark.exhaustive
@serving
async def test_a_version_that_may_scale_to_zero_is_deployed_only_once_it_was_ready(world):
    await world.deploy("up", replica_policy=FROM_ZERO)
    assert "Replica 1 is READY" in world.text()
    await world.until(lambda: world.service.status == "NO_REPLICA", seconds=30)
    assert (await world.deploy("update", "crash", replica_policy=FROM_ZERO)).status == "FAILED"

    world.cloud.doomed, world.cloud.proposal = [3], 1
    await world.until(lambda: world.statuses().get(4) == "READY", seconds=60)
    assert world.replica(4).version == 1


@pytest.mark.exhaustive
@serving
async def test_an_update_whose_replicas_keep_failing_is_undone_with_no_gap(world):
    await world.deploy("up", replicas=2)
    world.cloud.doomed = [4, 5, 6]
    with watching_traffic(world) as seen:
        await world.send("update", "serve 2", replicas=2)
        await world.until(lambda: world.version(2).status == "FAILED", seconds=120)
        await world.until(lambda: [each.version for each in world.ready()] == [1, 1], seconds=60)
    assert min(map(len, seen)) == 2
    assert world.service.reason.startswith("Version 2 failed. Its replicas keep failing. Replica 6")


@serving
async def test_a_first_version_that_works_in_part_ends_the_wait_serves_and_can_recover(world):
    await world.send("up", "hang", replicas=2)
    first, second = [await starting(world, number) for number in (1, 2)]
    await asyncio.sleep(6)
    first.is_serving, world.cloud.doomed = True, [3, 4]
    await world.until(world.ready)
    second.end(1)
    await world.until(lambda: Rollout(world.service, 1).has_failed, seconds=120)
    assert (world.service.status, world.statuses()[1]) == ("READY", "READY")
    last = await starting(world, 5)
    await asyncio.sleep(6)
    last.is_serving = True
    await world.until(lambda: world.version(1).status == "DEPLOYED", seconds=10)
    assert world.service.reason is None


@pytest.mark.exhaustive
@serving
async def test_replicas_that_a_failed_change_of_settings_took_over_are_given_back(world):
    await world.deploy("up")
    world.cloud.doomed = [2, 3, 4]
    await world.send("update", replicas=2)
    await world.until(lambda: world.version(2).status == "FAILED", seconds=120)
    await asyncio.sleep(15)
    assert [(each.id, each.version) for each in world.ready()] == [(1, 1)]


@serving
async def test_a_version_outlives_a_reboot_during_its_first_start(world):
    await world.send("up")
    (await starting(world, 1)).end(None)
    assert (await world.settled(1)).status == "DEPLOYED"


@pytest.mark.exhaustive
@serving
async def test_a_reboot_is_not_a_versions_fault_unless_it_comes_each_time(world):
    await world.send("up", "hang", replicas=3)
    for agent in [await starting(world, number) for number in (1, 2, 3)]:
        agent.end(None)
    agent = await starting(world, 4)
    assert world.version(1).status == "DEPLOYING"
    agent.end(None)
    (await starting(world, 7)).end(None)
    await world.until(lambda: world.version(1).status == "FAILED", seconds=10)


@serving
async def test_a_port_that_another_broker_takes_first_is_no_failure(world):
    await world.send("up")
    while world.version(1).status == "DEPLOYING":
        assert not Rollout(world.service, 1).has_failed
        for node, agent in world.cloud.agents.items():
            if world.cloud.ports[node] == [30001]:
                agent.refusal = AgentRefused(409, "Port 30001 is taken.")
        await asyncio.sleep(0.25)
    assert (world.version(1).status, "is made again" in world.text()) == ("DEPLOYED", True)


@serving
async def test_a_gateway_fault_that_lasts_ends_the_wait_and_says_how_to_stop_paying(world):
    await world.send("up")
    while not world.cloud.agents:
        await asyncio.sleep(0.25)
    world.cloud.agent("gateway").refusal = AgentRefused(500, "Its disk is full.")
    await world.until(lambda: Rollout(world.service, 1).has_failed, seconds=200)
    message = Rollout(world.service, 1).failure(None).message
    assert re.search(r"(?s)disk is full.*still being tried.*serve down web", message)


@serving
async def test_a_replica_whose_job_never_reached_its_node_is_removed_at_once(world):
    await world.send("up")
    await world.until(lambda: world.cloud.node(1))
    handed_over = asyncio.Event()

    async def never_arrives(spec):
        handed_over.set()
        await asyncio.Event().wait()

    world.cloud.agent(1).submit = never_arrives
    await handed_over.wait()
    began = now()
    await world.down()
    assert now() - began < 12


@pytest.mark.exhaustive
@serving
async def test_an_update_with_no_change_says_so_and_relaunches_when_asked(world):
    await world.deploy("up")
    assert "Nothing differs" in (await world.send("update")).notices[0].message
    await world.deploy("update", given={"rerun": True})
    assert [(each.id, each.version) for each in world.ready()] == [(2, 3)]


@serving
async def test_brokers_on_one_machine_do_not_all_choose_the_same_port(world):
    parts = world.broker.parts
    parts.providers.is_embedded = lambda name: name == "oci"
    submission = Submission("token", "launch", "web", {})
    request = read_request(parts, OWNER, submission, Task(run="serve"))
    choices = [await choose_gateway(parts, request, GatewayOptions()) for _ in range(6)]
    assert len({repr(each.wanted.ports) for each in choices}) > 1


@serving
async def test_a_dry_run_prices_the_spare_replicas_at_both_ends(world):
    policy = {**FROM_ZERO, "min_replicas": 1, "max_replicas": 3, "num_overprovision": 1}
    submission = Submission("t", "up", "web", {"run": "x", "service": {"replica_policy": policy}})
    sent = ServiceSubmission(submission, gateway=GatewayOptions("oci"))
    plan = await world.broker.services.admission.plan(OWNER, sent)
    assert [note.partition(" like")[0] for note in plan.notes] == [
        "With 2 replicas",
        "With 4 replicas",
    ]
