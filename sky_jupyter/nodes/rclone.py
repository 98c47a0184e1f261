"""Puts rclone on a host that reaches buckets by itself, unless it has a recent one."""

from __future__ import annotations

import asyncio
import gzip
import os
import shutil
import tempfile
from pathlib import Path

from sky_jupyter.errors import StorageUnavailable, UsageError
from sky_jupyter.nodes.host_commands import Outcome, Run, run_to_end
from sky_jupyter.nodes.installer import install_failure
from sky_jupyter.providers import ErrorKind, ProviderError
from sky_jupyter.stores import rclone_program

_LOOK = r"""
say() { printf '\nsky-jupyter %s %s\n' "$1" "$2"; }
say system "$(uname -s)"
say machine "$(uname -m)"
say folder "$HOME/.sky-jupyter/programs"
say gzip "$(command -v gzip)"
for program in "$HOME"/.sky-jupyter/programs/rclone-*; do
    [ -x "$program" ] && say present "${program##*/}"
done
own=$(command -v rclone) && say own "$own" && say version "$("$own" version 2>&1 </dev/null)"
exit 0
"""
# It gets its name only when it is whole and has been seen to run.
_RECEIVE = r"""
umask 077
mkdir -p "${1%/*}" && draft=$(mktemp "${1%/*}/.draft-XXXXXXXX") || exit 1
trap 'rm -f "$draft"' EXIT
trap 'exit 75' HUP TERM
$3 >"$draft" && [ "$(wc -c <"$draft")" -eq "$2" ] || exit 75
chmod 700 "$draft" && "$draft" version >/dev/null || exit 1
sync "$draft" 2>/dev/null
mv -f "$draft" "$1"
"""


async def ensure_rclone(run: Run, host: str, cache: Path) -> str:
    """Return its path on the host: one round trip, once it is there. Raises `ProviderError`."""
    outcome = await run_to_end(run, host, ["sh", "-c", _LOOK])
    facts = dict(outcome.facts)
    if outcome.code or "gzip" not in facts:
        message = f"{host} could not be asked for rclone: {outcome.complaint}."
        raise ProviderError(ErrorKind.UNKNOWN_OUTCOME, message)
    if facts.get("own", "").startswith("/") and rclone_program.is_recent(facts["version"]):
        return facts["own"]
    platform = rclone_program.PLATFORMS.get((facts["system"], facts["machine"]))
    if platform is None:
        message = f"There is no build of rclone for {host}, which is {facts['machine']}."
        raise ProviderError(ErrorKind.INVALID, message, fix="Install rclone there, on its PATH.")
    name = rclone_program.build_name(platform)
    path = f"{facts['folder']}/{name}"
    if ("present", name) not in outcome.facts:
        pushed = await _push(run, host, path, cache, platform, can_unzip=bool(facts["gzip"]))
        if pushed.code:
            raise install_failure(pushed, host, facts["folder"], "rclone")
    return path


async def _push(
    run: Run, host: str, path: str, cache: Path, platform: str, *, can_unzip: bool
) -> Outcome:
    try:
        program = await asyncio.to_thread(_program_for, cache, platform)
        size = program.stat().st_size
        sent = await asyncio.to_thread(_zipped, program, cache) if can_unzip else program
        data = await asyncio.to_thread(sent.read_bytes)
    except (StorageUnavailable, UsageError) as error:
        raise ProviderError(ErrorKind.INVALID, error.message, fix=str(error.fix)) from None
    except OSError as error:
        message = f"The broker could not pack rclone for {host}: {error}."
        raise ProviderError(ErrorKind.INVALID, message) from error
    argv = ["sh", "-c", _RECEIVE, "sh", path, str(size), "gzip -dc" if can_unzip else "cat"]
    return await run_to_end(run, host, argv, data)


def _program_for(cache: Path, platform: str) -> Path:
    # One that merely is on PATH may be a wrapper, or need libraries that the host lacks.
    if os.environ.get(rclone_program.VARIABLE) and platform == rclone_program.own_platform():
        return rclone_program.rclone_path(cache)
    return rclone_program.fetch_rclone(cache, platform)


def _zipped(program: Path, cache: Path) -> Path:
    seen = program.stat()
    zipped = cache / "programs" / f"rclone-{seen.st_size}-{seen.st_mtime_ns}.gz"
    if not zipped.exists():
        zipped.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=zipped.parent) as scratch:
            draft = Path(scratch, zipped.name)
            with program.open("rb") as source, gzip.open(draft, "wb", compresslevel=1) as output:
                shutil.copyfileobj(source, output)
            draft.replace(zipped)
    return zipped
