"""What a pod cannot honour, refused by name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sky_jupyter.providers.kubernetes import naming
from sky_jupyter.providers.kubernetes.accelerators import RESOURCES
from sky_jupyter.providers.kubernetes.merging import Object
from sky_jupyter.providers.refusals import invalid
from sky_jupyter.spec import Resources

_MACHINE_FIELDS = ("instance_type", "zone", "disk_tier", "local_disk")
_LABEL_TEXT = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_TEXT}"
_OURS = "spec.containers[0]"


def refuse_fields(wanted: Resources) -> None:
    fields = [name for name in _MACHINE_FIELDS if getattr(wanted, name)]
    if wanted.network_tier == "best":
        fields.append("network_tier")
    if fields:
        raise invalid(
            f"kubernetes cannot honour {', '.join(fields)}: its nodes are pods on machines that "
            "are already there.",
            f"Remove {'it' if len(fields) == 1 else 'them'} from resources. To choose machines, "
            "set spec.nodeSelector in kubernetes.pod_config.",
        )
    for key, value in (wanted.labels or {}).items():
        _refuse_label(key, value)


def read_image(image_id: str | Mapping[str, str], context: str | None) -> str:
    image = image_id
    if not isinstance(image, str):
        image = image.get(context or "") or image.get("docker", "")
    if not image:
        fix = "Give one image for all, as in `image_id: docker:IMAGE`."
        raise invalid(f"image_id names no image for the context {context!r}.", fix)
    name = image.removeprefix("docker:")
    if image.startswith("skypilot:") or not re.fullmatch(r"\S+", name):
        fix = "Name one, as in `image_id: docker:ubuntu:24.04`, or leave it out."
        raise invalid(f"image_id {image!r} is not a container image.", fix)
    return name


def refuse_changes(ours: Object, merged: Object, *, is_image_chosen: bool) -> None:
    """Raise if merging changed what a node cannot work without, or what the task chose."""
    before, after = (dict(_kept(pod, is_image_chosen)) for pod in (ours, merged))
    for (field, why), value in before.items():
        if after[field, why] != value:
            raise invalid(f"kubernetes.pod_config cannot set {field}: {why}.", "Remove it there.")


def _kept(pod: Object, is_image_chosen: bool) -> Iterator[tuple[tuple[str, str], Any]]:
    spec, container = pod["spec"], pod["spec"]["containers"][0]
    namespace = pod["metadata"]["namespace"]
    yield ("metadata.namespace", "kubernetes.namespace chooses it"), namespace
    yield ("spec.restartPolicy", "a restart would hide why its jobs ended"), spec["restartPolicy"]
    for key in ("command", "args"):
        why = "the first process keeps the node alive, and `setup` and `run` say what it does"
        yield (f"{_OURS}.{key}", why), container.get(key)
    home = f"the node keeps its own files in {naming.HOME}"
    yield (f"{_OURS}.workingDir", home), container["workingDir"]
    for variable in container["env"][:2]:
        yield (f"{_OURS}.env {variable['name']}", home), variable
    yield (f"{_OURS}.volumeMounts at {naming.HOME}", home), container["volumeMounts"][0]
    if is_image_chosen:
        yield (f"{_OURS}.image", "image_id names another"), container["image"]
    for section in ("requests", "limits"):
        for name in RESOURCES:
            field = f"{_OURS}.resources.{section} {name}"
            amount = container["resources"][section].get(name)
            yield (field, "`accelerators` in resources chooses it"), amount


def _refuse_label(key: str, value: str) -> None:
    if key.startswith(naming.PREFIX) or key in naming.MANAGED_BY:
        raise invalid(f"labels cannot set {key!r}: it marks our own pods.", "Choose another key.")
    is_valid_key = re.fullmatch(_LABEL_KEY, key, re.ASCII)
    if not (is_valid_key and re.fullmatch(f"({_LABEL_TEXT})?", value, re.ASCII)):
        raise invalid(
            f"labels has {key!r}: {value!r}, which cannot be a pod's label.",
            "Use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each "
            "end. Other text can go in kubernetes.custom_metadata.annotations.",
        )
