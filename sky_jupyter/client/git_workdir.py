"""A workdir from a git URL, fetched on the client so that nodes need no git or credentials."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from sky_jupyter.client.git_command import Git, GitFailed, refusal
from sky_jupyter.spec.mounts import GitWorkdir

_KEEP_SECONDS = 7 * 24 * 3600
_NOT_A_REF = re.compile(r"^[-+]|^$|[\x00-\x20\x7f:*?\[\\^~]|\.\.|@\{")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")


def checkout(workdir: GitWorkdir, home: Path) -> Path:
    """Return a folder that holds the commit which the ref names now. Raises InvalidTask.

    Each commit has its own folder, which never changes. Scan it with `use_gitignore=False`.
    """
    _check(workdir)
    git = Git(workdir.url)
    cache = home / "cache" / "git" / hashlib.sha256(os.fsencode(git.url)).hexdigest()[:32]
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(cache / "lock"):
            return _checkout(git, cache, workdir.ref)
    except GitFailed as failure:
        raise refusal(
            f"Cannot fetch {workdir.ref or 'the default branch'} of {git.url}. git said: {failure}",
            "Check the URL and the ref. A private repository needs your own git credentials, "
            "GIT_TOKEN or GIT_SSH_KEY_PATH.",
        ) from None
    except OSError as error:
        raise refusal(
            f"Cannot keep a copy of {git.url} in {cache}: {error.strerror}.",
            "Make that folder writable, with room for the repository.",
        ) from error


def _check(workdir: GitWorkdir) -> None:
    if re.search(r"^-|^$|[\x00-\x1f]|^[\w+.-]+::", workdir.url):
        raise refusal(
            "workdir.url is not the address of a repository.",
            "Write it as https://HOST/PATH, USER@HOST:PATH or a folder.",
        )
    if workdir.ref is not None and _NOT_A_REF.search(workdir.ref):
        raise refusal(
            f"workdir.ref {workdir.ref!r} is not the name of a branch, a tag or a commit.",
            "Correct it, or leave it out for the default branch.",
        )


def _checkout(git: Git, cache: Path, ref: str | None) -> Path:
    commits = cache / "commits"
    is_pinned = ref and re.fullmatch("[0-9a-f]{40}", ref) and (commits / ref).is_dir()
    folder = commits / (ref if ref and is_pinned else _fetch(git, cache / "objects.git", ref))
    if not folder.is_dir():
        commits.mkdir(exist_ok=True)
        _write_out(git, cache, folder.name).rename(folder)
    os.utime(folder)
    for other in commits.iterdir():
        if other.stat().st_mtime < time.time() - _KEEP_SECONDS:
            # Moved first, so that a half-removed folder is never taken for a commit.
            shutil.rmtree(other.rename(_empty_draft(cache)), ignore_errors=True)
    return folder


def _fetch(git: Git, store: Path, ref: str | None) -> str:
    """Return the commit. The store keeps objects, so that the next fetch brings only new ones."""
    # We hold the lock, so these are from a git that was killed.
    for stale in store.rglob("*.lock"):
        stale.unlink()
    git.run(store.parent, "init", "--quiet", "--bare", "--template=", store.name)
    in_store = f"--git-dir={store}"
    try:
        git.run(store, in_store, *_FETCH, "--depth=1", "--", git.url, ref or "HEAD")
        name = "FETCH_HEAD"
    except GitFailed:
        if not ref or not re.fullmatch("[0-9a-fA-F]{4,40}", ref):
            raise
        # Servers do not look up a shortened commit, and some give out only the tips of branches.
        whole = ["--unshallow"] if (store / "shallow").exists() else []
        git.run(store, in_store, *_FETCH, *whole, "--prune", "--", git.url, "+refs/*:refs/all/*")
        name = ref
    commit = git.run(store, in_store, "rev-parse", "--verify", f"{name}^{{commit}}")
    git.run(store, in_store, "update-ref", "refs/heads/wanted", commit)
    return commit


def _write_out(git: Git, cache: Path, commit: str) -> Path:
    draft = _empty_draft(cache)
    git.run(cache, "init", "--quiet", "--template=", draft.name)
    store = str(cache / "objects.git")
    git.run(draft, "-c", "protocol.file.allow=always", *_FETCH, "--depth=1", store, "wanted")
    git.run(draft, "remote", "add", "--", "origin", git.url)
    git.run(draft, "checkout", "--quiet", "--detach", commit)
    if (draft / ".gitmodules").exists():
        git.run(draft, "submodule", "--quiet", "update", "--init", "--recursive", "--checkout")
    # These hold URLs as the user's own settings rewrote them, perhaps with a token.
    for record in (draft / ".git").rglob("FETCH_HEAD"):
        record.unlink()
    return draft


def _empty_draft(cache: Path) -> Path:
    shutil.rmtree(cache / "draft", ignore_errors=True)
    return cache / "draft"


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with open(path, "a") as lock:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
