"""The host's ledger under other processes, crashes, damage and a full disk."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from node_runtime.host import nodes as host
from node_runtime.host.errors import HostError
from node_runtime.host.ledger import State
from node_runtime.host.nodes import NodeOrder

PRELUDE = """
import os, sys
from node_runtime.host.errors import HostError
from node_runtime.host.nodes import *
folder = sys.argv[1]
"""
# Dies just before its Nth change to the disk.
CRASH = """
remaining = int(sys.argv[2])
def crash(event, arguments):
    global remaining
    if event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir"):
        remaining -= 1
        if remaining < 0:
            os._exit(9)
sys.addaudithook(crash)
"""
ORDER = NodeOrder("token", 2, "cluster 'train'", gpu_count=1, gpu_choices=[0, 1])


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "host")


def python(code, *arguments):
    return [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]


def ids(nodes):
    return [node.id for node in nodes]


def homes(folder):
    return sorted(str(path) for path in Path(folder).glob("nodes/*"))


def in_private_mounts(script, folder, code):
    """Run a shell script and then `code`, where what they mount is gone when they end."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this machine allows no private mount namespace")
    os.mkdir(folder)
    argv = [*unshare, "sh", "-c", f'{script} && exec "$@"', folder, *python(code, folder)]
    subprocess.run(argv, check=True)


def test_racing_processes_never_get_the_same_gpu_or_port(folder):
    code = """
print(flush=True); sys.stdin.read()
try:
    create_nodes(folder, NodeOrder(sys.argv[2], 1, "c", gpu_count=1, gpu_choices=[0, 1, 2]))
except HostError as error:
    sys.exit(3 if error.fault == "capacity" else 1)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen(python(code, folder, token), **pipes) for token in range(5)]
    for racer in racers:
        racer.stdout.readline()
        racer.stdout.close()
    for racer in racers:
        racer.stdin.close()
    assert sorted(racer.wait() for racer in racers) == [0, 0, 0, 3, 3]
    nodes = host.list_nodes(folder, {})
    assert sorted(node.gpus for node in nodes) == [[0], [1], [2]]
    assert len({node.task_port for node in nodes}) == 3


def test_a_create_killed_at_any_step_gives_all_nodes_or_none(tmp_path):
    for step in range(99):
        folder = str(tmp_path / str(step))
        died = subprocess.run(python(f"{CRASH}create_nodes(folder, {ORDER!r})", folder, step))
        seen = host.list_nodes(folder, {})
        assert [node.state for node in seen] in ([], [State.RUNNING] * 2)
        assert homes(folder) == sorted(node.home for node in seen)
        made = host.create_nodes(folder, ORDER)
        assert len(made) == len(homes(folder)) == 2
        assert seen in ([], made)
        if died.returncode != 9:
            break
    assert (died.returncode, step > 3) == (0, True)


def test_a_terminate_killed_at_any_step_forgets_no_folder(folder):
    for step in range(99):
        nodes = host.create_nodes(folder, ORDER)
        Path(nodes[0].home, "file").touch()
        died = subprocess.run(python(f"{CRASH}terminate_nodes(folder, {ids(nodes)})", folder, step))
        assert set(homes(folder)) <= {node.home for node in host.list_nodes(folder, {})}
        host.terminate_nodes(folder, ids(nodes))
        assert host.list_nodes(folder, {}) == homes(folder) == []
        if died.returncode != 9:
            break
    assert (died.returncode, step > 3) == (0, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: None,
        lambda text: "",
        lambda text: text[:90],
        lambda text: "[]",
        lambda text: '{"version": 1}',
        lambda text: '{"version": 1, "nodes": {}}',
        lambda text: '{"version": 1, "nodes": [{"id": "node-1"}]}',
        lambda text: text.replace('"id": "node-', '"id": "../node-'),
        lambda text: json.dumps({**json.loads(text), "version": 2}),
    ],
)
def test_a_ledger_that_cannot_be_trusted_is_an_error_and_nothing_is_touched(folder, damage):
    nodes = host.create_nodes(folder, ORDER)
    ledger = Path(folder, "ledger.json")
    damaged = damage(ledger.read_text())
    ledger.unlink()
    if damaged is not None:
        ledger.write_text(damaged)
    for call in (
        lambda: host.list_nodes(folder, {}),
        lambda: host.create_nodes(folder, NodeOrder("another", 1, "c")),
        lambda: host.terminate_nodes(folder, ids(nodes)),
    ):
        with pytest.raises(HostError, match=r"ledger\.json"):
            call()
    assert len(homes(folder)) == 2

    shutil.copy(Path(folder, "ledger.spare"), ledger)
    assert host.list_nodes(folder, {}) == nodes


def test_terminate_deletes_locked_and_deep_folders_and_follows_no_link():
    code = """
import tempfile
if os.geteuid() == 0:
    os.setuid(65534)  # Root would be allowed to delete anything.
with tempfile.TemporaryDirectory(dir=folder) as scratch:
    os.chdir(scratch)
    os.makedirs("outside/precious")
    os.chmod("outside", 0o500)
    [node] = create_nodes("host", NodeOrder("t", 1, "c"))
    os.chdir(node.home)
    os.makedirs("locked/inner")
    os.symlink(f"{scratch}/outside", "locked/inner/link")
    os.chmod("locked/inner", 0o500)
    os.chmod("locked", 0)
    for _ in range(1100):
        os.mkdir("deep")
        os.chdir("deep")
    os.chdir(scratch)
    os.chmod(node.home, 0o500)
    terminate_nodes("host", [node.id])
    assert os.listdir("host/nodes") == list_nodes("host", {}) == []
    assert os.listdir("outside") == ["precious"] and os.stat("outside").st_mode & 0o777 == 0o500
"""
    subprocess.run(python(code, "/tmp"), check=True)


def test_a_home_replaced_by_a_link_loses_only_the_link(folder, tmp_path):
    (tmp_path / "outside/precious").mkdir(parents=True)
    node, _ = host.create_nodes(folder, ORDER)
    os.rmdir(node.home)
    os.symlink(tmp_path / "outside", node.home)
    host.terminate_nodes(folder, [node.id])
    assert not os.path.lexists(node.home)
    assert (tmp_path / "outside/precious").exists()


def test_terminate_does_not_delete_what_is_mounted_in_the_home(folder):
    code = """
import pytest, subprocess
[node] = create_nodes(folder, NodeOrder("t", 1, "c"))
bucket = node.home + "/a bucket"
os.mkdir(bucket)
subprocess.run(["mount", "-t", "tmpfs", "none", bucket], check=True)
os.mkdir(bucket + "/precious")
with pytest.raises(HostError, match="mounted at"):
    terminate_nodes(folder, [node.id])
assert os.listdir(bucket) == ["precious"] and len(list_nodes(folder, {})) == 1
subprocess.run(["umount", bucket], check=True)
terminate_nodes(folder, [node.id])
assert list_nodes(folder, {}) == []
"""
    in_private_mounts("true", folder, code)


def test_a_full_disk_leaves_nothing_half_made_and_does_not_hinder_terminate(folder):
    code = """
import pytest
def fill():
    with pytest.raises(OSError), open(folder + "/filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    with pytest.raises(OSError):
        while True:
            os.mkdir(f"{folder}/{os.urandom(8).hex()}")
[node] = create_nodes(folder, NodeOrder("t", 1, "c"))
for count in (2, 40):
    fill()
    with pytest.raises(HostError, match="disk is full"):
        create_nodes(folder, NodeOrder("late", count, "c"))
    assert list_nodes(folder, {}) == [node] and os.listdir(folder + "/nodes") == [node.id]
for end in (stop_nodes, terminate_nodes):
    fill()
    end(folder, [node.id])
assert list_nodes(folder, {}) == os.listdir(folder + "/nodes") == []
"""
    in_private_mounts('mount -t tmpfs -o size=128k,nr_inodes=32 none "$0"', folder, code)


def test_a_caller_that_carries_the_nodes_id_survives_stopping_it(folder):
    node, _ = host.create_nodes(folder, ORDER)
    code = f"""
import subprocess
child = subprocess.Popen(["/bin/sleep", "600"], env={{}})
stop_nodes(folder, [{node.id!r}])
assert child.poll() == -9
"""
    marked = {**os.environ, "SKY_JUPYTER_NODE_ID": node.id}
    subprocess.run(python(code, folder), env=marked, check=True)
