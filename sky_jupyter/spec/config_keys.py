"""Every configuration key that we know, whether or not it works yet."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from sky_jupyter.errors import SkyError

from . import config_aws as aws
from . import config_azure as azure
from . import config_broker as broker
from . import config_docker as docker
from . import config_gcp as gcp
from . import config_kubernetes as kubernetes
from . import config_oci as oci
from . import config_rented as rented
from . import config_slurm as slurm
from . import readers
from .config_clouds import Setting, cloud_settings
from .infra import CLOUDS, read_cloud
from .places import Place, nearest, suggest
from .readers import matching
from .storage import read_source, url_scheme


def _read_clouds(value: Any, at: Place) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    return list(dict.fromkeys(readers.list_of(read_cloud)(names, at)))


def _read_bucket_url(value: Any, at: Place) -> str:
    url = read_source(value, at)
    if not url_scheme(url):
        raise readers.must_be("a bucket's URL, such as s3://BUCKET/FOLDER", url, at)
    return url


_read_url = matching(r"https://[^\s/]\S*", "a URL that starts with https://")
_SAFE_HOST = r"(https://[\w.-]+|http://(127(\.\d{1,3}){3}|localhost|\[::1\]))(:\d{1,5})?"
_read_price_url = matching(rf"{_SAFE_HOST}(/\S*)?", "an https:// URL")
_read_folder_url = matching(rf"{_SAFE_HOST}(/[^\s?#]*)?", "the https:// URL of a folder")
_read_email = matching(r"[^\s@,:]+@[^\s@,:]+", "one email address")
_read_account = matching(r"[a-z0-9]{3,24}", "3 to 24 lowercase letters and digits")
_LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory"

# The keys that work. A line here is all that it takes to accept one more.
SETTINGS = {
    "allowed_clouds": Setting(_read_clouds, None),
    # These say only how a node reaches that cloud's buckets.
    **{
        f"{cloud}.remote_identity": Setting(oci.read_identity, "NO_UPLOAD")
        for cloud in ("aws", "gcp", "ibm", "nebius")
    },
    **azure.SETTINGS,
    **aws.SETTINGS,
    "azure.storage_account": Setting(_read_account, None),
    **broker.SETTINGS,
    "catalog.oci_price_url": Setting(_read_price_url, None),
    "catalog.url": Setting(lambda value, at: _read_folder_url(value, at).rstrip("/"), None),
    "client.stall_timeout_seconds": Setting(readers.positive, 10),
    "docker.run_options": Setting(docker.read_run_options, []),
    **cloud_settings("do", "remote_identity"),
    **cloud_settings("lambda", "remote_identity"),
    "jobs.bucket": Setting(_read_bucket_url, None),
    "jobs.cancel_grace_seconds": Setting(readers.not_negative, 5),
    "jobs.checkpoint_quiet_seconds": Setting(readers.positive, 3),
    "jobs.max_parallel_launches": Setting(readers.integer(1), 32),
    "jobs.max_wait_seconds": Setting(readers.positive, 7 * 24 * 3600),
    "jobs.retry_seconds": Setting(readers.positive, 60),
    "kubernetes.allowed_contexts": Setting(kubernetes.read_contexts, None),
    "kubernetes.autoscaler": Setting(kubernetes.read_autoscaler, None),
    "kubernetes.context_configs": Setting(readers.mapping, {}),
    "kubernetes.custom_metadata": Setting(kubernetes.read_metadata, [], is_layered=True),
    "kubernetes.kueue": Setting(kubernetes.read_kueue, {}),
    "kubernetes.namespace": Setting(kubernetes.read_namespace, None),
    "kubernetes.pod_config": Setting(kubernetes.read_pod_config, [], is_layered=True),
    "kubernetes.ports": Setting(kubernetes.read_ports, None),
    "kubernetes.provision_timeout": Setting(kubernetes.read_timeout, None),
    "kubernetes.remote_identity": Setting(kubernetes.read_identity, "SERVICE_ACCOUNT"),
    "nvidia_gpus.disable_ecc": Setting(readers.boolean, False),
    "oci.auth": Setting(oci.read_auth, "profile"),
    **{f"oci.default.{key}": Setting(read, None) for key, read in oci.REGION_READERS.items()},
    "oci.endpoint": Setting(oci.read_endpoint, None),
    "oci.profile": Setting(readers.word, None),
    "oci.region_configs": Setting(oci.read_regions, [], is_layered=True),
    "oci.remote_identity": Setting(oci.read_identity, "NO_UPLOAD"),
    "oci.ssh_port": Setting(readers.integer(1, 65535), 22),
    "provision.retry_seconds": Setting(readers.positive, 30),
    "provision.settle_seconds": Setting(readers.positive, 180),
    "provision.timeout_seconds": Setting(readers.positive, 600),
    **gcp.SETTINGS,
    **rented.SETTINGS,
    "serve.acme.agree_to_terms": Setting(readers.boolean, False),
    "serve.acme.authority": Setting(broker.read_full_path, None),
    "serve.acme.challenge_port": Setting(readers.integer(1, 65535), 80),
    "serve.acme.directory_url": Setting(_read_url, _LETS_ENCRYPT),
    "serve.acme.email": Setting(_read_email, None),
    "serve.bucket": Setting(_read_bucket_url, None),
    **slurm.SETTINGS,
    # LOCAL_CREDENTIALS for every store whose `remote_identity` is not SERVICE_ACCOUNT.
    "storage.send_credentials": Setting(readers.boolean, False),
    "uploads.max_files": Setting(readers.integer(1), 200_000),
    "uploads.max_gb": Setting(readers.positive, 20),
}


def _under(section: str, keys: str) -> list[str]:
    return [f"{section}.{key}" for key in keys.split()]


TASK_KEYS = frozenset(
    [
        *_under("kubernetes", "pod_config custom_metadata provision_timeout remote_identity"),
        *_under("kubernetes", "kueue dws quota enable_docker set_pod_resource_limits"),
        *_under("gcp", "vpc_name subnet_names managed_instance_group placement_policy"),
        *_under("gcp", "enable_gvnic enable_gpu_direct"),
        *_under("azure", "vpc_name remote_identity"),
        *("docker.run_options", "nvidia_gpus.disable_ecc", "slurm.sbatch_options"),
        *("ssh.pod_config", "active_workspace", "hooks"),
    ]
)
_NETWORK = "use_internal_ips ssh_proxy_command labels prioritize_reservations specific_reservations"
_CONTROLLER = "controller.resources controller.autostop controller.consolidation_mode bucket"
_OTHER_KEYS = [
    *_under("provision", "ssh_timeout install_conda"),
    *_under("aws", f"{_NETWORK} use_ssm ssh_user"),
    *_under("gcp", f"{_NETWORK} force_enable_external_ips"),
    *_under("jobs", _CONTROLLER),
    *_under("serve", _CONTROLLER),
    *(f"{cloud}.remote_identity" for cloud in CLOUDS if cloud != "local"),
]
_KNOWN_KEYS = sorted({*SETTINGS, *TASK_KEYS, *_OTHER_KEYS})
# Inside a setting that reads them itself.
_INNER_KEYS = [f"oci.region_configs.REGION.{key}" for key in oci.REGION_READERS]


@cache
def _tree() -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key in _KNOWN_KEYS:
        branch = tree
        for part in key.split("."):
            branch = branch.setdefault(part, {})
    return tree


def walk_config(
    value: Any, at: Place, section: tuple[str, ...] = (), tree: dict[str, Any] | None = None
) -> Iterator[tuple[str, Any, Place]]:
    """Yield the dotted name, value and place of each key that is set. Raises on unknown ones."""
    tree = tree or _tree()
    for key, item in readers.mapping(value, at).items():
        if key not in tree:
            raise _unknown_key(key, section, tree, at / key)
        if item is None:
            continue
        if tree[key]:
            yield from walk_config(item, at / key, (*section, key), tree[key])
        else:
            yield ".".join((*section, key)), item, at / key


def walk_section(name: str, value: Any, at: Place) -> Iterator[tuple[str, Any, Place]]:
    """Like `walk_config`, for a map that holds what the section `name` would."""
    return walk_config(value, at, (name,), _tree()[name])


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """Turn dotted names back into nested maps."""
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, key = name.split(".")
        branch = nested
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[key] = value
    return nested


def _unknown_key(key: str, section: tuple[str, ...], tree: dict[str, Any], at: Place) -> SkyError:
    if ".".join((*section, key)) in _KNOWN_KEYS:
        first, _, rest = key.partition(".")
        return at.error("is written with dots.", f"Write '{first}:', and indent {rest} below it.")
    # A slip of one or two letters beside a valid key is likelier than a misplaced key.
    if not nearest(key, tree, cutoff=0.85):
        if homes := _homes(key):
            return at.error("is in the wrong place.", f"It belongs {' or '.join(homes[:4])}.")
        leaves = {name.rpartition(".")[2] for name in _KNOWN_KEYS}
        if leaf := nearest(key, leaves - tree.keys(), cutoff=0.85):
            fix = f"Did you mean {leaf!r}, which belongs {' or '.join(_homes(leaf)[:4])}?"
            return at.error("is not a known key.", fix)
    return readers.hiding_value(at).error("is not a known key.", suggest(key, tree))


def _homes(key: str) -> list[str]:
    paths = (name.split(".") for name in (*_INNER_KEYS, *_KNOWN_KEYS))
    sections = dict.fromkeys(".".join(path[: path.index(key)]) for path in paths if key in path)
    return [f"under {section}" if section else "at the top level" for section in sections]
