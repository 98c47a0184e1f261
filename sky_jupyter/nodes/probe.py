"""Learns in one round trip what a host is and has, and refuses one that cannot be served."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sky_jupyter.bundle_files import ARCHITECTURES
from sky_jupyter.nodes.archives import ON_HOST
from sky_jupyter.nodes.host_commands import Run, run_to_end
from sky_jupyter.providers import ErrorKind, ProviderError

_SCRIPT = (ON_HOST / "probe.sh").read_text()
_OLDEST_GLIBC = (2, 17)
_SUPPORTED = "Use a Linux host on x86_64 or arm64, with glibc 2.17 or later."
_IMAGES = (
    "Set `image_id` to an image with `sh` and glibc 2.17 or later, such as one built on Debian or "
    "Ubuntu. Alpine and distroless images lack them."
)


@dataclass(frozen=True)
class HostFacts:
    architecture: str
    # The folder that holds the pushed bundles and interpreters, and their names.
    runtimes: str
    present: frozenset[str]
    # The host's own, if it has one that will do.
    python: str | None


async def probe(run: Run, host: str, *, is_image: bool = False) -> HostFacts:
    outcome = await run_to_end(run, host, ["sh", "-c", _SCRIPT])
    subject, fix = (f"The image of {host}", _IMAGES) if is_image else (host, _SUPPORTED)
    facts = dict(outcome.facts)
    if outcome.code or "libc" not in facts:
        kind = ErrorKind.INVALID if outcome.code < 128 else ErrorKind.UNKNOWN_OUTCOME
        message = f"{subject} could not run a `sh` script: {outcome.complaint}."
        raise ProviderError(kind, message, fix=fix if is_image else None)
    if obstacle := _obstacle(facts):
        message = f"{subject} {obstacle}, for which there is no runtime."
        raise ProviderError(ErrorKind.INVALID, message, fix=fix)
    if not facts["home"].startswith("/"):
        raise ProviderError(ErrorKind.INVALID, f"The account on {host} has no home folder.")
    return HostFacts(
        architecture=ARCHITECTURES[facts["machine"]],
        runtimes=f"{facts['home'].rstrip('/')}/.sky-jupyter/runtimes",
        present=frozenset(value for key, value in outcome.facts if key == "present"),
        python=facts.get("python"),
    )


def _obstacle(facts: dict[str, str]) -> str | None:
    if facts["system"] != "Linux":
        return f"runs {facts['system']}"
    if facts["machine"] not in ARCHITECTURES:
        return f"has the architecture {facts['machine']}"
    if "musl" in facts["libc"]:
        return "uses the musl C library"
    version = re.search(r"(\d+)\.(\d+)$", facts["libc"])
    if version and (int(version[1]), int(version[2])) < _OLDEST_GLIBC:
        return f"has glibc {version[0]}"
    return None
