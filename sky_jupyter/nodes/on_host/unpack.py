"""`python -c THIS FOLDER SIZE SHA256 [TREE]`: make FOLDER from the archive on standard input.

TREE is an interpreter's archive, unpacked already. FOLDER appears whole or not at all, by one
rename, so installs from several brokers and several hosts on one home need no lock.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import signal
import sys
import threading
import time
import zipfile
from pathlib import Path

CLAIMS = "sky-jupyter-claims"
UNUSED_SECONDS = 14 * 24 * 3600
ABANDONED_SECONDS = 3600
EXIT_TRY_AGAIN = 75
_FLUSHERS = 16


def receive(size: int, sha256: str) -> bytes:
    data = sys.stdin.buffer.read(size)
    if hashlib.sha256(data).hexdigest() != sha256:
        cause = "was cut short" if len(data) < size else "arrived damaged"
        print(f"the upload {cause}", file=sys.stderr)
        sys.exit(EXIT_TRY_AGAIN)
    return data


def relocate(tree: Path, folder: Path) -> None:
    """Write `folder` wherever conda's packages hold a placeholder for their location."""
    prefix = os.fsencode(folder)
    for entry in json.loads((tree / "placeholders.json").read_text()):
        path, placeholder = tree / entry["_path"], entry["prefix_placeholder"].encode()
        if path.is_symlink():
            continue
        if entry.get("file_mode") == "binary":
            data = replace_in_binary(path.read_bytes(), placeholder, prefix)
        else:
            data = path.read_bytes().replace(placeholder, prefix)
        # A new file, since this very process has some of them mapped.
        draft = path.with_name(path.name + ".relocated")
        draft.write_bytes(data)
        shutil.copymode(path, draft)
        draft.replace(path)


def replace_in_binary(data: bytes, placeholder: bytes, prefix: bytes) -> bytes:
    """Pad each C string back to its length, so that nothing after it moves."""
    if len(prefix) > len(placeholder):
        sys.exit(f"the path {os.fsdecode(prefix)} is over {len(placeholder)} bytes long")
    return re.sub(
        re.escape(placeholder) + rb"[^\0]*",
        lambda found: found[0].replace(placeholder, prefix).ljust(len(found[0]), b"\0"),
        data,
    )


def flush(tree: Path) -> None:
    """Or a power cut could leave the folder's name on disk without its contents."""
    paths = [os.path.join(top, name) for top, _, names in os.walk(tree) for name in names]

    def flush_each(share: list[str]) -> None:
        for path in share:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                os.fsync(file.fileno())

    # Together, so that the file system commits many at once.
    shares = [paths[first::_FLUSHERS] for first in range(_FLUSHERS)]
    threads = [threading.Thread(target=flush_each, args=[share]) for share in shares]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def publish(tree: Path, folder: Path) -> None:
    (tree / CLAIMS).mkdir()
    flush(tree)
    if folder.exists() and not (folder / CLAIMS).is_dir():
        discard(folder)  # What is left of one that somebody began to delete.
    try:
        tree.rename(folder)
    except OSError:
        if not (folder / CLAIMS).is_dir():  # Otherwise another install got there first.
            raise


def draft_beside(folder: Path) -> Path:
    return folder.with_name(f".draft-{os.urandom(8).hex()}")


def discard(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(draft_beside(folder)), ignore_errors=True)


def remove_unused(parent: Path, keep: Path) -> None:
    for folder in set(parent.iterdir()) - {keep}:
        with contextlib.suppress(OSError):
            if folder.name.startswith(".draft-"):
                if time.time() - folder.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(folder)
            elif folder != Path(sys.base_prefix) and is_unused(folder / CLAIMS):
                discard(folder)


def is_unused(claims: Path) -> bool:
    """A claim is a link to a node's home, and lapses when that is deleted."""
    idle = time.time() - claims.stat().st_mtime > UNUSED_SECONDS
    return idle and not any(claim.exists() for claim in claims.iterdir())


def install(folder: Path, archive: bytes, unpacked: Path | None) -> None:
    folder.parent.parent.mkdir(exist_ok=True)
    folder.parent.mkdir(exist_ok=True)
    remove_unused(folder.parent, keep=folder)
    tree = unpacked or draft_beside(folder)
    try:
        if unpacked:
            relocate(tree, folder)
        else:
            zipfile.ZipFile(io.BytesIO(archive)).extractall(tree)
        publish(tree, folder)
    finally:
        shutil.rmtree(tree, ignore_errors=True)


def main(folder: str, size: str, sha256: str, tree: str = "") -> None:
    os.umask(0o077)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(EXIT_TRY_AGAIN))
    try:
        install(Path(folder), receive(int(size), sha256), Path(tree) if tree else None)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
