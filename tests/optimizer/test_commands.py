"""The commands, the SDK and a cell, with a real broker and a stand-in OCI."""

import json
import os

import pytest

import sky_jupyter as sky
from tests.commands.test_cli import at_terminal
from tests.commands.test_cli import sky as cli
from tests.optimizer.markets import write_catalog
from tests.support.kernels import Kernel
from tests.support.waiting import eventually

PIPELINE = """\ufeffname: steps\r
---\r
resources: {infra: aws}\r
outputs: {CLOUD://clean: 100}\r
---\r
resources: {accelerators: X9}\r
"""


@pytest.fixture
def project(own_home, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    own_home.mkdir(mode=0o700, exist_ok=True)
    return tmp_path / "project"


@pytest.fixture
def oci(oci_api, own_home, project, monkeypatch):
    for name, value in oci_api.environment.items():
        monkeypatch.setenv(name, value)
    oci_api.install(own_home)
    assert sky.check("oci")[0].status == "enabled"
    return oci_api


def test_optimize_plans_a_pipeline_over_clouds_that_are_not_enabled(project, own_home):
    catalogs = own_home / "catalogs"
    write_catalog(catalogs, "aws", "plain,,,8,32,1,,east,a", "gpu,X9,1,8,32,7,,east,a")
    write_catalog(catalogs, "cudo", "card,X9,1,8,32,2,,north,")
    (project / "steps.yaml").write_text(PIPELINE)

    plan = json.loads(cli("optimize", "steps.yaml", "--all-clouds", "--json").stdout)
    assert [step["choice"]["instance_type"] for step in plan["steps"]] == ["plain", "gpu"]
    assert (plan["total_usd"], plan["is_what_if"]) == (8, True)
    assert "Task steps-0" in cli("optimize", "steps.yaml", code=1).stderr

    task = sky.Task(resources={"accelerators": "X9"})
    shown = repr(sky.optimize(task, all_clouds=True))
    assert all(part in shown for part in ("cudo/north (not enabled)", "$2.00", "What-if"))
    with pytest.raises(sky.ResourcesUnavailable, match="cudo lists card"):
        sky.optimize(task)
    with pytest.raises(sky.ResourcesUnavailable, match="aws has no machine"):
        sky.optimize(sky.Task(resources={"accelerators": "X9:2"}), all_clouds=True)

    (project / "data.txt").write_text("not for upload")
    uploads = sorted((own_home / "broker" / "uploads").rglob("*"))
    plan = sky.launch(sky.Task(run="true", workdir=".", inputs={"s3://a": 1}), "c", dryrun=True)
    assert (plan.cluster, plan.steps[0].choice.provider, plan.most_hourly_usd) == ("c", "local", 0)
    assert (sky.status(), sorted((own_home / "broker" / "uploads").rglob("*"))) == ([], uploads)


@pytest.mark.journey
def test_a_terminal_asks_before_a_paid_launch_and_launches_what_it_showed(oci):
    launch = ("launch", "-c", "paid", "--gpus", "A10:1", "-d", "true")
    choice = json.loads(cli(*launch, "--dryrun", "--json").stdout)["steps"][0]["choice"]

    code, shown = at_terminal(*launch, prompt=b"[y/N]", answer=b"n")
    assert (code, sky.status(), oci.resources()) == (1, [], [])
    assert all(part in shown for part in ("runner-up", choice["zone"], "PRICED", "an hour"))

    assert at_terminal(*launch, prompt=b"[y/N]", answer=b"y")[0] == 0
    [instance] = eventually(oci.instances)
    assert (instance.domain, instance.hourly_usd) == (choice["zone"], choice["hourly_usd"])


@pytest.mark.exhaustive
def test_a_terminal_asks_before_a_paid_managed_job(oci):
    launch = ("jobs", "launch", "--gpus", "A10:1", "--num-jobs", "2", "-d", "true")

    code, shown = at_terminal(*launch, prompt=b"[y/N]", answer=b"n")
    assert (code, sky.jobs.queue(), oci.resources()) == (1, [], [])
    assert "With all 2 jobs running" in shown

    code, shown = at_terminal(*launch, prompt=b"[y/N]", answer=b"y")
    assert (code, len(sky.jobs.queue()), "does the recovering" in shown) == (0, 2, True)
    sky.jobs.cancel(all=True).wait(60)


@pytest.mark.exhaustive
def test_a_terminal_shows_a_paid_services_plan_and_does_not_ask(oci, project):
    (project / "web.yaml").write_text(
        "{run: serve, service: {replicas: 2}, resources: {ports: 80}}"
    )
    up = ("serve", "up", "-d", "-n", "web", "web.yaml")

    code, shown = at_terminal(*up, prompt=b"With 2 replicas like this: $", answer=b"n")
    assert (code, "[y/N]" in shown) == (0, False)

    code, shown = at_terminal(*up, prompt=b"Error", answer=b"")
    assert code != 0
    assert "dry run" not in shown
    assert [each.name for each in sky.serve.down("*").wait(120)] == ["web"]


@pytest.mark.exhaustive
def test_nothing_asks_with_yes_or_in_a_cell_but_both_show_the_price(oci, project):
    code, shown = at_terminal("launch", "-c", "a", "-dy", "true", prompt=b"Follow", answer=b"")
    assert (code, "runner-up" in shown, "[y/N]" in shown) == (0, True, False)
    assert "Add --dryrun" in cli("launch", "--json", "true", code=2).stderr

    (project / "web.yaml").write_text(
        "{run: serve, service: {replicas: 2}, resources: {ports: 80}}"
    )
    steps = json.loads(cli("serve", "up", "web.yaml", "--dryrun", "--json").stdout)["steps"]
    assert (steps[1]["task"], steps[1]["choice"]["provider"]) == ("replica", "oci")
    assert b"With 2 replicas like this: $" in cli("serve", "up", "web.yaml", "--dryrun").stdout
    assert sky.serve.status() == []

    with Kernel(project, os.environ) as kernel:
        kernel.run("%load_ext sky_jupyter\nimport sky_jupyter as sky")
        assert "runner-up" in kernel.run("%sky launch -c b --dryrun true").html
        assert "runner-up" in kernel.run("sky.optimize(sky.Task())").html
        assert [each.name for each in sky.status()] == ["a"]
        assert "runner-up" in kernel.run("%sky launch -c b -d true").html
    assert len(sky.status()) == 2
