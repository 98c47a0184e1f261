"""Absolute mounts. A test deletes only where every bind in reach is of its own scratch folder."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from node_runtime.environment import mounts
from node_runtime.environment.errors import EnvironmentUnavailable
from node_runtime.environment.mounts import add_mount, check_mount, wrap_command

NOBODY = 65534


class Host:
    """A scratch folder with a node's home in it, used by one account."""

    def __init__(self, folder, other_uid):
        self.folder, self.other_uid = folder, other_uid
        self.home = folder / "nodes/home"
        self.work = self.home / "work"
        self.work.mkdir(parents=True)
        self.launcher = shutil.copy(mounts._LAUNCHER, folder)
        folder.chmod(0o755)

    def mount(self, destination, text="mounted", name="file"):
        stored = Path(f"{self.home}/.sky-jupyter/root{destination}", name)
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_text(text + "\n")
        add_mount(self.home, str(destination))

    def run(self, script, *arguments):
        argv = wrap_command(self.home, ["/bin/sh", "-ec", script, *map(str, arguments)])
        account = {}
        if self.other_uid:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.home], check=True)
            # That account may be unable to read this Python and this checkout.
            argv[0], argv[3] = "/usr/bin/python3", self.launcher
            account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.home)}
        output = subprocess.check_output(argv, cwd=self.work, env=environment, text=True, **account)
        return output.splitlines()


def skip_without_namespaces(**account):
    if not shutil.which("unshare"):
        pytest.skip("unshare is not installed")
    trial = ["unshare", "--map-root-user", "--mount", "true"]
    if subprocess.run(trial, cwd="/", **account).returncode:
        pytest.skip("this machine allows no private mount namespace")


@pytest.fixture(params=["this account", "an ordinary account"])
def host(request):
    other = request.param == "an ordinary account"
    if other and (os.geteuid() != 0 or not os.path.exists("/usr/bin/python3")):
        pytest.skip("only root can be another account")
    skip_without_namespaces(**({"user": NOBODY, "group": NOBODY} if other else {}))
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        yield Host(Path(scratch), NOBODY if other else None)


@pytest.fixture
def top():
    """A top-level folder that the host lacks, before the test and after."""
    path = f"/checkpoint-{uuid.uuid4().hex}"
    yield path
    assert not os.path.lexists(path)


def test_without_mounts_a_command_is_left_alone(tmp_path):
    assert wrap_command(tmp_path, ("echo", "a b")) == ["echo", "a b"]


def test_a_folder_that_the_host_lacks_is_there_for_every_job(host, top):
    host.mount(f"{top}/run 1")
    host.mount(f"{top}/run 1/inner", "nested")
    script = 'cat "$0/run 1/file" "$0/run 1/inner/file"; echo saved > "$0/run 1/new"'
    assert host.run(script, top) == ["mounted", "nested"]
    assert host.run('cat "$0/run 1/new"', top) == ["saved"]
    assert Path(f"{host.home}/.sky-jupyter/root{top}/run 1/new").exists()


def test_the_command_is_otherwise_as_it_would_be(host, top):
    host.mount(top)
    script = 'id -u; pwd; echo $PPID "$0" "${LC_CTYPE-unset}"; grep SigIgn /proc/self/status'
    uid, folder, rest, ignored = host.run(script, "--")
    assert (int(uid), folder) == (host.other_uid or os.geteuid(), str(host.work))
    assert rest.split() == [str(os.getpid()), "--", "unset"]
    assert not int(ignored.split()[1], 16) & 1 << 12, "SIGPIPE is ignored"
    assert set(host.run("ls -A /")) == {*os.listdir("/"), top[1:]}


def test_a_mount_joins_a_folder_that_we_cannot_write(host):
    data = host.folder / "data"
    (data / "theirs").mkdir(parents=True)
    (data / "theirs/file").write_text("of the host\n")
    (data / "plain").write_text("plain\n")
    (data / "link").symlink_to("plain")
    (host.folder / "alias").symlink_to(data)
    data.chmod(0o555)
    host.mount(data / "x")
    host.mount(host.folder / "alias/settings", "one file", name="")

    said = host.run('cd "$0"; cat x/file settings theirs/file link', data)
    assert said == ["mounted", "one file", "of the host", "plain"]
    assert sorted(os.listdir(data)) == ["link", "plain", "theirs"]


def test_a_path_that_the_host_has_is_covered_and_unchanged(host):
    (host.folder / "data").mkdir()
    (host.folder / "data/theirs").touch()
    (host.folder / "settings").write_text("of the host\n")
    host.mount(host.folder / "data")
    host.mount(host.folder / "settings", "ours", name="")
    said = host.run('cd "$0"; touch data/new; ls data; cat settings', host.folder)
    assert said == ["file", "new", "ours"]
    assert os.listdir(host.folder / "data") == ["theirs"]
    assert (host.folder / "settings").read_text() == "of the host\n"


def test_each_job_sees_the_host_as_it_is_now_and_what_earlier_jobs_made(host):
    data = host.folder / "data"
    (data / "goes").mkdir(parents=True)
    (data / "changes").mkdir()
    host.mount(data / "x")
    host.run('echo ours > "$0/made"', data)
    (data / "goes").rmdir()
    (data / "changes").rmdir()
    (data / "changes").write_text("a file now\n")
    said = host.run('cd "$0"; ls; cat changes made', data)
    assert said == ["changes", "made", "x", "a file now", "ours"]
    assert os.listdir(data) == ["changes"]


def test_no_path_under_the_home_leads_to_the_host(host, top):
    (host.folder / "precious").touch()
    host.mount(top)
    host.mount(host.folder / "x")
    mounted_at = [line.split()[4] for line in host.run("cat /proc/self/mountinfo")]
    assert [path for path in mounted_at if path.startswith(str(host.home))] == []
    assert host.run('find "$HOME/.sky-jupyter/shadows" -mindepth 3') == []


def test_a_job_that_deletes_its_home_deletes_nothing_of_the_host(host):
    (host.folder / "data").mkdir()
    (host.folder / "data").chmod(0o777)
    (host.folder / "data/precious").touch()
    host.mount(host.folder / "x")
    assert host.run('rm -rf "$0" 2>/dev/null || true; ls "$0"', host.home) == []
    assert (host.folder / "data/precious").exists()
    assert not host.work.exists()


def test_a_host_with_namespaces_passes_the_check_and_keeps_no_trace(tmp_path, top):
    skip_without_namespaces()
    check_mount(tmp_path, top)
    assert os.listdir(tmp_path / ".sky-jupyter") == []


def test_a_host_without_namespaces_gets_the_rewrite(tmp_path):
    code = (
        "import sys; from node_runtime.environment import mounts as m; m.check_mount(*sys.argv[1:])"
    )
    argv = [sys.executable, "-c", code, tmp_path, "/checkpoint/a"]
    if sys.platform == "linux":
        skip_without_namespaces()
        # The limits are those of a user namespace made here, not the machine's.
        forbid = 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"'
        argv = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", *argv]
    said = subprocess.run(argv, capture_output=True, text=True).stderr
    assert "EnvironmentUnavailable: Cannot mount at /checkpoint/a" in said
    assert "Use ~/checkpoint/a instead" in said


@pytest.mark.parametrize(
    ("destination", "said"),
    [
        ("/", "hide the node's home"),
        ("{home}", "hide the node's home"),
        ("{scratch}/alias", "hide the node's home"),
        ("{home}/data", "Use ~/data instead"),
        ("/usr", "which jobs need"),
        ("//etc/", "which jobs need. Use ~/etc instead"),
        ("/dev/shm/x", "belongs to the system"),
        ("/etc/passwd/x", "is a file"),
        ("/data/../etc", "without '..'"),
        ("data", "absolute"),
    ],
)
def test_a_destination_that_would_break_jobs_is_refused(tmp_path, destination, said):
    (tmp_path / "alias").symlink_to(tmp_path)
    home = tmp_path / "home"
    with pytest.raises(EnvironmentUnavailable, match=said):
        check_mount(home, destination.format(home=home, scratch=tmp_path))
