"""A task's `resources` section, which may offer several candidates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import readers
from .lifecycle import Hook, take_autostop_hook
from .limits import MAX_CANDIDATES
from .places import Place
from .resources import (
    MISPLACED_IN_RESOURCES,
    RESOURCE_READERS,
    FrozenMap,
    Resources,
    read_resource_fields,
    to_attributes,
)


class Candidates(NamedTuple):
    resources: tuple[Resources, ...]
    ordered: bool

    def to_yaml_config(self) -> dict[str, Any]:
        first, *others = configs = [candidate.to_yaml_config() for candidate in self.resources]
        if not others:
            return first
        shared = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
        rest = [{k: v for k, v in config.items() if k not in shared} for config in configs]
        return {**shared, "ordered" if self.ordered else "any_of": rest}


def _read_alternatives(value: Any, at: Place) -> list[dict[str, Any]]:
    written = readers.list_of(read_resource_fields)(value, at)
    if not written:
        raise at.error("is empty.", "List at least one set of resources, or leave the key out.")
    return [to_attributes(alternative, at / index) for index, alternative in enumerate(written)]


_read_section = readers.fields(
    {**RESOURCE_READERS, "any_of": _read_alternatives, "ordered": _read_alternatives},
    elsewhere=MISPLACED_IN_RESOURCES,
)


def read_candidates(value: Any, at: Place, overrides: Mapping[str, Any]) -> Candidates:
    """Expand alternatives and accelerators. `overrides` replaces attributes in every candidate."""
    written = _read_section(value, at)
    readers.only_one_of(written, "any_of", "ordered", at)
    kind = next((key for key in ("any_of", "ordered") if key in written), None)
    alternatives = written.pop(kind) if kind else [{}]
    shared = to_attributes(written, at)
    ordered = kind == "ordered"
    resources: list[Resources] = []
    for index, alternative in enumerate(alternatives):
        attributes = {**shared, **alternative, **overrides}
        if shared.get("labels"):
            attributes["labels"] = FrozenMap({**shared["labels"], **(attributes["labels"] or {})})
        options, by_preference = attributes.get("accelerators") or ([None], False)
        if kind and len(options) > 1 and (ordered or by_preference):
            own = "accelerators" in alternative and "accelerators" not in overrides
            raise ((at / kind / index if own else at) / "accelerators").error(
                f"cannot name several accelerators{'' if ordered else ' in order'} with {kind}.",
                "Give each accelerator its own entry under ordered.",
            )
        ordered |= by_preference
        if len(resources) + len(options) > MAX_CANDIDATES:
            raise at.over_limit(f"has more than the limit of {MAX_CANDIDATES:,} candidates.")
        resources += [Resources._from_attributes(attributes | {"accelerators": o}) for o in options]
    distinct = tuple(dict.fromkeys(resources))
    return Candidates(distinct, ordered and len(distinct) > 1)


def take_older_hooks(section: Any, at: Place) -> tuple[Hook, ...]:
    """Remove each `autostop.hook` from a section that is not read yet, and return them."""
    if not isinstance(section, dict):
        return ()
    maps = [(section, at)]
    for kind in ("any_of", "ordered"):
        if isinstance(section.get(kind), list):
            maps += [(item, at / kind / index) for index, item in enumerate(section[kind])]
    hooks = (
        take_autostop_hook(item["autostop"], place / "autostop")
        for item, place in maps
        if isinstance(item, dict) and isinstance(item.get("autostop"), dict)
    )
    return tuple(dict.fromkeys(hook for hook in hooks if hook))


def as_section(resources: Any) -> Any:
    """Spell the Python forms as a section: a set is `any_of`, and a list is `ordered`."""
    if isinstance(resources, set | frozenset):
        # Sorted so that the same set always makes the same task.
        return {"any_of": sorted(resources, key=repr)}
    if isinstance(resources, list | tuple):
        return {"ordered": resources}
    return resources
