"""`event_callback`, run by a real shell on the real clock, for rows that the test moves itself."""

import asyncio
import functools
from unittest import mock

import psutil
from sqlalchemy import select

from node_runtime.wire import to_json
from sky_jupyter.broker.broker import open_parts
from sky_jupyter.broker.managed import story, story_callbacks
from sky_jupyter.broker.managed.story_log import StoryLog
from sky_jupyter.home import Home
from sky_jupyter.managed_records import ManagedJobStatus
from sky_jupyter.managed_submission import ManagedSubmission
from sky_jupyter.state.managed_models import ManagedJob, Stage
from sky_jupyter.state.managed_queries import describe_managed_jobs, release_spec
from sky_jupyter.state.models import Secret
from sky_jupyter.state.story_models import Callback
from tests.support.simulated_jobs import stage

PENDING = ManagedJobStatus.PENDING


class Scene:
    def __init__(self, parts, folder):
        self.parts, self.out = parts, folder / "out"
        self.callbacks = story_callbacks.Callbacks(parts)

    def record(self, script):
        task = {"envs": {"OUT": str(self.out)}, "secrets": {"TOKEN": "hunter2"}}
        spec = to_json(ManagedSubmission("n", [stage(event_callback=script, **task)]))
        with self.parts.database.write() as session:
            job = ManagedJob(id="j", owner="me", number=7, name="n", token="t", task_hash="")
            job.spec_id = self.parts.vault.put(session, "me", spec).id
            job.status, job.submitted_at = PENDING, 0
            session.add(job)
            session.flush()
            fields = {"number": 0, "name": "a; b", "task_id": "id", "resources": ""}
            session.add(Stage(id="s", managed_id="j", status=PENDING, **fields))

    def become(self, *statuses):
        for status in map(ManagedJobStatus, statuses):
            with self.parts.database.write() as session:
                job, row = session.get_one(ManagedJob, "j"), session.get_one(Stage, "s")
                row.status = status
                row.recoveries += status == "RECOVERING"
                if status.is_final:
                    job.ended_at = 1
                    release_spec(session, job)
                story.account(self.parts, session, job)

    def rows(self, kind):
        with self.parts.database.read() as session:
            return session.scalars(select(kind)).all()

    async def controller_log(self):
        """Once nothing is owed."""
        await until(lambda: not self.rows(Callback))
        with self.parts.database.read() as session:
            (job,) = describe_managed_jobs(session, self.rows(ManagedJob))
        return b"".join(it for _, it in StoryLog(self.parts, job, controller=True).read(0)).decode()


async def until(holds):
    async with asyncio.timeout(60):
        while not holds():
            await asyncio.sleep(0.01)


def in_a_scene(test):
    def run(tmp_path):
        async def with_callbacks():
            home = Home(tmp_path / "home")
            home.broker.mkdir(parents=True)
            scene = Scene(open_parts(home), tmp_path)
            scene.callbacks.start()
            try:
                await test(scene)
            finally:
                await scene.callbacks.close()
                scene.parts.database.close()

        asyncio.run(with_callbacks())

    functools.update_wrapper(run, test)
    del run.__wrapped__
    return run


@in_a_scene
async def test_it_hears_each_change_in_order_and_leaves_no_secret(scene):
    scene.record('echo "$JOB_ID $TASK_ID $TASK_NAME $JOB_STATUS" >> $OUT; echo $TOKEN; exit 3')
    scene.become("STARTING", "RUNNING", "RUNNING", "RECOVERING", "RUNNING", "FAILED_SETUP")
    log = await scene.controller_log()
    words = ["STARTING", "STARTED", "RECOVERING", "RECOVERED", "FAILED"]
    assert scene.out.read_text().splitlines() == [f"7 0 a; b {word}" for word in words]
    assert "event_callback for FAILED exited with 3: ********" in log
    assert "hunter2" not in log
    assert scene.rows(Secret) == []


@in_a_scene
async def test_one_that_a_restart_cut_short_is_run_again(scene):
    scene.record("[ -e $OUT ] || { echo $$ > $OUT; exec sleep 600; }; echo $JOB_STATUS >> $OUT")
    scene.become("STARTING", "SUCCEEDED")
    await until(lambda: scene.out.exists() and scene.out.read_text())
    await scene.callbacks.close()
    scene.callbacks = story_callbacks.Callbacks(scene.parts)
    scene.callbacks.start()
    await scene.controller_log()
    pid, *heard = scene.out.read_text().split()
    assert heard == ["STARTING", "SUCCEEDED"]
    await until(lambda: not psutil.pid_exists(int(pid)))


@in_a_scene
async def test_one_that_prints_for_ever_is_killed_and_the_next_is_tried(scene):
    scene.record("yes $TOKEN")
    with mock.patch.object(story_callbacks, "PATIENCE_SECONDS", 0.1):
        scene.become("STARTING", "CANCELLED")
        log = await scene.controller_log()
    assert log.count("was killed after") == 2
    assert len(log) < 6000
    assert "hunt" not in log
