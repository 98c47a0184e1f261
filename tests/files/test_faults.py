"""Dropped links, crashes and full disks."""

import asyncio
import errno
import itertools
import os
import shutil

import pytest

from node_runtime.files import assembly
from node_runtime.files.errors import TransferError
from node_runtime.files.push import push_tree
from sky_jupyter.client.uploads import upload
from tests.files.rig import MIB, Rig, contents, write


@pytest.mark.parametrize("request_arrives", [False, True])
def test_a_push_resumes_after_a_drop_at_any_request(rig, request_arrives):
    tree_id = rig.upload(write(rig.source, {"big": os.urandom(10 * MIB)}))
    for drop_at in itertools.count():
        numbers = itertools.count()

        async def dropping(*args, drop_at=drop_at, numbers=numbers, **options):
            is_dropped = next(numbers) == drop_at
            if request_arrives or not is_dropped:
                reply = await rig.call_node(*args, **options)
            if is_dropped:
                raise ConnectionError
            return reply

        try:
            rig.push(tree_id, f"~/{drop_at}", call=dropping)
            break
        except ConnectionError:
            arrived = sum(size for _, size in rig.node_requests)
        rig.restart()

        assert rig.push(tree_id, f"~/{drop_at}") == 10 * MIB - arrived // MIB * MIB
        assert contents(rig.node_home / f"{drop_at}") == contents(rig.source)
    assert drop_at >= 4
    assert rig.staged == []


def test_an_upload_resumes_after_a_drop(rig):
    source = rig.scan(write(rig.source, {"big": os.urandom(3 * MIB)}))

    def dropping(method, path, body):
        reply = rig.call_broker(method, path, body)
        if path == "/chunks":
            raise ConnectionError
        return reply

    with pytest.raises(ConnectionError):
        upload(source, dropping)
    rig.restart()

    assert upload(source, rig.call_broker) == 2 * MIB
    assert rig.store.is_complete(source.tree.id)


def push_and_die(rig, tree_id, step):
    """Push in a process that ends abruptly before its nth change to the disk, if there is one."""
    if pid := os.fork():
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert exit_code in (0, 9)
        return exit_code == 9
    try:
        steps = itertools.count()

        def dying(change):
            return lambda *args, **options: (
                os._exit(9) if next(steps) == step else change(*args, **options)
            )

        for name in ("replace", "unlink", "rmdir", "mkdir", "chmod", "symlink", "write"):
            setattr(os, name, dying(getattr(os, name)))
        rig.push(tree_id)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("then", ["old", "new"])
def test_a_crash_at_any_step_is_repaired_by_the_next_push(tmp_path, then):
    rig = Rig(tmp_path)
    old = write(tmp_path / "old", {"a": "1", "b": "2", "kind/x": "3", "other": "4"})
    new = write(tmp_path / "new", {"a": "2", "b": "1", "kind": "5", "other/y": "6", "added": "7"})
    tree_ids = {"old": rig.upload(old), "new": rig.upload(new)}
    for step in itertools.count():
        shutil.rmtree(rig.node_home)
        rig.push(tree_ids["old"])
        if not push_and_die(rig, tree_ids["new"], step):
            break
        for name, found in contents(rig.workdir).items():
            assert found in (contents(old).get(name), contents(new).get(name))

        rig.push(tree_ids[then])

        assert contents(rig.workdir) == contents(tmp_path / then)
        assert rig.staged == []
        assert not list(rig.node_home.rglob("*partial"))
    assert step > 20


def test_a_full_disk_leaves_the_old_files_and_frees_the_room(rig, monkeypatch):
    rig.sync(write(rig.source, {"a": "old", "b": "old"}))
    tree_id = rig.upload(write(rig.source, {"a": "fits", "b": "too much"}))
    before, real_write = contents(rig.workdir), os.write

    def write_until_full(descriptor, data):
        if data == b"too much":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write(descriptor, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        with pytest.raises(OSError, match="No space left"):
            rig.push(tree_id)

    assert (contents(rig.workdir), rig.staged) == (before, [])
    rig.push(tree_id)
    assert contents(rig.workdir) == contents(rig.source)


def test_a_job_rewriting_the_file_that_we_copy_from_corrupts_nothing(rig, monkeypatch):
    rig.sync(write(rig.source, {"old": "content"}))
    (rig.source / "old").rename(rig.source / "new")
    read_chunk = assembly.read_chunk

    def read_after_the_job(*place):
        write(rig.workdir, {"old": "the job"})
        return read_chunk(*place)

    monkeypatch.setattr(assembly, "read_chunk", read_after_the_job)
    rig.sync()

    assert (rig.workdir / "new").read_text() == "content"
    assert (rig.workdir / "old").read_text() == "the job"


def test_a_damaged_record_on_the_node_costs_nothing_but_a_check(rig):
    rig.sync(write(rig.source, {"big": os.urandom(2 * MIB)}))
    (record,) = rig.node_home.glob(".sky-jupyter/files/*/placed")
    record.write_bytes(record.read_bytes()[:20])

    assert rig.sync() == 0
    assert contents(rig.workdir) == contents(rig.source)


def test_two_pushes_to_one_place_leave_one_whole_tree(rig, tmp_path):
    folders = [write(tmp_path / name, {name: os.urandom(3 * MIB)}) for name in "ab"]
    tree_ids = [rig.upload(folder) for folder in folders]

    async def both():
        await asyncio.gather(
            *(push_tree(rig.call_node, rig.store, each, "~/sky_workdir") for each in tree_ids)
        )

    asyncio.run(both())
    assert contents(rig.workdir) in [contents(folder) for folder in folders]


def test_an_abandoned_transfer_is_freed_by_a_later_one(rig, tmp_path):
    async def never_finishing(method, path, body, **options):
        if "chunks" in rig.node_routes:
            raise ConnectionError
        return await rig.call_node(method, path, body, **options)

    with pytest.raises(ConnectionError):
        rig.push(rig.upload(write(rig.source, {"big": os.urandom(3 * MIB)})), call=never_finishing)
    (staging,) = rig.staged
    for path in [staging, *staging.iterdir()]:
        os.utime(path, (0, 0))

    rig.sync(write(tmp_path / "other", {"a": "x"}), "~/other")

    assert rig.staged == []


@pytest.mark.parametrize("body", [b"", b"junk" * 9, b"\0\0\0\2\0\0\0\0[]", b"\0\0\0\2\0\0\0\0{}"])
def test_a_malformed_request_is_refused(rig, body):
    for method in (rig.receiver.plan, rig.receiver.chunks, rig.receiver.apply):
        with pytest.raises(TransferError, match="damaged"):
            method(body)
