"""The file that `bundle export` writes: a zip of locked files, with a list of them."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from node_runtime import __version__
from sky_jupyter.bundle_files import BundleFile
from sky_jupyter.errors import UsageError, VersionMismatch

_LISTING = "sky-jupyter-bundle.json"
_LISTING_BYTES = 1 << 20
_COPY_AGAIN = "Copy or export it again."
# zipfile raises the last two for a header that claims encryption or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError)


def write_archive(
    path: Path, files: Sequence[BundleFile], read: Callable[[BundleFile], bytes]
) -> None:
    """Write all of it, or leave `path` as it was."""
    draft = path.with_name(f".sky-jupyter-{os.urandom(8).hex()}")
    listing = {"version": __version__, "files": list(map(dataclasses.asdict, files))}
    try:
        with zipfile.ZipFile(draft, "x") as archive:
            archive.writestr(_LISTING, json.dumps(listing, indent=1))
            for file in files:
                archive.writestr(_member(file), read(file))
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class BundleArchive:
    """An exported file, checked whole against the broker's lock before anything is used."""

    def __init__(self, path: Path, archive: zipfile.ZipFile, locked: Sequence[BundleFile]) -> None:
        self._path, self._archive = path, archive
        self.files = self._listed({file.sha256: file for file in locked})
        for file in self.files:
            self.read(file)

    def read(self, file: BundleFile) -> bytes:
        try:
            with self._archive.open(_member(file)) as member:
                data = member.read(file.size + 1)
        except KeyError:
            raise self._damaged(f"{file.name} is missing") from None
        except _DAMAGE:
            raise self._damaged(f"{file.name} cannot be read") from None
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise self._damaged(f"{file.name} does not match its locked hash")
        return data

    def _listed(self, locked: dict[str, BundleFile]) -> list[BundleFile]:
        if _LISTING not in self._archive.namelist():
            raise _foreign(self._path)
        try:
            with self._archive.open(_LISTING) as member:
                listing = json.loads(member.read(_LISTING_BYTES))
            listed = {str(entry["sha256"]): str(entry["name"]) for entry in listing["files"]}
            version = str(listing["version"])
        except (*_DAMAGE, ValueError, KeyError, TypeError):
            raise self._damaged("its list of files cannot be read") from None
        if not listed:
            raise self._damaged("it lists no files")
        if unknown := [name for sha256, name in listed.items() if sha256 not in locked]:
            raise VersionMismatch(
                f"{self._path} was exported by sky-jupyter {version!r}, and this broker's lock "
                f"does not have its {unknown[0]!r}.",
                fix="Export it with the same version of sky-jupyter as the broker's.",
            )
        return [locked[sha256] for sha256 in listed]

    def _damaged(self, cause: str) -> UsageError:
        return UsageError(f"{self._path} is damaged: {cause}.", fix=_COPY_AGAIN)


@contextlib.contextmanager
def open_archive(path: Path, locked: Sequence[BundleFile]) -> Iterator[BundleArchive]:
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (*_DAMAGE, ValueError):
        with path.open("rb") as file:
            began_well = _LISTING.encode() in file.read(100)
        cut_short = UsageError(f"{path} is damaged: its end is missing.", fix=_COPY_AGAIN)
        raise (cut_short if began_well else _foreign(path)) from None
    with archive:
        yield BundleArchive(path, archive, locked)


def _foreign(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not a sky-jupyter bundle.", fix="Give a file that `bundle export` wrote."
    )


def _member(file: BundleFile) -> str:
    # Conda packages for two architectures may share a name.
    return f"{file.sha256[:16]}/{file.name}"
