"""Users, tokens and the record of requests, on a real shared broker."""

import json
import shlex
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from IPython.core.formatters import DisplayFormatter

import sky_jupyter as sky
from sky_jupyter.client import Client
from sky_jupyter.commands.cli import main
from sky_jupyter.server.proxy.tunnel import UPGRADE_HEADERS
from tests.support.team import SharedBroker
from tests.support.waiting import eventually, until_file


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SharedBroker(tmp_path_factory.mktemp("shared")) as broker:
        yield broker
    Client(broker.home).api_stop()


@pytest.fixture
def cli(monkeypatch, capfd):
    monkeypatch.delenv("JPY_PARENT_PID", raising=False)

    def run(line, code=0):
        returned = main(shlex.split(line))
        said = capfd.readouterr()
        assert returned == code, said.err
        return said

    return run


@pytest.fixture
def become(broker, monkeypatch, tmp_path):
    monkeypatch.setenv("SKY_JUPYTER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SKY_JUPYTER_URL", broker.address.url)
    return lambda token=broker.address.token: monkeypatch.setenv("SKY_JUPYTER_TOKEN", token)


def test_a_user_is_added_let_in_and_shut_out(broker, cli, become):
    become()
    cli("api user add ann")
    token = cli("api token create --user ann --note laptop --expires 90d").out.strip()
    become(token)
    assert [(each.name, each.role) for each in sky.list_users()] == [("ann", "user")]
    (mine,) = sky.list_tokens()
    assert (mine.note, mine.expires_at - mine.created_at) == ("laptop", pytest.approx(90 * 86400))
    assert mine.used_at
    assert sky.create_token().info.expires_at is not None
    assert "cannot outlast" in cli("api token create --expires 91d", code=1).err
    assert "admin" in cli("api user role ann admin", code=1).err

    become()
    cli("api user role ann viewer")
    assert broker.http(token).get("/info").json()["role"] == "viewer"
    cli("api user rm ann -y")
    assert "was removed" in broker.http(token).get("/info").json()["message"]
    cli("api user add ann")
    assert "was revoked" in broker.http(token).get("/info").json()["message"]
    assert "REVOKED" in cli("api token ls --user ann").out
    for path in (broker.home.broker_log, *broker.home.broker.glob("state.db*")):
        assert token.encode() not in path.read_bytes(), path


@pytest.mark.parametrize("how", ["revoke", "role", "remove"])
def test_an_open_stream_ends_with_the_right_that_opened_it(broker, become, how):
    user = broker.http(broker.add(how))
    become()
    with user.stream("GET", "/events") as stream:
        lines = stream.iter_lines()
        assert next(lines).startswith("id: ")
        if how == "revoke":
            sky.revoke_token(sky.list_tokens(how)[0].id)
        elif how == "role":
            sky.set_user_role(how, "viewer")
        else:
            sky.remove_user(how)
        with pytest.raises(httpx.TransportError):
            # Each is a heartbeat, a second after the last.
            list(zip(lines, range(120), strict=False))


def test_tokens_and_requests_of_others_are_out_of_a_users_reach(broker, become):
    cat, dan, eve = broker.add("cat"), broker.add("dan"), broker.add("eve", "admin")
    become(cat)
    sky.set_secret("KEY", "hunter22")
    (token,), (request,) = sky.list_tokens(), sky.api_status()
    become(dan)
    for hidden in (lambda: sky.revoke_token(token.id), lambda: sky.api_cancel(request.id)):
        with pytest.raises(sky.NotFound):
            hidden()
    for refused in (sky.create_token, sky.list_tokens, sky.api_status, sky.remove_user):
        with pytest.raises(sky.NotAuthorized):
            refused("cat")
    become(eve)
    with pytest.raises(sky.NotAuthorized, match="the broker's owner"):
        sky.create_token(sky.list_users()[0].name)


def test_changes_and_refusals_are_recorded_without_their_secrets(broker, cli, become):
    fay, viewer = broker.add("fay"), broker.add("gus", "viewer")
    become(fay)
    sky.set_secret("KEY", "hunter22")
    broker.http(fay).post("/clusters/down", json={"names": ["no\x00such"]})
    broker.http(fay).post("/users", json={"name": "friend"})
    sky.status(refresh=True)
    assert [(each.action, each.status) for each in sky.api_status()] == [
        ("POST /users", "REFUSED"),
        ("POST /clusters/down", "REFUSED"),
        ("PUT /secrets/KEY", "SUCCEEDED"),
    ]
    down = sky.api_status(limit=2)[-1]
    assert down.subject == "no such"
    assert "fay asked: POST /clusters/down" in cli(f"api logs {down.id}").out
    assert "had ended already" in cli(f"api cancel {down.id}").err

    become(viewer)
    shown = cli("api status --user fay --json").out
    assert "hunter22" not in shown
    assert [each["error"] for each in json.loads(shown)] == [
        None,
        "NotAuthorized",
        "NotFound",
        None,
    ]


def test_a_token_never_lands_in_a_notebook(cli, become, monkeypatch, tmp_path):
    become()
    made = sky.create_token()
    assert made.secret not in str(DisplayFormatter().format(made))
    assert made.secret not in cli(f"api token revoke {made.secret}", code=2).err

    monkeypatch.setenv("JPY_PARENT_PID", "1")
    said = cli("api token create")
    (file,) = (tmp_path / "home").glob("token-*")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert file.read_text().strip() not in said.out + said.err
    become(file.read_text())
    assert sky.api_info().role == "admin"


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("api user add ../x", 2, "cannot name a user"),
        ("api user rm no-one -y", 102, "no user 'no-one'"),
        ("api user role no-one king", 2, "no role 'king'"),
        ("api token create --user no-one", 102, "no user"),
        ("api token create --expires 0", 2, "in the future"),
        ("api status --limit 99999", 2, "from 1 to 10,000"),
        ("api logs 000000000000", 102, "no request"),
    ],
)
def test_bad_input_is_refused_by_name(cli, become, line, code, words):
    become()
    assert words in cli(line, code).err


@pytest.mark.exhaustive
def test_a_launchs_request_shows_its_jobs_log_and_cancels_it(own_home, cli, tmp_path):
    task = sky.Task(run=f"echo hello; {until_file(tmp_path / 'never')}")
    (tmp_path / "work").mkdir()
    task.workdir = str(tmp_path / "work")
    for launch in (lambda: sky.launch(task, "train"), lambda: sky.jobs.launch(task)):
        before = len(sky.api_status())
        job = launch()
        eventually(lambda job=job: "hello" in job.logs())
        request, *older = sky.api_status()
        assert (request.status, len(older)) == ("RUNNING", before)
        assert "hello" in cli(f"api logs {request.id}").out
        cli(f"api cancel {request.id}")
        assert job.wait(60) == "CANCELLED"
        assert "CANCELLED" in cli(f"api status {request.id}").out
    assert "broker.shared" in cli("api user add ann", code=1).err


@pytest.mark.exhaustive
def test_a_request_that_hangs_can_be_cancelled(own_home):
    with socket.create_server(("127.0.0.1", 0)) as mute, ThreadPoolExecutor() as threads:
        config = f"admin_policy: http://127.0.0.1:{mute.getsockname()[1]}\n"
        with SharedBroker(own_home, config + "broker: {policy_timeout_seconds: 120}\n"):
            launching = threads.submit(sky.launch, sky.Task(run="true"), "train")
            (request,) = eventually(sky.api_status)
            sky.api_cancel(request.id)
            assert "was cancelled" in str(launching.exception(60))
    assert [(each.subject, each.status) for each in sky.api_status()][-1] == ("train", "CANCELLED")
    assert sky.status() == []


@pytest.mark.exhaustive
def test_revoking_ends_a_two_way_stream(own_home):
    with SharedBroker(own_home, "{}") as broker:
        serve = f"{sys.executable} -u -m http.server -b 127.0.0.1 $SKY_JUPYTER_PORT"
        job = sky.launch(sky.Task(run=serve), "web")
        eventually(lambda: "Serving HTTP" in job.logs())
        forward = broker.admin.post("/forwards", json={"cluster": "web", "trust": True}).json()
        token, route = sky.create_token(), f"/forwards/{forward['id']}/connect"
        with broker.http(token.secret).stream("POST", route, headers=UPGRADE_HEADERS) as answer:
            assert answer.status_code == 101
            sky.revoke_token(token.info.id)
            assert answer.extensions["network_stream"].read(1, timeout=60) == b""
    assert "Traceback" not in sky.api_logs()
