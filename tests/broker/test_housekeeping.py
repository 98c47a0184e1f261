import asyncio

from sky_jupyter.state import event_log
from tests.support.simulation import World, simulate


def test_old_events_go_and_a_cursor_before_them_cannot_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "KEPT_EVENTS", 2)

    async def make_events():
        async with World(tmp_path) as world:
            await world.ended(await world.submit("launch", 1))
            await asyncio.sleep(700)
        return world.broker.parts

    parts = simulate(make_events())

    with parts.database.read() as session:
        latest = event_log.latest_cursor(session)
        resumable = [n for n in range(latest + 3) if event_log.can_resume(session, n)]
    parts.database.close()
    assert resumable[0] > 3
    assert resumable == list(range(resumable[0], latest + 1))
    assert len(resumable) >= 3
