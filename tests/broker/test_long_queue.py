"""A submission does not pay for the jobs ahead of it. Rows are counted, and nothing is timed."""

import contextlib
import uuid

import pytest
from sqlalchemy import event

from sky_jupyter.errors import UsageError
from sky_jupyter.state.models import Job
from sky_jupyter.submission import Submission
from tests.support.simulated_buckets import with_buckets
from tests.support.simulation import OWNER


@contextlib.contextmanager
def loaded_jobs():
    numbers = set()

    def note(job, _context):
        numbers.add(job.number)

    event.listen(Job, "load", note)
    try:
        yield numbers
    finally:
        event.remove(Job, "load", note)


async def exec_with(world, files):
    task = {"run": "600", "workdir": "."}
    asked = Submission(uuid.uuid4().hex, "exec", "train", task, workdir=world.upload(files))
    return (await world.broker.admission.admit(OWNER, asked)).job


@with_buckets
async def test_admitting_a_job_loads_none_of_those_ahead_of_it(world):
    ahead = [await world.submit(verb, 600) for verb in ("launch", "exec", "exec")]
    await world.running(ahead[-1])

    with loaded_jobs() as loaded:
        await world.submit("exec", 600)
        await exec_with(world, {"train.py": ""})

    assert loaded.isdisjoint(job.id for job in ahead)


@with_buckets
async def test_a_workdir_is_kept_out_of_a_bucket_that_a_waiting_job_will_mount(world):
    await world.create("data", {"labels": "real"})
    waiting = await world.launch({"~/sky_workdir/data": {"name": "data"}})
    assert world.job(waiting).status == "INIT"

    with pytest.raises(UsageError, match="include 'data/labels'"):
        await exec_with(world, {"data/labels": "sample"})
