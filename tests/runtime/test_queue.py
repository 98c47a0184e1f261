from dataclasses import replace

import pytest

from node_runtime.queue.capacity import Capacity
from node_runtime.queue.job import Job
from node_runtime.wire import JobSpec, JobStatus, Setup
from tests.support.agents import gate

pytestmark = pytest.mark.anyio

SHOW_GPUS = f"echo $CUDA_VISIBLE_DEVICES; {gate()}"


async def reason_of(agent, job_id, words):
    return (await agent.follow(job_id, lambda seen: words in (seen.report.reason or ""))).report


async def test_fractions_are_packed_and_whole_gpus_are_not_shared(gpu_agent):
    ids = [await gpu_agent.submit(SHOW_GPUS, gpus=gpus) for gpus in (0.5, 0.25, 1, 0, 2)]

    assert [await gpu_agent.first_line(job_id) for job_id in ids[:4]] == ["2", "2", "5", "2,5"]
    waiting = await gpu_agent.report(ids[4])
    assert waiting.status is JobStatus.PENDING
    assert waiting.reason == "Waiting for 2 GPUs, in use by jobs 1, 2, 3."
    gpu_agent.open_gate()
    assert (await gpu_agent.follow(ids[4])).log == "2,5\n"


async def test_jobs_go_by_priority_then_in_order_and_none_overtakes(gpu_agent):
    await gpu_agent.first_line(await gpu_agent.submit(f"echo; {gate()}", cpus=2))
    ids = [
        await gpu_agent.submit("true", cpus=cpus, priority=priority)
        for cpus, priority in [(2, 0), (0, 0), (2, 5), (2, 5), (2, -1)]
    ]

    reasons = [(await gpu_agent.report(job_id)).reason for job_id in ids]
    assert reasons.pop(2) == "Waiting for 2 CPUs, in use by job 1."
    assert set(reasons) == {"Waiting for the jobs ahead of it in the queue."}
    gpu_agent.open_gate()
    reports = [job.report for job in await gpu_agent.follow_all(ids)]
    assert [each.id for each in sorted(reports, key=lambda each: each.started_at)] == [
        4,
        5,
        2,
        3,
        6,
    ]


async def test_a_node_runs_two_jobs_for_each_cpu(gpu_agent):
    ids = [await gpu_agent.submit(gate()) for _ in range(5)]

    assert (await reason_of(gpu_agent, ids[4], "4 jobs at a time")).status is JobStatus.PENDING
    await gpu_agent.client.cancel(ids[0])
    await gpu_agent.follow(ids[4], lambda seen: seen.status is JobStatus.RUNNING)


async def test_nothing_starts_behind_a_setup(agent):
    await agent.submit(gate("never"), setup=Setup(f"{gate()}; echo ready > made", {}))
    behind = await agent.submit("cat made")

    await reason_of(agent, behind, "the setup of job 1")
    agent.open_gate()
    assert (await agent.follow(behind)).log == "ready\n"


async def test_a_repeated_id_changes_nothing(agent):
    first = await agent.run("echo first")

    assert await agent.client.submit(JobSpec(1, run="echo second")) == first.report
    assert await agent.client.cancel(1) == first.report
    assert (await agent.follow(1)).log == "first\n"


async def test_a_cancel_that_overtakes_its_submission_still_counts(agent):
    assert (await agent.client.cancel(1)).status is JobStatus.CANCELLED
    agent.kill()
    agent.start()

    job = await agent.run("echo too late")
    assert (job.status, job.log) == (JobStatus.CANCELLED, "")


async def test_cancelling_the_first_in_line_lets_the_next_go(gpu_agent):
    await gpu_agent.submit(gate(), gpus=1)
    blocked = await gpu_agent.submit("true", gpus=2)
    behind = await gpu_agent.submit("true", gpus=1)

    assert (await gpu_agent.client.cancel(blocked)).status is JobStatus.CANCELLED
    assert (await gpu_agent.follow(behind)).status is JobStatus.SUCCEEDED


async def test_a_waiting_job_fails_when_the_node_comes_back_too_small(gpu_agent):
    running = await gpu_agent.submit(SHOW_GPUS, gpus=2)
    waiting = await gpu_agent.submit("true", gpus=2)
    await gpu_agent.first_line(running)

    gpu_agent.config = replace(gpu_agent.config, gpus=[2])
    gpu_agent.start()

    assert "the node has 1" in (await gpu_agent.follow(waiting)).report.reason
    assert (await gpu_agent.report(running)).status is JobStatus.RUNNING


@pytest.mark.parametrize("parts", [3, 7, 10])
def test_equal_fractions_fill_a_gpu_exactly(parts):
    capacity, running = Capacity(cpus=64, gpus=[0]), []
    while gpus := capacity.pick_gpus(Job(0, gpus=1 / parts), running):
        running.append(Job(len(running), gpus=1 / parts, reserved_gpus=gpus))

    assert len(running) == parts


def test_a_node_under_half_a_cpu_still_runs_one_job():
    capacity = Capacity(cpus=0.2, gpus=[])

    assert capacity.why_not_now(Job(1), []) is None
    assert "1 job at a time" in capacity.why_not_now(Job(2), [Job(1)])
