"""Whether a volume that is asked for agrees with the claim that has its name."""

from __future__ import annotations

from collections.abc import Iterator

from sky_jupyter.fleet_records import VolumeRequest
from sky_jupyter.providers.refusals import invalid

from . import claims, naming
from .belongings import Json
from .volume_sites import Site


def check_repeat(
    request: VolumeRequest, config: Json, claim: Json | None, label: str, site: Site
) -> None:
    """Raise unless the claim that is there, or the lack of one, suits the request."""
    name = request.name
    if claim is None:
        if request.use_existing:
            fix = "Check its name and namespace, or leave out use_existing to make it."
            raise invalid(f"There is no claim {name!r} in {site}.", fix)
        return
    labels = claim["metadata"].get("labels", {})
    if claim["metadata"].get("deletionTimestamp"):
        raise invalid(f"Claim {name!r} is being deleted.", "Try again when it is gone.")
    if naming.CLUSTER_LABEL in labels:
        fix = "Use another name."
        raise invalid(f"Claim {name!r} belongs to a cluster, and goes with it.", fix)
    is_ours = labels.get(label) == claims.MADE
    if not is_ours and not request.use_existing:
        raise invalid(
            f"A claim {name!r} that you did not make here is in {site}.",
            "Set use_existing to use it as it is, or choose another name.",
        )
    if differences := list(_differences(request, config, claim, is_ours)):
        raise invalid(
            f"Volume {name!r} is there already, but {' and '.join(differences)}.",
            "Ask for what it has, or use another name. Nothing was changed.",
        )


def _differences(request: VolumeRequest, config: Json, claim: Json, is_ours: bool) -> Iterator[str]:
    if request.size_gb not in (None, size := claims.size_gb(claim)):
        yield f"its size is {size}Gi, not {request.size_gb}Gi"
    modes = claim["spec"]["accessModes"]
    if config.get("access_mode") not in (None, *modes):
        yield f"its access mode is {', '.join(modes)}, not {config['access_mode']}"
    if config.get("storage_class_name") not in (None, has := claim["spec"].get("storageClassName")):
        yield f"its storage class is {has or 'unset'}, not {config['storage_class_name']}"
    # Someone else's claim is not relabelled: their tools may select on its labels.
    for key, value in {} if is_ours else request.labels.items():
        if claim["metadata"].get("labels", {}).get(key) != value:
            yield f"it has no label {key}={value}"
