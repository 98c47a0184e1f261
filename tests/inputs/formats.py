"""A sample of each file that a user writes, where it lies in their home, and what reads it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sky_jupyter import logins
from sky_jupyter.client.deploy.credentials import pack
from sky_jupyter.client.pools import read_hosts
from sky_jupyter.errors import InvalidConfig, SkyError
from sky_jupyter.home import Home
from sky_jupyter.providers import Caller
from sky_jupyter.providers.azure.credentials import chosen_subscription
from sky_jupyter.providers.catalog.reading import read_rows
from sky_jupyter.providers.catalog.table import Damaged, Table
from sky_jupyter.providers.digitalocean.api import read_token
from sky_jupyter.providers.gcp.credentials import identify
from sky_jupyter.providers.kubernetes.api.kubeconfig import Kubeconfig
from sky_jupyter.providers.lambda_cloud.cloud import LambdaCloud
from sky_jupyter.providers.oci import profiles
from sky_jupyter.providers.runpod.cloud import RunPodCloud
from sky_jupyter.providers.slurm.sites import _named_sites
from sky_jupyter.providers.ssh.skypilot_pools import read_pools
from sky_jupyter.providers.vast.cloud import VastCloud
from sky_jupyter.providers.vm.logins import Login
from sky_jupyter.python.notebook_jobs.document import Document
from sky_jupyter.spec import Config, load_config, load_task_file, oci_login, read_env_file
from sky_jupyter.spec.storage import StoreType
from sky_jupyter.spec.text_files import read_text
from sky_jupyter.spec.volumes import read_volume_text
from sky_jupyter.stores import hf_hub, s3_compatible, s3_profiles
from tests.catalog.price_files import SMALL

SECRET = "hushhush"
_GCLOUD = ".config/gcloud"
_BESIDE = {
    ".oci/key.pem": "KEY",
    f"{_GCLOUD}/application_default_credentials.json": json.dumps(
        {"type": "authorized_user", "quota_project_id": "another"}
    ),
}


class Format(NamedTuple):
    name: str
    sample: str
    # From the file and the home.
    reader: Callable[[Path, Path], object]
    # Part of what the sample says.
    meaning: str

    def read(self, home, data):
        """Return what the product makes of `data`, as text."""
        (home / self.name).unlink(missing_ok=True)
        for name, content in {**_BESIDE, self.name: data}.items():
            if not (path := home / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return repr(self.reader(home / self.name, home))


def _variables(home):
    return {"HOME": str(home)}


def _login(home):
    return Login(_variables(home), {"project": None, "auth": None, "subscription_id": None})


def _key(cloud):
    return lambda _, home: cloud.key_of(cloud, _login(home))


def _packed(provider):
    return lambda _, home: sorted(pack(provider, _variables(home), Config()).files.items())


def _tasks(path, _):
    return [task.to_yaml_config(reveal_secrets=True) for task in load_task_file(path).tasks]


def _catalog(path, _):
    try:
        return read_rows("aws", Table(path.read_bytes()))
    except Damaged as cause:
        raise SkyError(str(cause)) from None


def _context(_, home):
    kubeconfig = Kubeconfig(_variables(home))
    entry = kubeconfig.entry(kubeconfig.current())
    return entry.server, entry.namespace, entry.user, kubeconfig.has_plugins


def _notebook(path, _):
    document = Document.read(path)
    return document.defaults(), document.imports()


def _oci(_, home):
    return vars(profiles.read_profile(oci_login.Login.of(_variables(home), Config())))


def _store(store):
    return lambda _, home: s3_compatible._settings(s3_compatible._CLOUDS[store], _variables(home))


_TASK = f"""\
name: train
resources:
  infra: aws/us-east-1
  accelerators: {{A100: 4, "24GB+": 1}}
  memory: 16GB+
  ports: [8080, 9000-9010]
  autostop: 2h
envs:
  RATE: 0.5
secrets:
  TOKEN: {SECRET}
file_mounts:
  /data: s3://bucket/$RATE
  /out: {{name: results, mode: MOUNT}}
service:
  readiness_probe: /health
  replicas: 2
run: |
  echo "é"
  python train.py
"""
_CONFIG = """\
allowed_clouds: [aws, kubernetes]
api_server:
  endpoint: https://broker.example:8443
uploads:
  max_gb: 1.5
kubernetes:
  allowed_contexts:
    - lab
"""
_POOLS = """\
lab:
  user: me
  identity_file: ~/.ssh/lab
  hosts:
    - gpu1
    - ip: 10.0.0.2
      user: you
"""
_KUBECONFIG = f"""\
apiVersion: v1
kind: Config
current-context: lab
contexts:
- name: lab
  context: {{cluster: one, user: me, namespace: team}}
clusters:
- name: one
  cluster:
    server: https://kube.example:6443
users:
- name: me
  user:
    token: {SECRET}
"""
_OCI = f"""\
[DEFAULT]
user=ocid1.user.oc1..aaaa
tenancy=ocid1.tenancy.oc1..bbbb
fingerprint=aa:bb
region=us-ashburn-1
key_file=key.pem
pass_phrase={SECRET}
"""
_CELL = {"cell_type": "code", "metadata": {"tags": ["parameters"]}, "source": "rate = 0.5"}
NOTEBOOK = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [_CELL]}

FORMATS = {
    "task": Format("task.yaml", _TASK, _tasks, "9000-9010"),
    "config": Format("config.yaml", _CONFIG, lambda path, _: load_config(path).to_json(), "1.5"),
    "endpoint": Format(
        "config.yaml", _CONFIG, lambda _, home: logins.configured_endpoint(Home(home)), ":8443"
    ),
    "env": Format(
        "run.env",
        f'# For runs\nexport TOKEN={SECRET}\nNOTE="a b"\n',
        lambda path, _: read_env_file(path),
        "'NOTE': 'a b'",
    ),
    "volume": Format(
        "volume.yaml",
        "name: data\nsize: 100\n",
        lambda path, _: read_volume_text(read_text(path, InvalidConfig), str(path), {}),
        "100",
    ),
    "notebook": Format("run.ipynb", json.dumps(NOTEBOOK, indent=1), _notebook, "'rate': 0.5"),
    "hosts": Format(
        "hosts.txt", "gpu1\nme@gpu2:2222\n", lambda path, _: read_hosts(path), "['gpu1', 'me@"
    ),
    "pools": Format("pools.yaml", _POOLS, lambda path, _: read_pools(path, None), "user='you'"),
    "slurm": Format(
        ".slurm/config",
        'Host hpc\n  HostName login.example\nHost "other" *.example\n  User me\n',
        lambda _, home: list(_named_sites(Caller(environment=_variables(home)))),
        "['hpc', 'other']",
    ),
    "catalog": Format("aws/vms.csv", SMALL, _catalog, "31.0"),
    "kubeconfig": Format(".kube/config", _KUBECONFIG, _context, "'team'"),
    "sent kubeconfig": Format(".kube/config", _KUBECONFIG, _packed("kubernetes"), SECRET),
    "oci": Format(".oci/config", _OCI, _oci, "'key': 'KEY'"),
    "sent oci": Format(".oci/config", _OCI, _packed("oci"), "b'KEY'"),
    "s3": Format(
        ".aws/credentials",
        f"[default]\naws_access_key_id = ID\naws_secret_access_key = {SECRET}\n",
        lambda path, home: s3_profiles.read_profile("default", path, home / "none"),
        f"'{SECRET}'",
    ),
    "ibm": Format(
        ".ibm/credentials.yaml",
        f"access_key_id: 007\nsecret_access_key: {SECRET}\n",
        _store(StoreType.IBM),
        "'aws_access_key_id': '007'",
    ),
    "r2": Format(
        ".cloudflare/accountid",
        "abc123\n",
        lambda _, home: s3_compatible._usual_endpoint(StoreType.R2, None, _variables(home)),
        "//abc123.r2",
    ),
    "hf": Format(
        ".cache/huggingface/token",
        f"{SECRET}\n",
        lambda _, home: hf_hub._token(_variables(home)),
        f"'{SECRET}'",
    ),
    "google": Format(
        f"{_GCLOUD}/application_default_credentials.json",
        json.dumps({"type": "service_account", "project_id": "lab", "key": SECRET}, indent=1),
        lambda _, home: identify(_login(home))[0],
        "'lab'",
    ),
    "gcloud": Format(
        f"{_GCLOUD}/configurations/config_default",
        "[core]\naccount = me@lab.example\nproject = lab\n",
        lambda _, home: identify(_login(home))[0],
        "'lab'",
    ),
    "azure": Format(
        ".azure/azureProfile.json",
        json.dumps({"subscriptions": [{"id": "AB-12", "isDefault": True}]}, indent=1),
        lambda _, home: chosen_subscription(_login(home)),
        "'ab-12'",
    ),
    "doctl": Format(
        ".config/doctl/config.yaml",
        f"context: lab\nauth-contexts:\n  lab: {SECRET}\n",
        lambda _, home: read_token(_login(home)),
        f"'{SECRET}'",
    ),
    "lambda": Format(
        ".lambda_cloud/lambda_keys", f'api_key = "{SECRET}"\n', _key(LambdaCloud), f"'{SECRET}'"
    ),
    "runpod": Format(
        ".runpod/config.toml",
        f'[default]\napi_key = "{SECRET}"\n',
        _key(RunPodCloud),
        f"'{SECRET}'",
    ),
    "vast": Format(".vast_api_key", f"{SECRET}\n", _key(VastCloud), f"'{SECRET}'"),
}
