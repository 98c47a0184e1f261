"""The routes, as another program would use them."""

import json
import re
import string
from pathlib import Path

import pytest
from hypothesis import Phase, find, settings
from hypothesis import strategies as st

import sky_jupyter as sky
from sky_jupyter.records import VERSION_HEADER
from sky_jupyter.server.routes import ROUTES

METHODS = ("GET", "POST", "PUT", "DELETE")
ALPHABET = f"/-.{string.digits}{string.ascii_lowercase}"
REPEATABLE = settings(derandomize=True, database=None, deadline=None, phases=[Phase.generate])
GROUP = r"\((?:[^()]|\([^()]*\))*\)"


def example_of(pattern):
    return find(
        st.from_regex(pattern, fullmatch=True, alphabet=ALPHABET), bool, settings=REPEATABLE
    )


def events(api, **params):
    with api.stream("GET", "/events", params=params, timeout=60) as response:
        fields = {}
        for line in response.iter_lines():
            if line and not line.startswith(":"):
                name, value = line.split(": ", 1)
                fields[name] = value
                if name == "data":
                    yield int(fields["id"]), fields["event"], json.loads(value)


@pytest.mark.parametrize("authorization", ["", "token wrong", "token"])
def test_no_route_answers_without_the_token(api, authorization):
    for pattern, handler in ROUTES:
        path = example_of(pattern)
        for method in METHODS:
            response = api.request(method, path, headers={"Authorization": authorization})
            assert response.status_code == 403, (method, handler)


def test_the_broker_serves_no_kernels_files_or_login(api):
    for path in ("/api/kernels", "/api/contents", "/api/terminals", "/login", "/lab"):
        assert api.get(api.base_url.copy_with(path=path)).status_code == 404, path
    assert api.get(api.base_url.copy_with(path="/files/secrets.key")).status_code == 404


def test_the_manual_lists_every_route():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    listed = set(re.findall(r"`(GET|POST|PUT|DELETE) (/[^`?]*)", re.sub(r"\{\w+\}", "*", manual)))
    assert listed == {
        (method, re.sub(GROUP, "*", pattern).replace(r"\.", "."))
        for pattern, handler in ROUTES[:-1]
        for method in METHODS
        if method.lower() in vars(handler)
    }


def test_events_tell_each_change_in_order_and_resume_by_cursor(api):
    cursor, kind, snapshot = next(events(api))
    assert kind == "snapshot"
    assert snapshot.keys() >= {"clusters", "jobs", "services", "managed_jobs"}
    assert not any(snapshot.values())
    sky.launch(sky.Task(run="true"), "train").wait(60)
    sky.down("train").wait(60)

    seen = []
    for number, kind, record in events(api, cursor=cursor):
        assert number == cursor + len(seen) + 1
        seen.append((kind, record["status"]))
        if record["status"] == "DELETED":
            break
    assert seen.index(("cluster", "UP")) < seen.index(("job", "SUCCEEDED"))


def test_a_cursor_that_cannot_be_resumed_gets_a_snapshot(api):
    sky.launch(sky.Task(run="true"), "train").wait(60)
    _, kind, snapshot = next(events(api, cursor=10**12))
    assert (kind, snapshot["jobs"][0]["status"]) == ("snapshot", "SUCCEEDED")


def test_a_submission_sent_twice_is_one_job(api):
    body = {"token": "once", "verb": "launch", "cluster": "train", "task": {"run": "true"}}
    first, second = (api.post("/jobs", json=body).json()["job"] for _ in range(2))
    assert first["uid"] == second["uid"]
    assert sky.job("train").wait(60) == "SUCCEEDED"
    assert len(sky.queue()) == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cluster": "../x"}, "../x"),
        ({"cluster": 7}, "body.cluster must be of type str"),
        ({"verb": "serve"}, "'serve'"),
        ({"task": {"rnu": "x"}}, "Did you mean 'run'"),
        ({"task": {"workdir": "/etc"}}, "uploads do not match"),
        ({"workdir": {"tree_id": "x"}}, "body.workdir.fingerprint is missing"),
        ({"task": {"workdir": "."}, "workdir": {"tree_id": "../x", "fingerprint": ""}}, "../x"),
        ({"dryrun": True}, "body.dryrun is unknown"),
    ],
)
def test_a_malformed_submission_is_refused_with_its_cause(api, changes, words):
    body = {"token": "t", "verb": "launch", "cluster": "train", "task": {}, **changes}
    response = api.post("/jobs", json=body)
    assert response.status_code == 400
    assert words in response.json()["message"]
    assert sky.status() == []


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 100_000])
def test_a_body_that_is_no_object_is_refused(api, body):
    assert api.post("/clusters/down", content=body).status_code == 400


@pytest.mark.parametrize("route", ["/jobs", "/managed", "/services", "/clusters/down"])
def test_a_dry_run_is_refused_where_it_would_not_be_dry(api, route):
    response = api.post(route, params={"dry_run": "true"}, json={"names": ["*"]})
    assert response.status_code == 400
    assert "does not take dry_run" in response.json()["error"]["message"]


def test_a_newer_client_is_told_both_versions_and_the_fix(api):
    headers = {VERSION_HEADER: "9.9"}
    for response in (
        api.get("/future", headers=headers),
        api.post("/clusters/stop", json={"names": ["x"], "gently": True}, headers=headers),
    ):
        error = response.json()["error"]
        assert error["kind"] == "VersionMismatch"
        assert f"{sky.__version__} and the client is 9.9" in error["message"]
        assert "api stop" in error["fix"]


def test_a_start_with_no_config_takes_the_homes(api, sky_home):
    sky.launch(sky.Task(run="true"), "train").wait(60)
    sky.stop("train").wait(60)
    (sky_home / "config.yaml").write_text("provision: {timeout_seconds: 7200}")
    (cluster,) = api.post("/clusters/start", json={"names": ["train"]}).json()
    assert cluster["up_deadline"] - cluster["created_at"] > 7200
