import hashlib
import os
import random
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from node_runtime.files.errors import TransferError
from node_runtime.files.packing import Packer, decode_pack, encode_pack
from tests.files.rig import MIB, contents, disk_bytes, write


def pack_of(*chunks, compress=False):
    return encode_pack({hashlib.sha256(each).digest(): each for each in chunks}, compress=compress)


def age(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)


def test_a_tree_is_complete_once_its_chunks_arrive_and_after_a_restart(rig):
    tree = rig.scan(write(rig.source, {"a": "one", "b": "two", "c": "two"})).tree
    assert rig.store.missing(tree.id, None) is None
    assert len(rig.store.missing(tree.id, tree.encode())) == 2

    rig.store.add_pack(pack_of(b"one"))
    assert rig.store.missing(tree.id, None) == [hashlib.sha256(b"two").hexdigest()]
    assert not rig.store.is_complete(tree.id)

    rig.store.add_pack(pack_of(b"two"))
    rig.restart()
    assert rig.store.is_complete(tree.id)
    assert rig.store.tree(tree.id).entries == tree.entries


def test_many_chunks_share_a_few_private_files(rig):
    write(rig.source, {f"{number}": f"{number}" for number in range(300)})
    rig.upload()
    modes = [stat.filemode(path.stat().st_mode) for path in rig.store_folder.rglob("*")]
    assert sorted(modes) == ["-rw-------"] * 2 + ["drwx------"] * 2


def test_a_repeated_pack_takes_no_more_room(rig):
    rig.store.add_pack(pack_of(b"one", b"two"))
    before = disk_bytes(rig.store_folder)
    rig.store.add_pack(pack_of(b"two"))
    assert disk_bytes(rig.store_folder) == before


@pytest.mark.parametrize("compress", [False, True])
def test_a_damaged_pack_is_refused_and_leaves_nothing(rig, compress):
    body = pack_of(b"one", b"two" * 9, compress=compress)
    for position in range(len(body)):
        flipped = body[:position] + bytes([body[position] ^ 1]) + body[position + 1 :]
        for damaged in (body[:position], flipped):
            with pytest.raises(TransferError):
                rig.store.add_pack(damaged)
    assert not rig.store_folder.exists()


@pytest.mark.parametrize("tree_id", ["../../x", "", "A" * 64, "a" * 64 + "\n", "/etc/passwd"])
def test_an_id_never_becomes_another_path(rig, tree_id):
    for method in (rig.store.missing, rig.store.is_complete, rig.store.tree):
        with pytest.raises(TransferError, match="not the id"):
            method(tree_id)


def test_a_manifest_must_match_its_id(rig):
    with pytest.raises(TransferError, match="does not match"):
        rig.store.missing("0" * 64, rig.scan().tree.encode())
    assert rig.store.missing("0" * 64, None) is None


@pytest.mark.parametrize("part", ["packs", "trees"])
def test_a_file_cut_short_on_disk_is_uploaded_again(rig, part):
    tree_id = rig.upload(write(rig.source, {"a": "one"}))
    for path in (rig.store_folder / part).iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    rig.restart()

    assert not rig.store.is_complete(tree_id)
    rig.sync()
    assert contents(rig.workdir) == contents(rig.source)


def test_a_chunk_that_rotted_never_reaches_a_node(rig):
    tree_id = rig.upload(write(rig.source, {"a": "one"}))
    (pack,) = (rig.store_folder / "packs").iterdir()
    pack.write_bytes(pack.read_bytes()[:-3] + b"rot")

    with pytest.raises(TransferError, match="damaged on disk"):
        rig.push(tree_id)
    rig.sync()
    assert (rig.workdir / "a").read_text() == "one"


def test_collecting_frees_all_but_the_kept_trees(rig):
    old = rig.upload(write(rig.source, {"big": os.urandom(500_000), "small": "kept"}))
    (rig.source / "big").unlink()
    new = rig.upload()

    rig.store.collect([new], min_age_seconds=0)

    assert disk_bytes(rig.store_folder) < 1000
    assert rig.store.missing(old, None) is None
    rig.push(new)
    assert contents(rig.workdir) == contents(rig.source)
    rig.store.collect([], min_age_seconds=0)
    assert disk_bytes(rig.store_folder) == 0


def test_asking_about_a_tree_keeps_it(rig):
    tree_id = rig.upload(write(rig.source, {"a": "one"}))
    age(rig.store_folder, 7200)
    rig.store.missing(tree_id, None)

    rig.store.collect([], min_age_seconds=3600)

    assert rig.store.is_complete(tree_id)


def test_a_slow_upload_is_not_collected(rig):
    tree = rig.scan(write(rig.source, {"a": "one", "b": "two", "c": "three"})).tree
    rig.store.missing(tree.id, tree.encode())
    rig.store.add_pack(pack_of(b"one"))
    age(rig.store_folder, 7200)
    rig.store.add_pack(pack_of(b"two"))

    rig.store.collect([], min_age_seconds=3600)

    assert rig.store.missing(tree.id, None) == [hashlib.sha256(b"three").hexdigest()]


def test_uploads_and_collection_can_run_together(rig, tmp_path):
    shared = {f"shared{number}": f"{number}" for number in range(20)}
    rig.upload(write(rig.source, shared | {"dead": os.urandom(10_000)}))
    age(rig.store_folder, 7200)
    folders = [write(tmp_path / f"s{n}", shared | {"own": f"own {n}"}) for n in range(12)]
    finished = threading.Event()

    def collect():
        while not finished.wait(0.001):
            rig.store.collect([], min_age_seconds=3600)

    with ThreadPoolExecutor(5) as pool:
        collector = pool.submit(collect)
        try:
            tree_ids = list(pool.map(rig.upload, folders))
        finally:
            finished.set()
        collector.result()

    for tree_id in tree_ids:
        assert len(rig.store.read_chunks(rig.store.tree(tree_id).chunk_sizes)) == 21


@pytest.mark.parametrize(
    ("data", "link_bytes_per_second", "is_smaller"),
    [
        (b"epoch 1 loss 0.5\n" * 9999, 1e4, True),
        (b"epoch 1 loss 0.5\n" * 9999, 1e13, False),
        (random.Random(0).randbytes(MIB), 1e4, False),
    ],
    ids=["text on a slow link", "text on a fast link", "noise"],
)
def test_a_pack_is_compressed_only_where_that_pays(data, link_bytes_per_second, is_smaller):
    chunks = {hashlib.sha256(data).digest(): data}
    packer = Packer({})
    packer.record(int(link_bytes_per_second), 1)

    body = packer.pack(chunks)

    assert decode_pack(body) == chunks
    assert len(body) < len(data) / 10 if is_smaller else body == encode_pack(chunks)
