"""Which names the SSH config takes, and that it follows the clusters."""

import asyncio
import base64
import hmac

import sky_jupyter as sky
from sky_jupyter.broker.ssh_config import keep_ssh_config
from sky_jupyter.home import Home, user_name
from sky_jupyter.ssh_hosts import SshFolder
from sky_jupyter.state.database import Database


def hosts(folder):
    return [x[5:] for x in folder.config.read_text().splitlines() if x.startswith("Host ")]


def test_the_users_other_hosts_keep_their_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = SshFolder(Home(tmp_path))
    folder.path.mkdir()
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text(f"{folder.include_line}\nInclude more\nHost *\n")
    (tmp_path / ".ssh/more").write_text("host=lab other\n")
    digest = base64.b64encode(hmac.digest(b"salt", b"rack", "sha1")).decode()
    (tmp_path / ".ssh/known_hosts").write_text(f"|1|c2FsdA==|{digest} k\n[gpu]:22,x k\n")
    counts = {"train": 2, "lab": 1, "rack": 1, "gpu": 1, "example.com": 1}
    for _ in range(2):
        assert folder.write_config(counts) == ["example.com", "gpu", "lab", "rack"]
    assert hosts(folder)[2:] == [
        "lab.sky",
        "rack.sky",
        "train train.sky",
        "train-worker1 train-worker1.sky",
    ]


def test_a_starting_broker_brings_the_config_up_to_date(own_home):
    sky.launch(sky.Task(run="true"), "fresh-one").wait(60)
    sky.api_stop()
    folder = SshFolder(Home(own_home))
    folder.path.mkdir()
    folder.write_config({"gone": 1})

    async def start():
        database = Database(Home(own_home).database)
        keeper = asyncio.create_task(keep_ssh_config(database, Home(own_home), user_name()))
        await asyncio.sleep(0)
        keeper.cancel()
        database.close()

    asyncio.run(start())
    assert hosts(folder) == ["fresh-one fresh-one.sky"]
