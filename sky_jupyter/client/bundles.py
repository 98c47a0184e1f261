"""Carries the files of runtime bundles between a broker's cache and an exported file."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from node_runtime.errors import DISK_FULL_ERRNOS
from node_runtime.wire import from_json
from sky_jupyter.bundle_files import ARCHITECTURES, PIECE_BYTES, BundleFile
from sky_jupyter.client.bundle_archive import open_archive, write_archive
from sky_jupyter.client.connection import Connection
from sky_jupyter.errors import DiskFull, SkyError, UsageError


def export_to(
    connection: Connection, file: str | os.PathLike[str], architectures: Sequence[str], python: bool
) -> list[BundleFile]:
    path = Path(file).expanduser()
    if path.is_dir():
        raise UsageError(f"{path} is a folder.", fix="Give the name of the file to write.")
    if unknown := [name for name in architectures if name not in ARCHITECTURES]:
        raise UsageError(f"There is no bundle for {unknown[0]!r}.", fix="Use x86_64 or arm64.")
    wanted = {ARCHITECTURES[name] for name in architectures or ARCHITECTURES}
    files = [
        each
        for each in _locked_files(connection)
        if wanted & set(each.architectures) and (python or each.part != "python")
    ]
    try:
        write_archive(path, files, functools.partial(_download, connection))
    except OSError as error:
        kind = DiskFull if error.errno in DISK_FULL_ERRNOS else UsageError
        raise kind(f"{path} cannot be written: {error.strerror}.") from None
    return files


def import_from(connection: Connection, file: str | os.PathLike[str]) -> list[BundleFile]:
    with open_archive(Path(file).expanduser(), _locked_files(connection)) as archive:
        for each in archive.files:
            _upload(connection, each, archive.read(each))
        return archive.files


def _locked_files(connection: Connection) -> list[BundleFile]:
    return [from_json(BundleFile, entry) for entry in connection.get("/bundles/files")]


def _download(connection: Connection, file: BundleFile) -> bytes:
    route = f"/bundles/files/{file.sha256}"
    connection.send("POST", f"{route}/fetch")
    data = b"".join(
        connection.request("GET", route, params={"offset": offset}).content
        for offset in range(0, file.size, PIECE_BYTES)
    )
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise SkyError(f"{file.name} was damaged on its way from the broker.", fix="Try again.")
    return data


def _upload(connection: Connection, file: BundleFile, data: bytes) -> None:
    route = f"/bundles/files/{file.sha256}"
    for offset in range(0, file.size, PIECE_BYTES):
        piece = data[offset : offset + PIECE_BYTES]
        answer = connection.request("PUT", route, params={"offset": offset}, content=piece)
        if answer.json()["stored"]:
            return
