"""Workdirs from real repositories."""

import base64
import functools
import http.server
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from sky_jupyter.client.git_workdir import checkout
from sky_jupyter.client.uploads import scan_source
from sky_jupyter.errors import InvalidTask
from sky_jupyter.spec.mounts import GitWorkdir

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(folder, *arguments, **options):
    settings = ["-c", "user.name=t", "-c", "user.email=t@t", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *settings, *arguments], cwd=folder, **options)


def commit(folder, **files):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "trunk")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-qm", "change")
    return git(folder, "rev-parse", "HEAD").decode().strip()


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("GIT_TOKEN", "GIT_SSH_KEY_PATH", "GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return lambda ref=None, url=tmp_path / "repo": checkout(
        GitWorkdir(str(url), ref), tmp_path / "home"
    )


def test_each_kind_of_ref_gives_its_commit(fetch, tmp_path):
    repo = tmp_path / "repo"
    first, second = commit(repo, f="1"), commit(repo, f="2")
    git(repo, "tag", "-am", "tag", "v2")
    commit(repo, f="3")
    git(repo, "branch", "old/one", first)
    for ref, text in [(None, "3"), ("v2", "2"), (first[:8], "1"), ("old/one", "1"), (second, "2")]:
        assert (fetch(ref) / "f").read_text() == text
    assert git(fetch(first), "rev-parse", "HEAD").decode().strip() == first
    commit(repo, f="4")
    assert (fetch("trunk") / "f").read_text() == "4"


def test_concurrent_launches_get_one_tree_with_submodules_and_ignored_files(fetch, tmp_path):
    commit(tmp_path / "library", inner="x")
    commit(tmp_path / "repo", **{".gitignore": "*.bin", "kept.bin": "x"})
    git(tmp_path / "repo", "submodule", "-q", "add", "../library")
    commit(tmp_path / "repo")
    limits = {"max_files": 1000, "max_bytes": 1 << 30, "use_gitignore": False}
    scan = functools.partial(scan_source, what="workdir", notebook=None, scripts="", **limits)
    with ThreadPoolExecutor(3) as pool:
        trees = list(pool.map(lambda _: scan(fetch(), home=tmp_path / "home").tree, range(3)))
    assert len({tree.id for tree in trees}) == 1
    assert {"kept.bin", "library/inner"} <= set(trees[0].entries)


@pytest.mark.parametrize(
    ("url", "ref", "cause"),
    [
        ("repo", "absent", "Cannot fetch absent"),
        ("nowhere", None, "Cannot fetch the default branch"),
        ("repo", "--upload-pack=true", "not the name of a branch"),
        ("repo", "trunk:other", "not the name of a branch"),
        ("--upload-pack=true", None, "not the address"),
        ("ext::true", None, "not the address"),
        ("https://me:hunter2@127.0.0.1:1/x", None, "GIT_TOKEN"),
    ],
)
def test_a_bad_url_or_ref_is_refused(fetch, tmp_path, monkeypatch, url, ref, cause):
    commit(tmp_path / "repo", f="1")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidTask, match=cause) as refused:
        fetch(ref, url)
    assert refused.value.key == "workdir"
    assert "hunter2" not in str(refused.value)


class PrivateRepository(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        given = base64.b64decode(self.headers.get("Authorization", " ").split(" ")[1])
        if not given.endswith(b":s3cret-token"):
            self.wfile.write(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=x\r\n\r\n")
            return
        url = urlsplit(self.path)
        variables = os.environ | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = git(self.server.root, "http-backend", env=variables, input=body)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_POST = do_GET


def test_a_token_opens_a_private_repository_and_is_kept_nowhere(fetch, tmp_path, monkeypatch):
    commit(tmp_path / "repo", f="private")
    (tmp_path / ".gitconfig").write_text("[credential]\nhelper = store\n")
    with http.server.HTTPServer(("127.0.0.1", 0), PrivateRepository) as server:
        server.root = tmp_path
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/repo"
        with pytest.raises(InvalidTask, match="prompts disabled"):
            fetch(url=url)
        monkeypatch.setenv("GIT_TOKEN", "s3cret-token")
        assert (fetch(url=url) / "f").read_text() == "private"
        server.shutdown()
    assert not [x for x in tmp_path.rglob("*") if x.is_file() and b"s3cret" in x.read_bytes()]


def test_the_named_key_goes_to_ssh(fetch, tmp_path, monkeypatch):
    commit(tmp_path / "repo", f="over ssh")
    (tmp_path / "my key").touch()
    (tmp_path / "ssh").write_text('#!/bin/bash\n[ "$4" = "$HOME/my key" ] && eval "${!#}"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("GIT_SSH_COMMAND", str(tmp_path / "ssh"))
    monkeypatch.setenv("GIT_SSH_KEY_PATH", "~/my key")
    assert (fetch(url=f"git@127.0.0.1:{tmp_path}/repo") / "f").read_text() == "over ssh"
