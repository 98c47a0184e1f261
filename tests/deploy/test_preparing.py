"""What is packed, shown and refused before anything is launched."""

import base64
import json
import zipfile

import pytest
import yaml
from packaging.requirements import Requirement

import sky_jupyter as sky
from sky_jupyter.client.deploy import release
from sky_jupyter.client.deploy.credentials import pack
from sky_jupyter.client.deploy.deploying import Deployment, Wishes
from sky_jupyter.commands.cli import main
from sky_jupyter.home import Home
from sky_jupyter.plan_records import OfferInfo, Plan, PlanStep
from sky_jupyter.spec import Config
from tests.support.ports import free_port


@pytest.fixture
def user(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return {"HOME": str(tmp_path)}

    return write


def test_only_the_named_providers_credentials_are_packed(user, tmp_path):
    variables = user({"keys": "aws key", ".runpod/config.toml": "other"})
    variables |= {"AWS_SHARED_CREDENTIALS_FILE": "~/keys", "AWS_PROFILE": "lab", "HF_TOKEN": "no"}
    parcel = pack("aws", variables, Config())
    assert parcel.files == {".aws/credentials": b"aws key"}
    assert parcel.variables == {"AWS_PROFILE": "lab"}
    assert parcel.sources == [str(tmp_path / "keys"), "$AWS_PROFILE"]


def test_one_oci_profile_goes_with_its_key(user):
    profiles = "[DEFAULT]\nregion=r\n[lab]\nkey_file=~/k.pem\n[other]\npass_phrase=hidden\n"
    variables = user({".oci/config": profiles, "k.pem": "KEY"}) | {"OCI_CLI_PROFILE": "lab"}
    files = pack("oci", variables, Config()).files
    assert files[".oci/key_file"] == b"KEY"
    assert files[".oci/config"] == b"[lab]\nkey_file = ~/.oci/key_file\nregion = r\n\n"


def test_only_the_allowed_contexts_go_with_their_files_inside(user):
    kubeconfig = {
        "current-context": "lab",
        "contexts": [{"name": n, "context": {"cluster": "c", "user": n}} for n in ("lab", "prod")],
        "clusters": [{"name": "c", "cluster": {"certificate-authority": "ca.pem"}}],
        "users": [{"name": n, "user": {"token": f"{n}-token"}} for n in ("lab", "prod")],
    }
    variables = user({".kube/config": json.dumps(kubeconfig), ".kube/ca.pem": "CA"})
    sent = pack("kubernetes", variables, Config()).files[".kube/config"]
    assert b"lab-token" in sent
    assert b"prod" not in sent
    (cluster,) = yaml.safe_load(sent)["clusters"]
    assert base64.b64decode(cluster["cluster"]["certificate-authority-data"]) == b"CA"


@pytest.mark.parametrize("name", ["aws", "azure", "do", "gcp", "kubernetes", "oci", "vast"])
def test_missing_credentials_are_refused(user, name):
    with pytest.raises(sky.UsageError, match=f"no {name} credentials"):
        pack(name, user({}), Config())


def test_a_damaged_login_is_not_quoted(user):
    with pytest.raises(sky.UsageError, match="damaged") as refusal:
        pack("oci", user({".oci/config": "pass_phrase=hidden"}), Config())
    assert "hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"port": 443}, "from 1024"),
        ({"address": "https://me:hidden@host"}, "HOST or HOST:PORT"),
        ({"address": "host:70000"}, "HOST or HOST:PORT"),
        ({"send_credentials": "ssh"}, "own host's keys"),
        ({"enable": "awz"}, "no provider 'awz'"),
        ({"broker_config": "/no/such.yaml"}, "/no/such.yaml"),
        ({}, "on this machine, where it is already"),
    ],
)
def test_bad_input_launches_nothing(sky_home, options, cause):
    with pytest.raises(sky.SkyError, match=cause):
        # Any outgoing connection may be holding the default port.
        sky.api_deploy(**{"port": free_port()} | options)
    assert sky.status() == []


def test_only_a_deployed_broker_is_undeployed(sky_home):
    with pytest.raises(sky.NotFound, match="deployed no broker"):
        sky.api_undeploy("train")


def test_the_price_and_the_credentials_come_first(sky_home, user, monkeypatch, capsys):
    asked = []

    def plan_launch(_client, task, _name):
        asked.append(task.to_yaml_config()["resources"])
        return Plan([PlanStep(None, 1, OfferInfo("aws", 2, 4, 0.04, "east"))], most_hourly_usd=0.05)

    monkeypatch.setattr("sky_jupyter.client.Client.plan_launch", plan_launch)
    for name, value in (user({}) | {"RUNPOD_API_KEY": "hidden"}).items():
        monkeypatch.setenv(name, value)
    assert main(["api", "deploy", "--dryrun", "--send-credentials", "runpod"]) == 0
    said = capsys.readouterr().err
    assert "$0.04/h, about $29 a month, or up to $0.05/h" in said
    assert "It gets your runpod credentials: $RUNPOD_API_KEY." in said
    assert "hidden" not in said
    assert (asked[0]["use_spot"], asked[0]["autostop"]) == (False, False)
    assert "It gets no credentials." in Deployment(Home(sky_home), Wishes()).terms
    assert sky.status() == []


def test_a_database_named_by_a_variable_gets_its_driver_and_stays_out_of_the_job(
    sky_home, monkeypatch
):
    plan = Plan([PlanStep(None, 1, OfferInfo("aws", 2, 4, 0.04, "east"))])
    monkeypatch.setattr("sky_jupyter.client.Client.plan_launch", lambda *_: plan)
    envs = {"SKY_JUPYTER_DATABASE_URL": "postgresql://a:hidden@db/sky", "PIP_NO_INDEX": "1"}
    deployment = Deployment(Home(sky_home), Wishes(envs=envs))
    assert deployment._record.extras == ["postgres"]
    assert deployment._task().envs == {"PIP_NO_INDEX": "1"}
    assert deployment._activation("release").variables == envs


def test_a_release_holds_this_source_and_asks_for_its_extras(tmp_path):
    name = release.stage(tmp_path, ["oci"], with_packages=False)
    order = json.loads((tmp_path / "order.json").read_text())
    assert name.startswith(f"{sky.__version__}-")
    asked = {Requirement(each).name for each in order["requirements"]}
    assert asked & {"tornado", "oci", "kubernetes"} == {"tornado", "oci"}
    with zipfile.ZipFile(tmp_path / "packages.zip") as archive, open(sky.__file__, "rb") as file:
        assert archive.read("sky_jupyter/__init__.py") == file.read()
