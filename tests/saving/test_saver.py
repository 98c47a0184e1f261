"""A job's folders reach their keepers before it ends, whatever happens to its cluster."""

import asyncio

import pytest

from node_runtime.buckets.errors import UNDRAINED_STATUS
from node_runtime.errors import AgentRefused
from node_runtime.lifecycle import last_words
from node_runtime.wire import JobReport
from sky_jupyter.broker.saving.contract import Folder
from sky_jupyter.broker.saving.holding import has_only_copy
from sky_jupyter.broker.saving.job_saver import PATIENCE_SECONDS
from sky_jupyter.broker.storage import mounts
from sky_jupyter.client.operation import Operation
from sky_jupyter.errors import SkyError, StorageDenied
from sky_jupyter.providers import NodeState, Trouble, TroubleKind
from sky_jupyter.records import ClusterStatus, JobStatus
from sky_jupyter.spec import Config
from sky_jupyter.state.models import Cluster
from sky_jupyter.submission import Output
from tests.support.simulated_pods import PodCloud, submit
from tests.support.simulation import OWNER, World, simulate

OUT = Folder("out")
ESSENTIAL = Folder("out", is_essential=True)
RESULT = {0: {"a": b"one"}}
DENIED = StorageDenied("The key was refused.")


@pytest.fixture
def play(tmp_path, shelf):
    def play(folder, story, seconds=5):
        async def run():
            shelf.wanted = [folder] if folder else []
            async with World(tmp_path / "broker") as world:
                job = await world.submit("launch", seconds)
                await world.until(lambda: world.job(job).status is JobStatus.RUNNING)
                write(world, "a", b"one")
                await story(world, job)

        simulate(run())

    return play


def agent(world):
    return world.cloud.agents["n1"]


def write(world, name, content):
    agent(world).path("out").mkdir(parents=True, exist_ok=True)
    agent(world).path(f"out/{name}").write_bytes(content)


async def until_reason(world, job, words):
    await world.until(lambda: words in (world.job(job).reason or ""))


async def down(world, purge=False):
    await world.ask(lambda broker: broker.control.down(OWNER, ["train"], purge=purge))


def mount(world, job, *, is_relayed):
    with world.broker.parts.database.write() as session:
        cluster = session.get_one(Cluster, job.cluster_id)
        mounts.put(cluster, mounts.Mount("out", "s3://bucket", "MOUNT", is_relayed))


def is_only_copy(world, job):
    with world.broker.parts.database.read() as session:
        return has_only_copy(session, job.cluster_id)


def test_a_job_shows_as_running_until_its_folder_is_kept(play, shelf):
    async def story(world, job):
        shelf.seconds = 60
        await until_reason(world, job, "Saving out.")
        assert (world.job(job).status, world.job(job).exit_code) == (JobStatus.RUNNING, None)

        ended = await world.ended(job)
        assert (ended.status, ended.exit_code, ended.reason) == (JobStatus.SUCCEEDED, 0, None)
        assert [(each.files, each.is_final) for each in shelf.kept] == [(RESULT, True)]
        assert not is_only_copy(world, job)

    play(OUT, story)


def test_a_job_with_no_folders_asks_its_node_for_nothing(play):
    async def story(world, job):
        agent(world).call = None
        assert (await world.ended(job)).status is JobStatus.SUCCEEDED
        await down(world)
        await world.until(lambda: world.cluster() is None, seconds=10)

    play(None, story)


def test_a_keeper_hears_that_no_node_has_the_folder(play, shelf):
    async def story(world, job):
        assert (await world.ended(job)).status is JobStatus.SUCCEEDED
        assert [each.files for each in shelf.kept] == [{}]

    play(Folder("~/nowhere"), story)


def test_a_running_job_is_saved_only_when_its_folder_has_changed(play, shelf):
    async def story(world, job):
        await asyncio.sleep(35)
        write(world, "a", b"two")
        await world.ended(job)
        seen = [(each.files[0]["a"], each.is_final) for each in shelf.kept]
        assert seen == [(b"one", False), (b"two", False), (b"two", True)]

    play(Folder("out", every_seconds=10), story, seconds=70)


def test_trouble_with_a_periodic_save_shows_for_as_long_as_it_lasts(play, shelf):
    async def story(world, job):
        shelf.error = DENIED
        await until_reason(world, job, "The key was refused.")
        shelf.error = None
        await world.until(lambda: world.job(job).reason is None)
        assert (world.job(job).status, shelf.kept[0].files) == (JobStatus.RUNNING, RESULT)

    play(Folder("out", every_seconds=5), story, seconds=100)


def test_the_next_broker_finishes_a_save(play, shelf):
    async def story(world, job):
        shelf.seconds = 60
        await until_reason(world, job, "Saving out.")
        await world.restart(after_seconds=100)
        assert shelf.kept == []

        assert (await world.ended(job)).status is JobStatus.SUCCEEDED
        assert [each.files for each in shelf.kept] == [RESULT]

    play(ESSENTIAL, story)


@pytest.mark.parametrize(
    ("folder", "status"), [(OUT, JobStatus.SUCCEEDED), (ESSENTIAL, JobStatus.FAILED_DRIVER)]
)
def test_a_keeper_that_goes_on_failing_is_given_up_and_the_node_spared(play, shelf, folder, status):
    async def story(world, job):
        shelf.error = DENIED
        await until_reason(world, job, "The key was refused. Cancelling the job gives it up.")
        ended = await world.ended(job)
        assert ended.status is status
        assert "out was not saved. The key was refused." in (ended.reason, *ended.notes)
        assert is_only_copy(world, job)

    play(folder, story)


def test_cancelling_saves_first_and_cancelling_again_gives_that_up(play, shelf):
    async def story(world, job):
        shelf.seconds = 100
        await world.ask(lambda broker: broker.control.cancel_job(OWNER, job.uid))
        await until_reason(world, job, "Saving out.")

        ended = await world.ask(lambda broker: broker.control.cancel_job(OWNER, job.uid))
        assert ended.status is JobStatus.CANCELLED
        assert "Saving was cancelled" in ended.notes[-1]
        await asyncio.sleep(200)
        assert shelf.kept == []

    play(OUT, story, seconds=100)


def test_a_node_that_is_lost_meanwhile_ends_the_job_with_what_was_lost(play, shelf):
    async def story(world, job):
        shelf.seconds = 1000
        await until_reason(world, job, "Saving out.")
        agent(world).reachable = False
        world.cloud.nodes.clear()

        ended = await world.ended(job)
        assert ended.status is JobStatus.FAILED_DRIVER
        assert ended.reason.startswith("out was not saved. Its cluster is gone.")

    play(ESSENTIAL, story)


def test_a_node_that_stops_meanwhile_gives_up_its_folder_when_it_is_started(play, shelf):
    async def story(world, job):
        shelf.seconds = 100
        await until_reason(world, job, "Saving out.")
        agent(world).reachable = False
        world.cloud.set_state(list(world.cloud.nodes.values()), NodeState.STOPPED)
        await world.until(lambda: world.cluster().status is ClusterStatus.STOPPED)
        assert "`start train` collects it" in world.job(job).reason

        agent(world).reachable = True
        await world.ask(lambda broker: broker.control.start(OWNER, ["train"], Config(), None))
        assert (await world.ended(job)).status is JobStatus.SUCCEEDED
        assert [each.files for each in shelf.kept] == [RESULT]

    play(ESSENTIAL, story)


def test_down_waits_for_a_slow_save(play, shelf):
    async def story(world, job):
        shelf.seconds = PATIENCE_SECONDS + 20
        await down(world)
        await until_reason(world, job, "Saving out.")
        assert "`down --purge` does not wait" in world.cluster().reason

        await world.until(lambda: world.cluster() is None)
        assert [each.files for each in shelf.kept] == [RESULT]
        ended = world.job(job)
        assert (ended.status, ended.reason) == (JobStatus.CANCELLED, "Its cluster was taken down.")

    play(OUT, story, seconds=100)


@pytest.mark.parametrize(
    "folder", [OUT, pytest.param(Folder("out", outlasts_job=True), marks=pytest.mark.exhaustive)]
)
def test_down_only_stops_a_cluster_whose_folder_cannot_be_saved(play, shelf, folder):
    async def story(world, job):
        if folder.outlasts_job:
            await world.ended(job)
            mount(world, job, is_relayed=True)
        shelf.error = DENIED
        await down(world)
        await world.until(lambda: world.cluster().status is ClusterStatus.STOPPED)
        assert "`down --purge train` deletes it" in world.cluster().reason
        with pytest.raises(SkyError, match="stopped and not deleted"):
            Operation(None, "down", [world.cluster()]).wait()

        await down(world)
        await world.until(lambda: world.cluster() is None)

    play(folder, story)


@pytest.mark.exhaustive
def test_down_also_spares_an_output_that_was_given_up_earlier(tmp_path, shelf):
    async def story():
        shelf.wanted, shelf.error = [OUT], DENIED
        async with World(tmp_path) as world:
            await world.ended(await world.submit("launch", 1, outputs=[Output("~/out", "/out")]))
            await down(world)
            await world.until(lambda: world.cluster().status is ClusterStatus.STOPPED)
            assert "job 1's files were not saved" in world.cluster().reason

    simulate(story())


def test_purging_does_not_wait(play, shelf):
    async def story(world, job):
        shelf.seconds = 1000
        await down(world)
        await until_reason(world, job, "Saving out.")
        await down(world, purge=True)

        await world.until(lambda: world.cluster() is None, seconds=10)
        assert world.job(job).notes[-1].startswith("out was not saved.")

    play(OUT, story, seconds=100)


@pytest.mark.parametrize(("silent_seconds", "kept"), [(60, [RESULT]), (PATIENCE_SECONDS + 100, [])])
def test_down_waits_a_while_for_a_node_that_does_not_answer(play, shelf, silent_seconds, kept):
    async def story(world, job):
        agent(world).reachable = False
        await down(world)
        await world.until(lambda: "Its folders are not saved yet." in world.cluster().reason)
        await asyncio.sleep(silent_seconds)
        agent(world).reachable = True

        await world.until(lambda: world.cluster() is None)
        assert [each.files for each in shelf.kept] == kept

    play(OUT, story, seconds=100)


def test_what_is_written_in_a_mount_after_its_job_is_saved_before_a_stop(play, shelf):
    async def story(world, job):
        await world.ended(job)
        mount(world, job, is_relayed=True)
        write(world, "b", b"from a shell")
        await world.ask(lambda broker: broker.control.stop(OWNER, ["train"]))

        await world.until(lambda: world.cluster().status is ClusterStatus.STOPPED)
        assert shelf.kept[-1].files == {0: {"a": b"one", "b": b"from a shell"}}

    play(Folder("out", outlasts_job=True), story)


@pytest.mark.exhaustive
def test_down_waits_for_a_node_to_drain_its_own_mounts_and_tells_if_it_never_does(play):
    async def refuse(**_):
        await asyncio.sleep(200)
        raise AgentRefused(UNDRAINED_STATUS, "The bucket is full.")

    async def story(world, job):
        await world.ended(job)
        mount(world, job, is_relayed=False)
        agent(world).quiesce = refuse
        await down(world)

        await world.until(lambda: "Sending its last writes" in world.cluster().reason)
        await world.until(lambda: "The bucket is full." in world.cluster().reason)
        assert world.cloud.nodes
        await world.until(lambda: world.cluster().status is ClusterStatus.STOPPED)
        assert "not deleted" in world.cluster().reason
        assert world.job(job).notes[-1].endswith("may not have been saved. The bucket is full.")

    play(None, story)


@pytest.mark.exhaustive
def test_a_broker_that_dies_at_any_moment_of_a_save_loses_nothing(tmp_path, shelf):
    async def crashes_after(moments):
        shelf.wanted, shelf.kept = [ESSENTIAL], []
        async with World(tmp_path / str(moments)) as world:
            job = await world.submit("launch", 5)
            await world.until(lambda: world.job(job).status is JobStatus.RUNNING)
            write(world, "a", b"one")
            world._life.moments = moments

            assert (await world.ended(job)).status is JobStatus.SUCCEEDED
            assert shelf.kept[-1].files == RESULT
            return world.crashes

    moments = 0
    while simulate(crashes_after(moments)):
        moments += 1
    assert moments > 5


def test_a_job_whose_pod_ended_itself_unheard_does_not_pass_for_saved(tmp_path, shelf):
    async def story():
        shelf.wanted = [ESSENTIAL]
        async with World(tmp_path, cloud=PodCloud()) as world:
            job = await submit(world, task={"run": "1000"})
            await world.until(lambda: world.job(job).status is JobStatus.RUNNING)
            words = last_words.write([JobReport(1, JobStatus.SUCCEEDED, exit_code=0)])
            by_itself = Trouble(TroubleKind.BY_ITSELF, "It ended itself.")
            world.cloud.end("west1-0", by_itself, last_words=words)

            ended = await world.ended(job)
            assert ended.status is JobStatus.FAILED_DRIVER
            assert ended.reason == "out was not saved. Its node is gone."

    simulate(story())
