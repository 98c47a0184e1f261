"""The pod of a node: a template that is stored with the offer, and each rank's copy of it."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence

from node_runtime.lifecycle import notice
from sky_jupyter.providers.contract import Offer, Tags
from sky_jupyter.providers.kubernetes import naming, pod_rules, scheduling
from sky_jupyter.providers.kubernetes.accelerators import NVIDIA, TPU
from sky_jupyter.providers.kubernetes.merging import Object, merge
from sky_jupyter.spec import Config, Resources

# Both are built for amd64 and arm64.
# The broker's own Python, for which it can compile the runtime, up to the last on this Debian.
DEFAULT_IMAGE = f"python:3.{min(sys.version_info.minor, 14)}-bookworm"
DEFAULT_GPU_IMAGE = "nvidia/cuda:12.8.1-runtime-ubuntu24.04"
# Each pod has a network of its own. This is below the range that Linux gives to clients.
TASK_PORT = 18080
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

_ARM_TAINT = {"key": "kubernetes.io/arch", "value": "arm64", "effect": "NoSchedule"}
# To save money, Karpenter evicts even a pod that nothing will make again.
_STAY = {"karpenter.sh/do-not-disrupt": "true"}
_NO_ACCOUNT = ("SERVICE_ACCOUNT", "NO_UPLOAD")
# `wait` reaps orphans too, and gives way to a trap at once. The file's name comes by a variable,
# so that a job's `pkill -f jupyter` does not end the pod.
_FIRST_PROCESS = (
    f"trap '{notice.ON_TERM}; exit 0' TERM; "
    "command -v sleep >/dev/null || { echo 'The image has no sleep command.' >&2; exit 127; }; "
    'until [ -e "$HOME/$SKY_END_FILE" ]; do sleep 1 & wait $!; done; exit 0'
)


def template(offer: Offer, wanted: Resources, config: Config) -> Object:
    """Return the pod that every rank starts from. Raises for what the user may not change."""
    image = _image(offer, wanted)
    ours: Object = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": offer.details["namespace"], "labels": {}, "annotations": _STAY},
        "spec": _spec(offer, image, config),
    }
    pod = merge(ours, {"metadata": custom_metadata(config)})
    if queue := config.get("kubernetes.kueue").get("local_queue_name"):
        pod["metadata"]["labels"][QUEUE_LABEL] = queue
    for layer in config.layers("kubernetes.pod_config"):
        pod = merge(pod, layer)
    pod["metadata"]["labels"] |= wanted.labels or {}
    pod_rules.refuse_changes(ours, pod, is_image_chosen=bool(wanted.image_id))
    scheduling.require_both(ours["spec"], pod["spec"])
    _finish(pod["spec"])
    return pod


def custom_metadata(config: Config) -> Object:
    metadata: Object = {}
    for layer in config.layers("kubernetes.custom_metadata"):
        metadata = merge(metadata, layer, "custom_metadata")
    return metadata


def for_launch(pod: Object, tags: Tags, token: str, count: int, keeper: str) -> list[Object]:
    """Return one pod for each rank. They share their `spec`."""
    launch = naming.launch_id(tags, token)
    labels = pod["metadata"]["labels"] | naming.selector(tags)
    labels |= {
        naming.NAME_LABEL: naming.slug(tags),
        naming.KEEPER_LABEL: keeper,
        naming.LAUNCH_LABEL: launch,
    }
    annotations = pod["metadata"]["annotations"] | {naming.TAGS_ANNOTATION: json.dumps(dict(tags))}
    if QUEUE_LABEL in labels and count > 1:
        labels["kueue.x-k8s.io/pod-group-name"] = f"{naming.slug(tags)}-{launch[:10]}"
        annotations["kueue.x-k8s.io/pod-group-total-count"] = str(count)
        # Otherwise Kueue keeps a deleted pod, and its quota, until a replacement comes.
        annotations["kueue.x-k8s.io/retriable-in-group"] = "false"

    def metadata(rank: int) -> Object:
        name, ranked = naming.pod_name(tags, token, rank), labels | {naming.RANK_LABEL: str(rank)}
        return {**pod["metadata"], "name": name, "labels": ranked, "annotations": annotations}

    return [{**pod, "metadata": metadata(rank)} for rank in range(count)]


def with_volumes(
    pod: Object, volumes: Sequence[Object], mounts: Sequence[Object], security: Object
) -> Object:
    pod = merge(pod, {})
    pod["spec"]["securityContext"] = security | pod["spec"].get("securityContext", {})
    pod["spec"]["volumes"] += volumes
    pod["spec"]["containers"][0]["volumeMounts"] += mounts
    return pod


def with_limits(pod: Object) -> Object:
    """Limit it to what it requests, where the user has set no other limit."""
    resources = pod["spec"]["containers"][0]["resources"]
    limits = resources["requests"] | resources["limits"]
    return merge(pod, {"spec": {"containers": [{"resources": {"limits": limits}}]}})


def may_get_account(pod: Object, config: Config) -> bool:
    """Not where the user has chosen one, or that the pod hold no token."""
    written = (layer.get("spec", {}) for layer in config.layers("kubernetes.pod_config"))
    return not (
        config.get("kubernetes.remote_identity") == "NO_UPLOAD"
        or pod["spec"].keys() & {"serviceAccountName", "serviceAccount"}
        or any("automountServiceAccountToken" in spec for spec in written)
    )


def with_account(pod: Object, name: str) -> Object:
    return merge(pod, {"spec": {"serviceAccountName": name, "automountServiceAccountToken": True}})


def _image(offer: Offer, wanted: Resources) -> str:
    if wanted.image_id:
        return pod_rules.read_image(wanted.image_id, offer.region)
    has_nvidia = NVIDIA in offer.details.get("accelerator_resources", {})
    return DEFAULT_GPU_IMAGE if has_nvidia else DEFAULT_IMAGE


def _spec(offer: Offer, image: str, config: Config) -> Object:
    accelerators = offer.details.get("accelerator_resources", {})
    folders: dict[str, tuple[str, Object]] = {
        "sky-jupyter-home": (naming.HOME, {}),
        "dshm": ("/dev/shm", {"medium": "Memory"}),
    }
    if TPU in accelerators:
        # libtpu does not start if it cannot write there, and the image may have made it as root.
        folders["tpu-logs"] = ("/tmp/tpu_logs", {})
    container = {
        "name": naming.CONTAINER,
        "image": image,
        "command": ["sh", "-c", _FIRST_PROCESS],
        "workingDir": naming.HOME,
        "env": [
            {"name": "HOME", "value": naming.HOME},
            {"name": "SKY_END_FILE", "value": naming.END_FILE},
            {"name": "SKY_RUNTIME_FOLDER", "value": ".sky-jupyter"},
        ],
        "resources": {"requests": requests(offer) | accelerators, "limits": dict(accelerators)},
        "volumeMounts": [{"name": name, "mountPath": path} for name, (path, _) in folders.items()],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = {
        **offer.details.get("scheduling", {}),
        "restartPolicy": "Never",
        "enableServiceLinks": False,
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": kind} for name, (_, kind) in folders.items()],
    }
    if (identity := config.get("kubernetes.remote_identity")) not in _NO_ACCOUNT:
        spec["serviceAccountName"] = identity
    return spec


def requests(offer: Offer) -> dict[str, str]:
    requests = {
        "cpu": f"{_whole(offer.cpus * 1000)}m",
        "memory": f"{_whole(offer.memory_gb * 1024)}Mi",
    }
    if offer.disk_gb:
        requests["ephemeral-storage"] = f"{offer.disk_gb * 1024}Mi"
    return requests


def _whole(amount: float) -> int:
    return math.ceil(round(amount, 6))


def _finish(spec: Object) -> None:
    """Add the defaults that depend on what the user wrote."""
    container = spec["containers"][0]
    if "serviceAccountName" not in spec and "serviceAccount" not in spec:
        spec.setdefault("automountServiceAccountToken", False)
    is_multi_arch = container["image"] in (DEFAULT_IMAGE, DEFAULT_GPU_IMAGE)
    if is_multi_arch or spec.get("nodeSelector", {}).get(_ARM_TAINT["key"]) == "arm64":
        spec.setdefault("tolerations", []).append(dict(_ARM_TAINT))
    has_nvidia = any(name.startswith("nvidia.com/") for name in container["resources"]["limits"])
    is_told = any(each["name"] == "NVIDIA_VISIBLE_DEVICES" for each in container["env"])
    if not (has_nvidia or is_told or "claims" in container["resources"]):
        # CUDA images ask for every GPU of their machine, other people's too.
        container["env"].append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "none"})
