"""What takes time or a restart to see, on a fake clock."""

import asyncio
import dataclasses
from unittest import mock

import pytest

from sky_jupyter.broker.team.requests import KEPT_SECONDS
from sky_jupyter.broker.team.team import Team
from sky_jupyter.errors import NotAuthorized
from sky_jupyter.server.identity import Door
from sky_jupyter.spec import Config
from sky_jupyter.team_records import Role
from tests.support.simulation import OWNER, World, in_world

SHARED = Config.from_json({"broker": {"shared": True}})


def in_a_world(test):
    return in_world(World, test)


def team_of(world, **changes):
    """A new one each time, as after a restart."""
    return Team(dataclasses.replace(world.broker.parts, **{"config": SHARED, **changes}), OWNER)


@in_a_world
async def test_an_expiry_ends_what_is_open(world):
    team, ended = world.broker.team, asyncio.Queue()
    token = team.tokens.create(team.users.home_owner, world.broker.home_owner, "", 3600).secret
    door = Door(world.broker, "private")
    with door.watching(token, await door.identify(token), ended.put_nowait):
        await asyncio.sleep(3500)
        assert ended.empty()
        assert "has expired" in (await ended.get()).message


@in_a_world
async def test_an_expiry_is_still_noticed_after_a_check_has_failed(world):
    team, ended = world.broker.team, asyncio.Queue()
    token = team.tokens.create(team.users.home_owner, world.broker.home_owner, "", 3600).secret
    door = Door(world.broker, "private")
    with door.watching(token, await door.identify(token), ended.put_nowait):
        with mock.patch.object(team.tokens, "person", side_effect=OSError("disk I/O")) as failing:
            await asyncio.sleep(100)
        assert failing.called
        assert ended.empty()
        assert "has expired" in (await asyncio.wait_for(ended.get(), 4000)).message


@in_a_world
async def test_tokens_outlast_a_restart_but_not_the_end_of_sharing(world):
    team = team_of(world)
    team.users.add("ann", Role.VIEWER)
    token = team.tokens.create(team.users.home_owner, "ann", "", None).secret
    assert team_of(world).tokens.person(token).role is Role.VIEWER
    with pytest.raises(NotAuthorized, match="no longer shared"):
        team_of(world, config=Config()).tokens.person(token)


@in_a_world
async def test_the_hub_cannot_vouch_for_the_brokers_own_users(world):
    team = team_of(world)
    team.users.add("ann", None)
    for name in (OWNER, "ann"):
        with pytest.raises(NotAuthorized, match="of its own"):
            team.users.from_hub(name, Role.USER)


@in_a_world
async def test_a_request_that_the_broker_died_under_is_on_record_until_it_is_old(world):
    team = team_of(world)
    owner = team.users.home_owner
    team.requests.begin(OWNER, "ann", "POST /clusters/down", print)
    now = [world.broker.parts.now()]
    requests = team_of(world, now=lambda: now[0]).requests
    assert [each.status for each in requests.listing(owner, "ann", 50)] == ["INTERRUPTED"]

    now[0] += KEPT_SECONDS + 1
    requests.finish(requests.begin(OWNER, None, "POST /jobs", print), "", 200, None)
    assert [each.action for each in requests.listing(owner, None, 50)] == ["POST /jobs"]


@in_a_world
async def test_only_work_that_is_looked_after_counts_as_activity(world):
    team = world.broker.team
    assert not team.is_supervising(OWNER)
    job = await world.submit("launch", 100)
    await world.until(lambda: world.job(job).status == "RUNNING")
    assert team.is_supervising(OWNER)
    assert not team.is_supervising("ann")
    await world.ended(job)
    world.broker.control.stop(OWNER, ["train"])
    assert team.is_supervising(OWNER)
    await world.until(lambda: world.cluster().status == "STOPPED")
    assert not team.is_supervising(OWNER)
